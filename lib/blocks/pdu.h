// SPDX-License-Identifier: GPL-3.0-or-later
#pragma once

#include <rfprint/core/trace.h>

#include <pmt/pmt.h>

#include <complex>
#include <span>
#include <stdexcept>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

namespace rfprint::blocks
{

/// What a thread remembers of a key. Interning takes a global lock, and most values repeat from
/// one PDU to the next, so their entries can be shared and not allocated again.
struct Key {
    pmt::pmt_t symbol, last_entry;
    double last_number = 0;
    std::string last_text;

    static Key& of(const char* literal)
    {
        thread_local std::unordered_map<const char*, Key> keys;
        Key& key = keys[literal];
        if (!key.symbol)
            key.symbol = pmt::intern(literal);
        return key;
    }

    /// Whether `last_entry` holds this value. If not, it is about to.
    template <class T>
    bool repeats(const T& value)
    {
        if constexpr (std::is_arithmetic_v<T>)
            return std::exchange(last_number, value) == value && last_entry;
        else if constexpr (std::is_convertible_v<T, std::string_view>)
            return std::exchange(last_text, value) == value && last_entry;
        else
            return false;
    }
};

inline const pmt::pmt_t& symbol(const char* literal)
{
    return Key::of(literal).symbol;
}

template <class T>
pmt::pmt_t to_pmt(const T& value)
{
    if constexpr (std::is_same_v<T, bool>)
        return pmt::from_bool(value);
    else if constexpr (std::is_integral_v<T>)
        return pmt::from_long(value);
    else if constexpr (std::is_floating_point_v<T>)
        return pmt::from_double(value);
    else if constexpr (std::is_same_v<T, pmt::pmt_t>)
        return value;
    else if constexpr (std::is_convertible_v<T, std::string_view>)
        return pmt::intern(std::string(value));
    else if constexpr (std::is_same_v<typename T::value_type, uint8_t>)
        return pmt::init_u8vector(value.size(), value.data());
    else if constexpr (std::is_same_v<typename T::value_type, int>)
        return pmt::init_s32vector(value.size(), value.data());
    else if constexpr (std::is_same_v<typename T::value_type, float>)
        return pmt::init_f32vector(value.size(), value.data());
    else
        return pmt::init_c32vector(value.size(), value.data());
}

/// Symbols are never freed, so text that differs from read to read travels as bytes.
inline pmt::pmt_t text_to_pmt(const std::string& text)
{
    return pmt::init_u8vector(text.size(), reinterpret_cast<const uint8_t*>(text.data()));
}

/// As in UHD's `rx_time` tag.
inline pmt::pmt_t time_to_pmt(double seconds)
{
    return pmt::make_tuple(pmt::from_uint64(seconds), to_pmt(seconds - std::floor(seconds)));
}

/// The elements of a uniform vector, which must outlive the span.
template <class T>
std::span<const T> elements(const pmt::pmt_t& vector)
{
    size_t size = 0;
    const T* first;
    if constexpr (std::is_same_v<T, uint8_t>)
        first = pmt::u8vector_elements(vector, size);
    else if constexpr (std::is_same_v<T, float>)
        first = pmt::f32vector_elements(vector, size);
    else
        first = pmt::c32vector_elements(vector, size);
    return {first, size};
}

template <class T>
T from_pmt(const pmt::pmt_t& value)
{
    if constexpr (std::is_same_v<T, bool>)
        return pmt::to_bool(value);
    else if constexpr (std::is_integral_v<T>)
        return pmt::to_long(value);
    else if constexpr (std::is_floating_point_v<T>)
        return pmt::to_double(value);
    else if constexpr (std::is_same_v<T, pmt::pmt_t>)
        return value;
    else if constexpr (std::is_same_v<T, std::string>)
        return pmt::symbol_to_string(value);
    else {
        const auto values = elements<typename T::value_type>(value);
        return T(values.begin(), values.end());
    }
}

template <class Pdu, class Record>
void write_record(Pdu& pdu, const Record& record)
{
    Record::fields(record, [&](const char* key, const auto& value) { pdu.set(key, value); });
}

/// A PDU's dict. PMT's own look-ups and additions each walk the whole list, which would cost more
/// than decoding does; this walks it once.
class Metadata
{
public:
    Metadata() = default;

    explicit Metadata(const pmt::pmt_t& dict) : d_dict(dict)
    {
        d_entries.reserve(48);
        static const pmt::pmt_t end = pmt::PMT_NIL;
        for (pmt::pmt_t rest = dict; rest != end; rest = pmt::cdr(rest)) {
            pmt::pmt_t entry = pmt::car(rest);
            d_entries.emplace_back(pmt::car(entry).get(), std::move(entry));
        }
    }

    template <class T>
    T get(const char* key) const
    {
        const pmt::pmt_t* entry = find(symbol(key));
        if (!entry)
            throw std::invalid_argument(std::string("missing key: ") + key);
        return from_pmt<T>(pmt::cdr(*entry));
    }

    template <class Record>
    Record read() const
    {
        Record record;
        Record::fields(record, [&]<class T>(const char* key, T& value) { value = get<T>(key); });
        return record;
    }

    bool has(const char* key) const { return find(symbol(key)); }

    /// Whose exchange this is. A PDU that does not say is the first reader's.
    int reader() const
    {
        const long reader = has("reader") ? get<long>("reader") : 0;
        if (reader < 0 || reader >= most_carriers)
            throw std::invalid_argument("reader is out of range");
        return reader;
    }

    /// Each key may be set once.
    template <class T>
    void set(const char* key, const T& value)
    {
        Key& known = Key::of(key);
        if (find(known.symbol))
            d_dict = pmt::dict_delete(d_dict, known.symbol);
        if (!known.repeats(value))
            known.last_entry = pmt::cons(known.symbol, to_pmt(value));
        d_dict = pmt::dcons(known.last_entry, d_dict);
    }

    template <class Record>
    void write(const Record& record)
    {
        write_record(*this, record);
    }

    const pmt::pmt_t& dict() const { return d_dict; }
    pmt::pmt_t with(const pmt::pmt_t& vector) const { return pmt::cons(d_dict, vector); }

private:
    const pmt::pmt_t* find(const pmt::pmt_t& key) const
    {
        for (const auto& [name, entry] : d_entries)
            if (name == key.get())
                return &entry;
        return nullptr;
    }

    pmt::pmt_t d_dict = pmt::make_dict();
    std::vector<std::pair<const pmt::pmt_base*, pmt::pmt_t>> d_entries;
};

} // namespace rfprint::blocks
