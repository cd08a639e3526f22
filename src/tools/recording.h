#pragma once

#include <span>
#include <vector>

#include "formats/common/routine.h"
#include "formats/etdump/etdump.h"
#include "ingot/program.h"

// What goes into an ETDump.
namespace ingot::tools {

/// The kernels end to end from `start_ns`, with kernel_label as their names and kernel_json as their
/// metadata.
std::vector<formats::etdump::Timing> kernel_timings(std::span<const KernelProfile> kernels,
                                                    std::uint64_t start_ns);

struct ProfiledRuns {
  std::vector<std::vector<formats::etdump::Timing>> timings;
  std::vector<KernelProfile> last;
};

/// A run for each of these call times. Its kernels are timed in a further call from the method's first state,
/// since timing them slows the call.
ProfiledRuns profile_runs(Method& method, std::span<const Tensor> inputs,
                          std::span<const double> call_microseconds);

/// The results of every operator in the method's first call. Keeping them all undoes most fusions.
std::vector<formats::etdump::Intermediate> intermediate_results(const formats::Routine& routine,
                                                                std::span<const Tensor> inputs,
                                                                Device device);

}  // namespace ingot::tools
