// SPDX-License-Identifier: GPL-3.0-or-later
#include "records.h"

#include <rfprint/core/bursts.h>
#include <rfprint/core/envelope.h>

namespace rfprint
{
namespace
{

/// A detector whose calls return what they completed.
struct BurstCollector {
    explicit BurstCollector(int64_t kept_samples)
        : detector(kept_samples, [this](const Burst& burst, Samples window) {
              py::dict dict = to_dict(burst);
              dict["samples"] = to_array(window);
              found.append(dict);
          })
    {
    }

    py::list take() { return std::exchange(found, py::list()); }

    BurstDetector detector;
    py::list found;
};

} // namespace

void bind_bursts(py::module_& module)
{
    py::class_<BurstCollector>(module, "BurstDetector", "Samples in, a dict per burst out.")
        .def(py::init<int64_t>(), py::arg("kept_samples"))
        .def("push",
             [](BurstCollector& self, const Array<Sample>& samples) {
                 self.detector.push(view(samples));
                 return self.take();
             })
        .def("flush", [](BurstCollector& self) {
            self.detector.flush();
            return self.take();
        });
    module.def("magnitudes", [](const Array<Sample>& samples) {
        return to_array<float>(magnitudes(view(samples)));
    });
    module.def("change_point",
               [](const Array<float>& values) { return change_point(view(values)); });
    module.def(
        "mix_down",
        [](const Array<Sample>& samples, double radians_per_sample, size_t decimation) {
            return to_array<Sample>(mix_down(view(samples), radians_per_sample, decimation));
        },
        py::arg("samples"), py::arg("radians_per_sample"), py::arg("decimation") = 1);
    module.attr("BURST_SAMPLES") = BurstDetector::default_samples;
}

} // namespace rfprint
