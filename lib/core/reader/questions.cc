// SPDX-License-Identifier: GPL-3.0-or-later
#include "questions.h"

namespace rfprint
{

using namespace gen2;

Signalling brisk_signalling(const ReaderSettings& settings)
{
    const Signalling brisk{12.5e-6, 1.5 * 12.5e-6, {100e3, settings.miller, settings.pilot}};
    // A filter near the sample rate would smear such short symbols.
    return settings.blf_hz < brisk.link.blf_hz && brisk.suits(settings.sample_rate / 2)
               ? brisk
               : Signalling::of(settings);
}

Step query_step(const Signalling& signalling, Query::Sel among, bool at_b)
{
    Query query = signalling.query();
    query.sel = among, query.target = at_b;
    return {encode(query), signalling};
}

Step reset_step(const Signalling& signalling)
{
    return {encode(Select{.target = 0}), signalling};
}

Steps question_steps(const Select& select, const Signalling& signalling, Query::Sel among)
{
    return {{encode(select), signalling},
            query_step(signalling, among, false),
            query_step(signalling, among, true)};
}

Steps question_steps(const BitQuestion& question, const Signalling& signalling, Query::Sel among)
{
    const Bits mask{question.value};
    return question_steps(Select{0, Select::set_else_clear, question.bank, question.address, mask},
                          signalling, among);
}

} // namespace rfprint
