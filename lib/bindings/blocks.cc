#include <rfprint/blocks/bench.h>
#include <rfprint/blocks/burst_detector.h>
#include <rfprint/blocks/cluster_decoder.h>
#include <rfprint/blocks/gate.h>
#include <rfprint/blocks/iq_demod.h>
#include <rfprint/blocks/reader.h>
#include <rfprint/blocks/snr_estimator.h>
#include <rfprint/blocks/tag_receiver.h>

#include "../blocks/pdu_block.h"
#include "records.h"

#include <boost/thread/thread.hpp>

namespace rfprint::blocks
{
namespace
{

template <class Block>
auto bind_block(py::module_& module, const char* name, const char* doc)
{
    return py::class_<Block, gr::block, gr::basic_block, std::shared_ptr<Block>>(module, name, doc);
}

py::object to_python(const pmt::pmt_t& value)
{
    if (pmt::is_bool(value))
        return py::cast(pmt::to_bool(value));
    if (pmt::is_real(value))
        return py::cast(pmt::to_double(value));
    if (pmt::is_integer(value))
        return py::cast(pmt::to_long(value));
    if (pmt::is_symbol(value))
        return py::cast(pmt::symbol_to_string(value));
    if (pmt::is_u8vector(value))
        return to_array(elements<uint8_t>(value));
    if (pmt::is_f32vector(value))
        return to_array(elements<float>(value));
    if (pmt::is_c32vector(value))
        return to_array(elements<Sample>(value));
    return py::none();
}

/// PMT's own conversion builds a Python number for every sample.
py::dict unpack(const pmt::pmt_t& dict)
{
    py::dict result;
    for (pmt::pmt_t rest = dict; !pmt::is_null(rest); rest = pmt::cdr(rest))
        result[to_python(pmt::caar(rest))] = to_python(pmt::cdar(rest));
    return result;
}

} // namespace

PYBIND11_MODULE(_blocks, module)
{
    py::module_::import("gnuradio.gr");
    py::module_::import("rfprint._core");
    module.def("unpack_dict", unpack, py::arg("dict"));
    module.def("unpack_value", to_python, py::arg("value"));
    py::class_<Outlet>(module, "Outlet", "A message port that waits for slow subscribers.")
        .def(py::init<gr::basic_block&, const char*>(), py::arg("block"), py::arg("port"))
        .def_property_readonly("dropped", &Outlet::dropped)
        .def("send", [](Outlet& outlet, const pmt::pmt_t& message) {
            // An interruption must not unwind through Python.
            const boost::this_thread::disable_interruption uninterrupted;
            const py::gil_scoped_release release;
            outlet.send(message);
        });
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
    bind_block<burst_detector>(module, "burst_detector", "Cuts out the start of each burst.")
        .def(py::init(&burst_detector::make), py::arg("sample_rate"),
             py::arg("kept_samples") = BurstDetector::default_samples);
    bind_block<reader>(module, "reader",
                       "A Gen2 reader: received samples in, transmitted ones out.")
        .def(py::init([](const py::dict& settings) {
                 return reader::make(from_dict<ReaderSettings>(settings, false));
             }),
             py::arg("settings"))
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
