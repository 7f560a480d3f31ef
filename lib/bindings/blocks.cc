#include <rfprint/blocks/cluster_decoder.h>
#include <rfprint/blocks/gate.h>
#include <rfprint/blocks/iq_demod.h>
#include <rfprint/blocks/snr_estimator.h>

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

PYBIND11_MODULE(_blocks, module)
{
    py::module_::import("gnuradio.gr");
    bind_block<gate>(module, "gate", "Reads Gen2 commands and cuts out the reply windows.")
        .def(py::init(&gate::make), py::arg("sample_rate"));
    bind_block<iq_demod>(module, "iq_demod", "Removes the carrier leak and projects on the tag.")
        .def(py::init(&iq_demod::make), py::arg("magnitude") = false);
    bind_block<cluster_decoder>(module, "cluster_decoder", "Finds levels, clock and bits.")
        .def(py::init(&cluster_decoder::make));
    bind_block<snr_estimator>(module, "snr_estimator", "Adds SNR, RSSI and phase.")
        .def(py::init(&snr_estimator::make));
}

} // namespace rfprint::blocks
