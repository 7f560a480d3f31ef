// SPDX-License-Identifier: GPL-3.0-or-later
#pragma once

#include "pdu.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <deque>

namespace rfprint::blocks
{

/// A PDU that is filled in again once nobody else holds any part of it. A new one takes six
/// allocations for each key, which together cost as much as decoding the reply.
class ReusablePdu
{
public:
    /// Says whether it may be filled in again, and if so makes it ready for that.
    bool reclaim()
    {
        if (d_pdu.use_count() > 1)
            return false;
        d_pdu.reset();
        // Another thread can only go on from a part to what that points at, so nothing is missed
        // by looking in the same order.
        for (size_t k = d_slots.size(); k-- > 0;)
            if (!has_owners(d_slots[k].list, k + 1 < d_slots.size() ? 2 : 1) ||
                !has_owners(d_slots[k].entry, 2))
                return false;
        d_used = 0;
        return true;
    }

    /// Each key may be set once. `key` is a literal.
    template <class T>
    void set(const char* key, const T& value)
    {
        Slot& slot = next_slot(key);
        if constexpr (std::is_arithmetic_v<T>) {
            const auto bits = std::bit_cast<uint64_t>(
                std::conditional_t<std::is_integral_v<T>, int64_t, double>(value));
            if (std::exchange(slot.number_bits, bits) == bits && slot.is_set)
                return;
        } else if constexpr (std::is_convertible_v<T, std::string_view>) {
            if (slot.is_set && slot.text == value)
                return;
            slot.text = value;
        } else if constexpr (!std::is_same_v<T, pmt::pmt_t>) {
            if (!overwrite(slot, std::span(value)))
                put(slot, slot.vector = to_pmt(value));
            return;
        }
        put(slot, to_pmt(value));
    }

    /// At least one key must have been set.
    const pmt::pmt_t& with(const pmt::pmt_t& vector)
    {
        return d_pdu = pmt::cons(d_slots[d_used - 1].list, vector);
    }

private:
    struct Slot {
        pmt::pmt_t list, entry; ///< the dict of this key and the earlier ones, and (key . value)
        const char* key = nullptr;
        bool is_set = false;
        pmt::pmt_t vector; ///< the value, if that may be overwritten
        uint64_t number_bits = 0;
        std::string text;
        size_t vector_bytes = 0;
    };

    static bool has_owners(const pmt::pmt_t& part, long count)
    {
        const bool has = part.use_count() == count;
        std::atomic_thread_fence(std::memory_order_acquire);
        return has;
    }

    static void put(Slot& slot, pmt::pmt_t value)
    {
        // PMT copies its arguments several times over. A pointer that owns nothing is not counted.
        pmt::set_cdr(pmt::pmt_t(pmt::pmt_t(), slot.entry.get()), std::move(value));
        slot.is_set = true;
    }

    Slot& next_slot(const char* key)
    {
        if (d_used == d_slots.size()) {
            const pmt::pmt_t entry = pmt::cons(symbol(key), pmt::PMT_NIL);
            d_slots.push_back(
                {pmt::dcons(entry, d_used ? d_slots.back().list : pmt::make_dict()), entry, key});
        }
        Slot& slot = d_slots[d_used++];
        if (std::exchange(slot.key, key) != key) {
            pmt::set_car(slot.entry, symbol(key));
            slot.is_set = false;
            slot.vector.reset();
        }
        return slot;
    }

    template <class T>
    static bool overwrite(Slot& slot, std::span<const T> values)
    {
        if (!has_owners(slot.vector, 2) || slot.vector_bytes != values.size_bytes()) {
            slot.vector_bytes = values.size_bytes();
            return false;
        }
        size_t bytes = 0;
        if (!values.empty())
            std::ranges::copy(
                values, static_cast<T*>(pmt::uniform_vector_writable_elements(slot.vector, bytes)));
        return true;
    }

    std::vector<Slot> d_slots;
    size_t d_used = 0;
    pmt::pmt_t d_pdu;
};

/// The PDUs that one port has sent most lately.
class PduPool
{
public:
    /// Valid until the next call.
    ReusablePdu& take()
    {
        std::unique_ptr<ReusablePdu> pdu;
        if (!d_sent.empty() && d_sent.front()->reclaim())
            pdu = std::move(d_sent.front());
        if (pdu || d_sent.size() == most_kept)
            d_sent.pop_front();
        return *d_sent.emplace_back(pdu ? std::move(pdu) : std::make_unique<ReusablePdu>());
    }

private:
    /// Two batches: one that is being filled, and one that its subscribers are still reading.
    static constexpr size_t most_kept = 64;

    std::deque<std::unique_ptr<ReusablePdu>> d_sent; ///< oldest first
};

} // namespace rfprint::blocks
