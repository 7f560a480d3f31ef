// SPDX-License-Identifier: GPL-3.0-or-later
#pragma once

#include "step.h"

namespace rfprint
{

enum class Slot { empty, unclear, collided, read };

/// Selects that send every tag whose memory holds `mask` to one state of a flag. The first sends
/// all others to the other state, unless it is to narrow an earlier choice.
std::vector<Bits> selects_for(uint32_t target, bool set, uint32_t bank, uint32_t pointer,
                              BitView mask, bool narrows = false);

/// Both throw std::invalid_argument. No digits are the password 0.
uint32_t bank_named(const std::string& name);
uint32_t password_in(const std::string& hex);

/// A procedure that talks to one tag at a time, and waits for each reply.
class Conversation : public Procedure
{
public:
    Steps next(const Moment& moment) final;
    void restart() override;
    bool is_idle() const { return d_ready.empty() && !d_waiting; }

protected:
    using Then = std::function<void(const Answer&)>;
    using AfterAccess = std::function<void(std::optional<gen2::AccessReply>)>;
    /// The handle is there if it was wanted, and came.
    using AfterSlot = std::function<void(Slot, std::optional<uint32_t> handle)>;

    /// `slack_s` is for the steps after which no tag is waiting.
    explicit Conversation(const Signalling& signalling, double slack_s = 0)
        : d_signalling(signalling), d_slack_s(slack_s)
    {
    }

    /// Called when nothing is left to send or to wait for.
    virtual void begin(const Moment& moment) = 0;

    /// A command that has no reply; or, with no bits, a reset of the tags.
    void tell(Bits command);
    /// `then` is not called if the command was lost, as `restart` is.
    void ask(Bits command, Then then, int longest_reply_bits = 0);
    /// Opens a slot with this command, and takes a tag that answers as far as its EPC, or its
    /// handle. On a slow loop the slot may be over before its EPC has come in.
    void singulate(Bits opener, bool wants_handle, Then on_epc, AfterSlot after);
    /// `then` gets nothing unless the reply is whole and from this handle.
    void access(Bits command, uint32_t handle, AfterAccess then, int longest_reply_bits = 0);
    /// Up to this many words: a shorter bank gives what it has, and 0 asks for all. The words are
    /// empty if there is an error.
    void read_words(gen2::Read command, AfterAccess then);

    /// Proves the access password, unless that is 0.
    void unlock(uint32_t password, uint32_t handle, std::function<void(bool accepted)> then);
    /// Sends the command that `make` builds round a word, under cover of a fresh RN16.
    void send_covered(uint32_t word, uint32_t handle, std::function<Bits(uint32_t covered)> make,
                      AfterAccess then);

    Signalling d_signalling;

private:
    struct Handshake;

    void acknowledge(const std::shared_ptr<Handshake>& slot, std::optional<uint32_t> rn16);
    void after_epc(const Handshake& slot, uint32_t rn16);
    Step& add(Bits command, Then then);

    const double d_slack_s;
    Steps d_ready;
    bool d_waiting = false;
    unsigned d_restarts = 0;
};

} // namespace rfprint
