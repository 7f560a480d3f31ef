#include "inventory.h"

#include <algorithm>
#include <cmath>

namespace rfprint
{
namespace
{

// At the best load, 37 % of slots are empty and 26 % collide; these steps balance there.
constexpr double step_down = 0.2, step_up = 0.28;
/// A tag that cannot be read must not keep the others waiting.
constexpr int most_fruitless_rounds = 3;

struct Field {
    uint32_t value;
    int width;
};

Bits pack(std::initializer_list<Field> fields, BitView tail = {})
{
    Bits bits;
    for (const Field& field : fields)
        append_number(bits, field.value, field.width);
    bits.insert(bits.end(), tail.begin(), tail.end());
    return bits;
}

} // namespace

double divide_ratio(const ReaderSettings& settings)
{
    for (double ratio : {8.0, 64.0 / 3}) {
        const double trcal_s = ratio / settings.blf_hz, in_rtcals = trcal_s / (3 * settings.tari_s);
        if (in_rtcals > 1.0999 && in_rtcals < 3.0001)
            return ratio;
    }
    return 0;
}

Bits select_command(const std::string& epc_prefix)
{
    // Asserts SL where the EPC bank matches from bit 20h on, and deasserts it elsewhere.
    const Bits mask = from_hex(epc_prefix);
    Bits bits = pack({{0b1010, 4},
                      {0b100, 3},
                      {0, 3},
                      {0b01, 2},
                      {0x20, 8},
                      {static_cast<uint32_t>(mask.size()), 8}},
                     mask);
    bits.push_back(0);
    return with_crc16(bits);
}

Bits ack_command(BitView rn16)
{
    return pack({{0b01, 2}}, rn16);
}

Bits nak_command()
{
    return pack({{0xC0, 8}});
}

Bits req_rn_command(BitView rn16)
{
    return with_crc16(pack({{0xC1, 8}}, rn16));
}

Bits read_tid_command(int words, BitView handle)
{
    return with_crc16(
        pack({{0xC2, 8}, {0b10, 2}, {0, 8}, {static_cast<uint32_t>(words), 8}}, handle));
}

Bits Inventory::open_slot(const ReaderSettings& settings)
{
    const uint32_t session = settings.session;
    const int wanted = std::lround(d_exact_q);
    if (!between_rounds() && wanted == d_q)
        return pack({{0b00, 2}, {session, 2}});

    const bool adjust = !between_rounds(), up = wanted > d_q;
    d_q = adjust ? d_q + (up ? 1 : -1) : wanted;
    d_exact_q = adjust ? d_q : d_exact_q;
    d_slots_left = 1 << d_q;
    d_tags_left = false;
    if (adjust)
        return pack({{0b1001, 4}, {session, 2}, {up ? 0b110u : 0b011u, 3}});
    return with_crc5(pack({{0b1000, 4},
                           {divide_ratio(settings) != 8, 1},
                           {static_cast<uint32_t>(std::log2(settings.miller)), 2},
                           {settings.pilot, 1},
                           {settings.select_epc.empty() ? 0b00u : 0b11u, 2},
                           {session, 2},
                           {d_target, 1},
                           {static_cast<uint32_t>(d_q), 4}}));
}

void Inventory::close_slot(Slot outcome, const ReaderSettings& settings)
{
    d_exact_q += outcome == Slot::empty ? -step_down : outcome == Slot::collided ? step_up : 0;
    d_tags_left |= outcome == Slot::collided || outcome == Slot::unclear;
    d_round_fruitful |= outcome == Slot::read || outcome == Slot::collided;
    d_read_this_pass += outcome == Slot::read;
    if (--d_slots_left == 0) {
        d_fruitless_rounds = d_round_fruitful ? 0 : d_fruitless_rounds + 1;
        d_round_fruitful = false;
        if (!d_tags_left || d_fruitless_rounds >= most_fruitless_rounds) {
            d_target = !d_target;
            if (d_read_this_pass > 0)
                d_exact_q = std::log2(d_read_this_pass);
            d_read_this_pass = d_fruitless_rounds = 0;
        }
    }
    d_exact_q = std::clamp<double>(d_exact_q, 0, settings.highest_q);
}

} // namespace rfprint
