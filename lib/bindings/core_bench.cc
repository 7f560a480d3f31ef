// SPDX-License-Identifier: GPL-3.0-or-later
#include "records.h"

#include <rfprint/core/reader.h>
#include <rfprint/sim/radio.h>

namespace rfprint
{
namespace
{

/// A reader outside any flowgraph. Its events are kept until they are taken.
struct PlainReader {
    explicit PlainReader(const py::dict& settings)
        : reader(from_dict<ReaderSettings>(settings, false),
                 {[this](double hz) { tunings.push_back(hz); },
                  [this](const TagRead& read) { reads.push_back(read); },
                  [this](const WriteResult& result) { writes.push_back(result); }})
    {
    }

    std::vector<double> tunings;
    std::vector<TagRead> reads;
    std::vector<WriteResult> writes;
    std::vector<Sample> transmit; ///< sent, and not yet on the air
    Reader reader;
};

/// Runs the reader against the air for exactly this many samples, `frame` at a time.
py::array_t<Sample> run_loop(PlainReader& plain, sim::Air& air, size_t samples, size_t frame)
{
    py::array_t<Sample> recording(samples);
    Sample* received = recording.mutable_data();
    const py::gil_scoped_release release;
    plain.reader.process({}, plain.transmit);
    for (size_t done = 0, count; done < samples; done += count) {
        count = std::min(std::max<size_t>(frame, 1), samples - done);
        plain.transmit.resize(std::max(plain.transmit.size(), count)); // an underflow sends nothing
        if (!plain.tunings.empty())
            air.tune(plain.tunings.back());
        air.process(Samples(plain.transmit).first(count), {received + done, count});
        plain.transmit.erase(plain.transmit.begin(), plain.transmit.begin() + count);
        plain.reader.process({received + done, count}, plain.transmit);
    }
    return recording;
}

/// The reader on a radio that does not wait for it, in simulated time.
struct TimedLoop {
    TimedLoop(PlainReader& reader, std::shared_ptr<sim::Air> air)
        : plain(reader), rate(air->sample_rate()), radio(std::move(air), {})
    {
    }

    py::array_t<Sample> run(double seconds)
    {
        std::vector<Sample> recording, frames(1 << 16);
        radio.set_spec({transport_s, frame});
        for (const int64_t end = now + std::llround(seconds * rate); now < end;
             now = std::max(now, radio.next_frame_at())) {
            const auto [count, first, follows_loss] = radio.receive(now, frames);
            if (follows_loss)
                plain.reader.note_gap();
            const size_t tunings = plain.tunings.size();
            plain.reader.process(Samples(frames).first(count), plain.transmit);
            recording.insert(recording.end(), frames.begin(), frames.begin() + count);
            if (plain.tunings.size() > tunings) {
                radio.set_controls(now, {plain.tunings.back(), plain.tunings.back()});
                stall(retune_s);
            }
            radio.transmit(now, std::exchange(plain.transmit, {}));
        }
        return to_array<Sample>(recording);
    }

    void stall(double seconds) { now += std::llround(seconds * rate); }

    PlainReader& plain;
    const double rate;
    sim::TimedRadio radio;
    double transport_s = 100e-6, retune_s = 0;
    int64_t frame = 64, now = 0;
};

template <class Record>
py::list take(std::vector<Record>& records)
{
    py::list taken;
    for (const Record& record : std::exchange(records, {}))
        taken.append(to_dict(record));
    return taken;
}

} // namespace

void bind_bench(py::module_& module)
{
    py::class_<sim::Air, std::shared_ptr<sim::Air>>(module, "Air",
                                                    "The simulated bench's radio path.")
        .def(py::init<double, uint64_t>(), py::arg("sample_rate"), py::arg("seed"))
        .def("set_scene",
             [](sim::Air& air, const py::dict& conditions, const std::vector<py::dict>& tags) {
                 std::vector<sim::TagSpec> specs;
                 for (const py::dict& tag : tags)
                     specs.push_back(from_dict<sim::TagSpec>(tag, false));
                 air.set_scene(from_dict<sim::Conditions>(conditions, false), specs);
             })
        .def("process", [](sim::Air& air, const Array<Sample>& transmitted) {
            py::array_t<Sample> received(transmitted.size());
            air.process(view(transmitted), {received.mutable_data(), view(transmitted).size()});
            return received;
        });

    py::class_<PlainReader>(module, "Reader", "A Gen2 reader without a scheduler.")
        .def(py::init<py::dict>(), py::arg("settings"))
        .def("process",
             [](PlainReader& self, const Array<Sample>& received) {
                 self.reader.process(view(received), self.transmit);
                 return to_array<Sample>(std::exchange(self.transmit, {}));
             })
        .def("run", run_loop, py::arg("air"), py::arg("samples"), py::arg("frame") = 128)
        .def("note_gap", [](PlainReader& self) { self.reader.note_gap(); })
        .def("configure",
             [](PlainReader& self, const py::dict& settings) {
                 self.reader.configure(from_dict<ReaderSettings>(settings, false));
             })
        .def("status", [](PlainReader& self) { return to_dict(self.reader.status()); })
        .def("take_tunings", [](PlainReader& self) { return std::exchange(self.tunings, {}); })
        .def("write",
             [](PlainReader& self, const py::dict& request) {
                 self.reader.write(from_dict<WriteRequest>(request, false));
             })
        .def("cancel_write", [](PlainReader& self) { self.reader.cancel_write(); })
        .def("take_reads", [](PlainReader& self) { return take(self.reads); })
        .def("take_writes", [](PlainReader& self) { return take(self.writes); });

    py::class_<TimedLoop>(module, "TimedLoop", "A reader on a radio that does not wait for it.")
        .def(py::init<PlainReader&, std::shared_ptr<sim::Air>>(), py::keep_alive<1, 2>())
        .def_readwrite("transport_s", &TimedLoop::transport_s)
        .def_readwrite("retune_s", &TimedLoop::retune_s)
        .def("run", &TimedLoop::run, py::arg("seconds"), "Gives what was received.")
        .def("stall", &TimedLoop::stall, py::arg("seconds"), "The host does nothing for so long.")
        .def_property_readonly("underflows",
                               [](TimedLoop& self) { return self.radio.underflows(); });

    module.def("check_write",
               [](const py::dict& request) { validate(from_dict<WriteRequest>(request, false)); });
    module.def(
        "probe_waveform",
        [](const py::dict& settings, int epc_words, int reads) {
            return to_array<Sample>(
                probe_waveform(from_dict<ReaderSettings>(settings, false), epc_words, reads));
        },
        py::arg("settings"), py::arg("epc_words"), py::arg("reads"));
}

} // namespace rfprint
