// SPDX-License-Identifier: GPL-3.0-or-later
#pragma once

#include <rfprint/core/trace.h>

#include <pybind11/complex.h>
#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

namespace rfprint
{

namespace py = pybind11;

template <class T>
using Array = py::array_t<T, py::array::c_style | py::array::forcecast>;

template <class T>
std::span<const T> view(const Array<T>& array)
{
    if (array.ndim() != 1)
        throw std::invalid_argument("expected a one-dimensional array");
    return {array.data(), static_cast<size_t>(array.size())};
}

template <class T>
py::array_t<T> to_array(std::span<const T> values)
{
    return py::array_t<T>(values.size(), values.data());
}

template <class T>
concept NumberList = std::is_arithmetic_v<typename T::value_type> &&
                     std::is_same_v<T, std::vector<typename T::value_type>>;

template <class Record>
void write_fields(const Record& record, py::dict& dict)
{
    Record::fields(record, [&]<class T>(const char* key, const T& value) {
        if constexpr (NumberList<T>)
            dict[key] = to_array(std::span(value));
        else
            dict[key] = value;
    });
}

template <class Record>
py::dict to_dict(const Record& record)
{
    py::dict dict;
    write_fields(record, dict);
    return dict;
}

/// With `all_required` false, absent keys keep their defaults and unknown ones are refused.
template <class Record>
Record from_dict(const py::dict& dict, bool all_required = true)
{
    Record record;
    size_t used = 0;
    Record::fields(record, [&]<class T>(const char* key, T& value) {
        if (!dict.contains(key)) {
            if (all_required)
                throw std::invalid_argument(std::string("missing key: ") + key);
            return;
        }
        ++used;
        try {
            if constexpr (NumberList<T>) {
                const auto array = dict[key].cast<Array<typename T::value_type>>();
                value.assign(view(array).begin(), view(array).end());
            } else {
                value = dict[key].cast<T>();
            }
        } catch (const py::cast_error&) {
            throw std::invalid_argument(std::string("wrong type for key: ") + key);
        }
    });
    if (!all_required && used != dict.size())
        throw std::invalid_argument("unknown key among " + std::string(py::str(py::list(dict))));
    return record;
}

} // namespace rfprint
