#include "gpu/cost.h"

#include <algorithm>

#include "schedule/work.h"

namespace ingot::gpu {
namespace {

/// Accesses to memory that one thread makes one after another, however large the device.
double serial_accesses(const schedule::Kernel& kernel) {
  constexpr double kColumnsOfScanRound = 2048;
  const auto columns = static_cast<double>(kernel.extents[kColumn].typical());
  if (kernel.is<schedule::Scan>()) return columns / kColumnsOfScanRound;
  return kernel.is<schedule::Accumulate>() ? columns : 0;
}

}  // namespace

double estimated_seconds(const GpuBackend& backend, const schedule::Plan& plan, KernelList kernels,
                         bool uses_matrix_units) {
  constexpr double kFlopsPerProcessor = 5e10;
  constexpr double kGainOfMatrixUnits = 8;
  constexpr double kBytesPerProcessor = 2e9;
  constexpr double kAccessSeconds = 5e-7;
  constexpr double kLaunchSeconds = 5e-6;
  constexpr double kSlownessOfSoftware = 50;
  const double processors = backend.capabilities().processor_count;
  const double flops_per_second =
      processors * kFlopsPerProcessor * (uses_matrix_units ? kGainOfMatrixUnits : 1);
  double seconds = 0;
  for (const schedule::Kernel* kernel : kernels) {
    const schedule::Work work = work_of(plan, *kernel);
    seconds += std::max({work.flops / flops_per_second,
                         static_cast<double>(work.bytes) / (processors * kBytesPerProcessor),
                         serial_accesses(*kernel) * kAccessSeconds});
  }
  return kLaunchSeconds + seconds * (backend.is_hardware_gpu() ? 1 : kSlownessOfSoftware);
}

}  // namespace ingot::gpu
