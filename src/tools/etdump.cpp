#include <cmath>

#include "core/progress.h"
#include "formats/etdump/etdump.h"
#include "ingot_internal/profiling.h"
#include "ir/traits.h"
#include "tools/first_call.h"
#include "tools/graph_runner.h"
#include "tools/model_file.h"

namespace ingot::tools {
namespace {

/// The kernels end to end from `start_ns`.
std::vector<formats::etdump::Timing> kernel_timings(std::span<const KernelProfile> kernels,
                                                    std::uint64_t start_ns) {
  std::vector<formats::etdump::Timing> timings;
  for (std::size_t i = 0; i < kernels.size(); ++i) {
    const std::uint64_t end_ns = start_ns + std::llround(kernels[i].microseconds * 1e3);
    timings.push_back({kernel_label(kernels[i], i), start_ns, end_ns, kernel_json(kernels[i])});
    start_ns = end_ns;
  }
  return timings;
}

std::vector<formats::etdump::Intermediate> intermediate_results(const formats::Routine& routine,
                                                                std::span<const Tensor> inputs,
                                                                Device device) {
  FirstCall call(routine.function, inputs, device);
  const std::vector<bool> is_static = ir::static_nodes(call.graph);
  call.graph.outputs.clear();
  for (FirstCall::Operator& step : call.operators) {
    // A transposed weight is the same in every call, and would only copy the model.
    std::erase_if(step.results, [&](ir::NodeId id) { return is_static[id]; });
    call.graph.outputs.insert(call.graph.outputs.end(), step.results.begin(), step.results.end());
  }

  std::vector<ir::Array> values =
      GraphRunner(routine, device, Precision::Default, call.trace).run(call.graph, call.inputs, call.states);
  auto next = std::make_move_iterator(values.begin());
  std::vector<formats::etdump::Intermediate> intermediates;
  for (const FirstCall::Operator& step : call.operators) {
    if (step.results.empty()) continue;
    intermediates.push_back({call.describe(step.origin), {}});
    for (std::size_t i = 0; i < step.results.size(); ++i)
      intermediates.back().results.push_back(into_tensor(*next++));
  }
  return intermediates;
}

}  // namespace

EtDump make_etdump(const std::string& path, Method& method, std::span<const Tensor> inputs,
                   const EtDumpOptions& options) {
  EtDump dump;
  formats::etdump::Record record{.outputs = options.outputs};
  {
    Progress progress("profiling", options.call_microseconds.size());
    std::uint64_t start_ns = 0;
    for (const double microseconds : options.call_microseconds) {
      method.reset_state();
      dump.last_profile = method.profile(inputs);
      auto& timings = record.runs.emplace_back(kernel_timings(dump.last_profile, start_ns));
      timings.push_back({"Method::execute", start_ns, start_ns + std::llround(microseconds * 1e3)});
      start_ns = timings.back().end_ns;
      progress.advance();
    }
  }
  if (options.with_intermediates) {
    record.intermediates =
        intermediate_results(read_routine(path, method.name(), {}), inputs, method.device());
  }
  formats::etdump::Files files = formats::etdump::write(record);
  dump.record = std::move(files.etdump);
  dump.debug_buffer = std::move(files.debug_buffer);
  return dump;
}

}  // namespace ingot::tools
