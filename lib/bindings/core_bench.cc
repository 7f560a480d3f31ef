#include "records.h"

#include <rfprint/core/reader.h>
#include <rfprint/sim/air.h>

namespace rfprint
{
namespace
{

/// A reader outside any flowgraph. Its events are kept until they are taken.
struct PlainReader {
    explicit PlainReader(const py::dict& settings)
        : reader(from_dict<ReaderSettings>(settings, false),
                 {[this](double hz) { tunings.push_back(hz); },
                  [this](const TagRead& read) { reads.push_back(read); }})
    {
    }

    std::vector<double> tunings;
    std::vector<TagRead> reads;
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
        .def("take_reads", [](PlainReader& self) {
            py::list reads;
            for (const TagRead& read : std::exchange(self.reads, {}))
                reads.append(to_dict(read));
            return reads;
        });
}

} // namespace rfprint
