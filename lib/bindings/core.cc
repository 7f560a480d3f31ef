// SPDX-License-Identifier: GPL-3.0-or-later
#include "records.h"

#include <rfprint/core/traits.h>

namespace rfprint
{
namespace
{

py::dict read_to_dict(const DecodedExchange& read)
{
    py::dict dict = to_dict(read.exchange);
    const CommandType command = classify_command(read.exchange.command_bits);
    dict["command"] = command.name;
    dict["command_crc_ok"] = command.crc_ok;
    write_fields(read.source, dict);
    write_fields(read.channel, dict);
    write_fields(read.reply, dict);
    payload_fields(read.reply,
                   [&](const char* key, const std::string& value) { dict[key] = value; });
    if (read.reply.decoded())
        write_fields(read.quality, dict);
    dict["iq"] = to_array(read.window);
    dict["baseband"] = to_array(read.baseband);
    return dict;
}

/// A receiver whose calls return what they completed.
template <class Collector>
class Collecting
{
public:
    Collecting(double sample_rate, bool magnitude, bool all)
        : receiver(sample_rate, magnitude ? Projection::magnitude : Projection::coherent,
                   !all && Collector::can_skip_slots,
                   [this, all](const DecodedExchange& read) { add(read, all); }),
          d_rate(sample_rate)
    {
    }

    auto push(const Array<Sample>& samples)
    {
        receiver.push(view(samples));
        return d_collector.take();
    }

    auto flush()
    {
        receiver.flush();
        return d_collector.take();
    }

    Receiver receiver;
    int64_t origin = 0; ///< of the first sample pushed, in a longer recording
    std::pair<int64_t, int64_t> kept{0,
                                     INT64_MAX}; ///< where a window must start, in that recording

private:
    void add(const DecodedExchange& read, bool all)
    {
        const int64_t decimation = std::llround(d_rate / read.exchange.sample_rate);
        const int64_t start =
            origin + decimation * std::max<int64_t>(read.exchange.start_offset, 0);
        if (start < kept.first || start >= kept.second)
            return;
        if (origin == 0)
            return d_collector.add(read, all);
        DecodedExchange later = read;
        later.exchange.start_offset += origin / decimation;
        for (double* time :
             {&later.exchange.command_start_s, &later.exchange.command_end_s, &later.reply.time_s})
            *time += origin / decimation / read.exchange.sample_rate;
        d_collector.add(later, all);
    }

    const double d_rate;
    Collector d_collector;
};

struct JsonLines {
    static constexpr bool can_skip_slots = true;
    std::string lines;

    void add(const DecodedExchange& read, bool all) { append_trace(read, all, lines); }
    py::bytes take()
    {
        py::bytes taken(lines);
        lines.clear();
        return taken;
    }
};

struct Dicts {
    static constexpr bool can_skip_slots = false; // `contested` comes from the slot
    py::list reads;

    void add(const DecodedExchange& read, bool all)
    {
        if (all || read.reply.type == reply_type::epc)
            reads.append(read_to_dict(read));
    }
    py::list take() { return std::exchange(reads, py::list()); }
};

template <class Collector>
void bind_receiver(py::module_& module, const char* name, const char* doc)
{
    using Bound = Collecting<Collector>;
    py::class_<Bound>(module, name, doc)
        .def(py::init<double, bool, bool>(), py::arg("sample_rate"), py::arg("magnitude") = false,
             py::arg("all") = false)
        .def("push", &Bound::push, py::arg("samples"))
        .def_readwrite("origin", &Bound::origin)
        .def_readwrite("kept", &Bound::kept)
        .def("flush", &Bound::flush)
        .def("set_frequency", [](Bound& self, double hz) { self.receiver.set_frequency(hz); })
        .def_property_readonly("commands",
                               [](Bound& self) { return self.receiver.tally().commands; })
        .def_property_readonly("epcs", [](Bound& self) { return self.receiver.tally().epcs; })
        .def_property_readonly("handshakes",
                               [](Bound& self) {
                                   const Tally& tally = self.receiver.tally();
                                   return py::make_tuple(tally.queries, tally.rn16s, tally.acks);
                               })
        .def_property_readonly("failures",
                               [](Bound& self) { return self.receiver.tally().failures; })
        .def_property_readonly("heard_carrier",
                               [](Bound& self) { return self.receiver.heard_carrier(); });
}

py::dict read_window(const py::dict& metadata, const Array<Sample>& iq, bool magnitude)
{
    const auto exchange = from_dict<Exchange>(metadata);
    validate(exchange);
    WindowReader reader(magnitude ? Projection::magnitude : Projection::coherent);
    return read_to_dict(reader.read(exchange, view(iq)));
}

py::dict traits_of(const py::dict& metadata, const Array<float>& baseband)
{
    const auto exchange = from_dict<Exchange>(metadata);
    const auto reply = from_dict<ReplyOutcome>(metadata);
    validate(exchange);
    validate(reply, baseband.size());
    return to_dict(measure_traits(exchange, reply, view(baseband)));
}

} // namespace

void bind_bench(py::module_& module);
void bind_bursts(py::module_& module);

PYBIND11_MODULE(_core, module)
{
    module.doc() = "The DSP core. It needs no GNU Radio.";
    bind_receiver<JsonLines>(module, "TraceReceiver", "Samples in, JSON lines out.");
    bind_receiver<Dicts>(module, "ReadReceiver", "Samples in, a dict per read out.");
    module.def("read_window", read_window, py::arg("metadata"), py::arg("iq"),
               py::arg("magnitude") = false, "Decodes a window that the gate cut earlier.");
    module.def("measure_traits", traits_of, py::arg("metadata"), py::arg("baseband"));
    module.def(
        "paper_snr_db",
        [](const Array<float>& baseband) { return paper_snr_db(view(baseband), true); },
        py::arg("baseband"));
    bind_bench(module);
    bind_bursts(module);
    module.attr("EXCHANGE_KEYS") = py::tuple(to_dict(Exchange()));
    module.attr("LOWEST_SAMPLE_RATE") = lowest_sample_rate;
    module.attr("TRAITS") = py::tuple(to_dict(Traits()));
}

} // namespace rfprint
