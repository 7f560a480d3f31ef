// SPDX-License-Identifier: GPL-3.0-or-later
#include "../blocks/pdu_block.h"
#include "records.h"

namespace rfprint::blocks
{
namespace
{

/// PMT's own conversion builds a Python number for every sample.
py::object to_python(const pmt::pmt_t& value)
{
    if (value->is_real())
        return py::float_(pmt::to_double(value));
    if (value->is_integer())
        return py::int_(pmt::to_long(value));
    if (value->is_bool())
        return py::bool_(pmt::to_bool(value));
    if (value->is_symbol())
        return py::str(pmt::symbol_to_string(value));
    if (value->is_u8vector())
        return to_array(elements<uint8_t>(value));
    if (value->is_s32vector())
        return py::cast(pmt::s32vector_elements(value));
    if (value->is_f32vector())
        return to_array(elements<float>(value));
    if (value->is_c32vector())
        return to_array(elements<Sample>(value));
    return py::none();
}

/// Turns messages into Python dicts. It remembers the keys, which every PDU repeats.
class Unpacker
{
public:
    explicit Unpacker(py::object text_keys) : d_text_keys(std::move(text_keys)) {}

    py::dict operator()(const pmt::pmt_t& message, const py::str& payload_key)
    {
        const bool is_pdu = pmt::is_pair(message) && pmt::is_uniform_vector(pmt::cdr(message));
        py::dict fields;
        for (pmt::pmt_t rest = is_pdu ? pmt::car(message) : message; !rest->is_null();
             rest = pmt::cdr(rest)) {
            const pmt::pmt_t entry = pmt::car(rest), name = pmt::car(entry),
                             value = pmt::cdr(entry);
            if (!name->is_symbol())
                continue;
            const Known& key = known(name);
            fields[key.name] = key.is_text && value->is_u8vector() ? text(value) : to_python(value);
        }
        if (is_pdu)
            fields[payload_key] = to_python(pmt::cdr(message));
        return fields;
    }

private:
    struct Known {
        py::str name;
        bool is_text;
    };

    /// Symbols are never freed, so an address names one for good.
    const Known& known(const pmt::pmt_t& symbol)
    {
        if (const auto found = d_keys.find(symbol.get()); found != d_keys.end())
            return found->second;
        const py::str name(pmt::symbol_to_string(symbol));
        return d_keys[symbol.get()] = {name, d_text_keys.contains(name)};
    }

    static py::object text(const pmt::pmt_t& vector)
    {
        const auto bytes = elements<uint8_t>(vector);
        return py::str(std::string(bytes.begin(), bytes.end()));
    }

    const py::object d_text_keys;
    std::unordered_map<const pmt::pmt_base*, Known> d_keys;
};

/// Each release of Python's lock hands it to another block's thread, so it is kept unless waiting.
void send(Outlet& outlet, const pmt::pmt_t& message)
{
    if (outlet.publish(message)) {
        const py::gil_scoped_release release;
        outlet.keep_pace();
    }
}

} // namespace

void bind_messages(py::module_& module)
{
    py::class_<Unpacker>(module, "Unpacker", "Gives a PDU or a dict as one Python dict.")
        .def(py::init<py::object>(), py::arg("text_keys"))
        .def("__call__", &Unpacker::operator(), py::arg("message").none(false),
             py::arg("payload_key"));
    py::class_<Outlet>(module, "Outlet", "A message port that waits for slow subscribers.")
        .def(py::init<gr::basic_block&, const char*>(), py::arg("block"), py::arg("port"))
        .def_property_readonly("dropped", &Outlet::dropped)
        .def("send", send);
}

} // namespace rfprint::blocks
