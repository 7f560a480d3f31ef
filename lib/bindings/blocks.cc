// SPDX-License-Identifier: GPL-3.0-or-later
#include <rfprint/blocks/bench.h>
#include <rfprint/blocks/burst_detector.h>
#include <rfprint/blocks/cluster_decoder.h>
#include <rfprint/blocks/features.h>
#include <rfprint/blocks/gate.h>
#include <rfprint/blocks/iq_demod.h>
#include <rfprint/blocks/reader.h>
#include <rfprint/blocks/snr_estimator.h>
#include <rfprint/blocks/tag_receiver.h>

#include "records.h"

namespace rfprint::blocks
{
namespace
{

template <class Block>
auto bind_block(py::module_& module, const char* name, const char* doc)
{
    return py::class_<Block, gr::block, gr::basic_block, std::shared_ptr<Block>>(module, name, doc);
}

} // namespace

void bind_messages(py::module_& module);

PYBIND11_MODULE(_blocks, module)
{
    py::module_::import("gnuradio.gr");
    py::module_::import("rfprint._core");
    bind_messages(module);
    bind_block<gate>(module, "gate", "Reads Gen2 commands and cuts out the reply windows.")
        .def(py::init(&gate::make), py::arg("sample_rate"), py::arg("epcs_only") = false);
    bind_block<tag_receiver>(module, "tag_receiver", "The four receiving blocks in one.")
        .def(py::init(&tag_receiver::make), py::arg("sample_rate"), py::arg("magnitude") = false,
             py::arg("epcs_only") = false);
    bind_block<iq_demod>(module, "iq_demod", "Removes the carrier leak and projects on the tag.")
        .def(py::init(&iq_demod::make), py::arg("magnitude") = false);
    bind_block<cluster_decoder>(module, "cluster_decoder", "Finds levels, clock and bits.")
        .def(py::init(&cluster_decoder::make));
    bind_block<snr_estimator>(module, "snr_estimator", "Adds SNR, RSSI and phase.")
        .def(py::init(&snr_estimator::make));
    bind_block<features>(module, "features", "Adds the chip's traits to each EPC reply.")
        .def(py::init(&features::make));
    bind_block<burst_detector>(module, "burst_detector", "Cuts out the start of each burst.")
        .def(py::init(&burst_detector::make), py::arg("sample_rate"),
             py::arg("kept_samples") = BurstDetector::default_samples);
    bind_block<reader>(module, "reader",
                       "A Gen2 reader: received samples in, transmitted ones out.")
        .def(py::init([](const py::dict& settings, bool may_wait) {
                 return reader::make(from_dict<ReaderSettings>(settings, false), may_wait);
             }),
             py::arg("settings"), py::arg("may_wait") = false)
        .def("settings", [](reader& self) { return to_dict(self.settings()); })
        .def("request_write",
             [](reader& self, const py::dict& request) {
                 self.write(from_dict<WriteRequest>(request, false));
             })
        .def("cancel_write", &reader::cancel_write)
        .def("ask_for_priority", &reader::ask_for_priority)
        .def("dropped_s", &reader::dropped_s)
        .def("configure",
             [](reader& self, const py::dict& settings) {
                 self.configure(from_dict<ReaderSettings>(settings, false));
             })
        .def("status", [](reader& self) { return to_dict(self.status()); })
        .def("shut_down", &reader::shut_down, py::call_guard<py::gil_scoped_release>());
    py::class_<SimulatedRadio, std::shared_ptr<SimulatedRadio>>(module, "SimulatedRadio")
        .def(py::init<std::shared_ptr<sim::Air>, double, bool>(), py::arg("air"),
             py::arg("transport_s"), py::arg("real_time"))
        .def("overflow", &SimulatedRadio::overflow, py::arg("seconds"))
        .def("underflow", &SimulatedRadio::underflow, py::arg("seconds"));
    bind_block<bench_sink>(module, "bench_sink", "Stands where the USRP sink stands.")
        .def(py::init(&bench_sink::make), py::arg("radio"));
    bind_block<bench_source>(module, "bench_source", "Stands where the USRP source stands.")
        .def(py::init(&bench_source::make), py::arg("radio"));
}

} // namespace rfprint::blocks
