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
    const Bits mask = from_hex(epc_prefix);
    return gen2::encode(gen2::Select{.pointer = gen2::epc_address, .mask = mask});
}

Bits ack_command(BitView rn16)
{
    return gen2::encode(gen2::Ack{to_number(rn16)});
}

Bits nak_command()
{
    return gen2::encode(gen2::Nak{});
}

Bits req_rn_command(BitView rn16)
{
    return gen2::encode(gen2::ReqRn{to_number(rn16)});
}

Bits read_tid_command(int words, BitView handle)
{
    return gen2::encode(
        gen2::Read{{gen2::tid_bank, 0, static_cast<uint32_t>(words), to_number(handle)}});
}

Bits Inventory::open_slot(const ReaderSettings& settings)
{
    const uint32_t session = settings.session;
    const int wanted = std::lround(d_exact_q);
    if (!between_rounds() && wanted == d_q)
        return gen2::encode(gen2::QueryRep{session});

    const bool adjust = !between_rounds(), up = wanted > d_q;
    d_q = adjust ? d_q + (up ? 1 : -1) : wanted;
    d_exact_q = adjust ? d_q : d_exact_q;
    d_slots_left = 1 << d_q;
    d_tags_left = false;
    if (adjust)
        return gen2::encode(
            gen2::QueryAdjust{session, up ? gen2::QueryAdjust::up : gen2::QueryAdjust::down});
    return gen2::encode(gen2::Query{
        divide_ratio(settings) != 8, static_cast<uint32_t>(std::log2(settings.miller)),
        settings.pilot, settings.select_epc.empty() ? gen2::Query::all : gen2::Query::selected,
        session, d_target, static_cast<uint32_t>(d_q)});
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
