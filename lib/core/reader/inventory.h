#pragma once

#include <rfprint/core/reader.h>

namespace rfprint
{

enum class Slot { empty, unclear, collided, read };

/// The divide ratio that puts TRcal inside Gen2's limits, or 0 if neither does.
double divide_ratio(const ReaderSettings& settings);

Bits select_command(const std::string& epc_prefix);
Bits ack_command(BitView rn16);
Bits nak_command();
Bits req_rn_command(BitView rn16);
Bits read_tid_command(int words, BitView handle);

/// Chooses the command that opens each slot. It adapts Q, and once every tag has been read it
/// turns to the other inventoried flag, so that all are read again.
class Inventory
{
public:
    explicit Inventory(const ReaderSettings& settings) : d_q(settings.first_q), d_exact_q(d_q) {}

    bool between_rounds() const { return d_slots_left == 0; }
    int q() const { return d_q; }

    Bits open_slot(const ReaderSettings& settings);
    void close_slot(Slot outcome, const ReaderSettings& settings);
    void abandon_round() { d_slots_left = 0; }

private:
    int d_q;
    double d_exact_q;
    int d_slots_left = 0, d_read_this_pass = 0, d_fruitless_rounds = 0;
    bool d_target = false, d_tags_left = false, d_round_fruitful = false;
};

} // namespace rfprint
