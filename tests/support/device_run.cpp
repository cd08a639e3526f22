#include "support/device_run.h"

#include <algorithm>
#include <cmath>

#include "core/fail.h"
#include "passes/optimize.h"
#include "runtime/constants.h"

namespace ingot::testing {
namespace {

constexpr std::size_t kGuardBytes = 256;
/// A NaN in every float type, so that a stray read shows too.
constexpr std::byte kGuardPattern{0xff};

std::shared_ptr<const Storage> upload_weight(const std::shared_ptr<const ir::Weight>& weight, Device device) {
  if (!weight->recipe) return runtime::ConstantCache(device).acquire({&weight, 1}).front();
  auto storage = device.backend().allocate(weight->type.byte_count());
  device.backend().upload(storage->address, ir::interpret(*weight->recipe, {}).front().bytes.data(),
                          weight->type.byte_count());
  return storage;
}

double largest_finite(const ir::Array& array) {
  double largest = 0;
  for (int64_t i = 0, count = array.type.element_count(); i < count; ++i) {
    const double size = std::fabs(array.get(i).to_double());
    if (std::isfinite(size)) largest = std::max(largest, size);
  }
  return largest;
}

bool is_close(Scalar actual, Scalar expected, double absolute, double relative) {
  if (!expected.is_float()) return actual == expected;
  const double a = actual.to_double();
  const double e = expected.to_double();
  if (std::isnan(e)) return std::isnan(a);
  return std::isinf(e) ? a == e : std::fabs(a - e) <= absolute + relative * std::fabs(e);
}

std::string differences(std::string_view what, const std::vector<ir::Array>& actual,
                        const std::vector<ir::Array>& expected, const std::vector<Tolerance>& tolerances) {
  constexpr int kShown = 4;
  std::string text;
  for (std::size_t index = 0; index < expected.size(); ++index) {
    const ir::Array& wanted = expected[index];
    if (actual[index].type != wanted.type) {
      text += fmt::format("{} {} is {}, not {}\n", what, index, to_string(actual[index].type),
                          to_string(wanted.type));
      continue;
    }
    if (actual[index].bytes == wanted.bytes) continue;
    const Tolerance& tolerance = tolerances[index];
    const double absolute = tolerance.absolute + tolerance.of_largest * largest_finite(wanted);
    int64_t wrong = 0;
    std::string examples;
    for (int64_t i = 0, count = wanted.type.element_count(); i < count; ++i) {
      const Scalar value = actual[index].get(i);
      if (is_close(value, wanted.get(i), absolute, tolerance.relative) || ++wrong > kShown) continue;
      examples += fmt::format("  [{}] is {}, not {}\n", i, to_string(value), to_string(wanted.get(i)));
    }
    if (wrong == 0) continue;
    text += fmt::format("{} {}, {}: {} wrong by more than {:.3g} + {:.3g} of their size\n{}", what, index,
                        to_string(wanted.type), wrong, absolute, tolerance.relative, examples);
  }
  return text;
}

bool same_bytes(const std::vector<ir::Array>& first, const std::vector<ir::Array>& second) {
  return std::equal(first.begin(), first.end(), second.begin(),
                    [](const ir::Array& a, const ir::Array& b) { return a.bytes == b.bytes; });
}

std::string check_refusal(DeviceRun& run) {
  try {
    run.run();
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::BadInput) return "";
    throw;
  }
  return "the index out of range was not reported\n";
}

std::string check_results(const Sample& sample, DeviceRun& run) {
  std::vector<ir::Array> states = sample.states;
  const std::vector<ir::Array> expected = ir::interpret(sample.graph, sample.inputs, states);
  run.run();
  const std::vector<ir::Array> outputs = run.outputs();
  std::string text = differences("output", outputs, expected, sample.output_tolerances) +
                     differences("state", run.states(), states, sample.state_tolerances);
  if (!same_bytes(run.inputs(), sample.inputs)) text += "an input was overwritten\n";
  run.load(sample);
  run.run();
  if (!same_bytes(run.outputs(), outputs)) text += "a second call gave other outputs\n";
  return text;
}

}  // namespace

std::optional<Device> find_device(const std::string& kind, std::string& reason) {
  try {
    return Device::open(kind);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::Device) throw;
    reason = error.what();
    return std::nullopt;
  }
}

schedule::Plan plan_for(const ir::Graph& graph, const Capabilities& device) {
  return schedule::make_plan(passes::optimize(graph, device), device);
}

std::shared_ptr<const CompiledPlan> compile_for(const schedule::Plan& plan, Device device,
                                                const SizeTrace* trace, CompileOptions options) {
  options.trace = trace;
  std::vector<std::shared_ptr<const Storage>> constants;
  constants.reserve(plan.constants.size());
  for (const auto& weight : plan.constants) constants.push_back(upload_weight(weight, device));
  return device.backend().compile(
      plan, [&]() -> const Constants& { return constants; }, options);
}

DeviceRun::DeviceRun(const schedule::Plan& plan, const CompiledPlan& compiled, Device device,
                     SizeValues sizes)
    : backend_(device.backend()) {
  const schedule::MemoryLayout memory = plan.memory_at(sizes);
  executable_ = compiled.instantiate(sizes, memory);
  for (const ValueType& type : plan.inputs) types_[0].push_back(type.at(sizes));
  for (const ValueType& type : plan.outputs) types_[1].push_back(type.at(sizes));
  types_[2] = plan.states;
  for (const std::size_t size : memory.blocks)
    types_[3].push_back({DType::UInt8, {static_cast<int64_t>(size)}});
  for (std::size_t group = 0; group < types_.size(); ++group) {
    for (const TensorType& type : types_[group]) {
      const std::vector<std::byte> pattern(type.byte_count() + 2 * kGuardBytes, kGuardPattern);
      storages_.push_back(backend_.allocate(pattern.size()));
      backend_.upload(storages_.back()->address, pattern.data(), pattern.size());
      addresses_[group].push_back(static_cast<std::byte*>(storages_.back()->address) + kGuardBytes);
    }
  }
}

void DeviceRun::load(const Sample& sample) {
  const auto write = [&](const std::vector<void*>& addresses, const std::vector<ir::Array>& arrays) {
    for (std::size_t i = 0; i < arrays.size(); ++i) {
      backend_.upload(addresses[i], arrays[i].bytes.data(), arrays[i].bytes.size());
    }
  };
  write(addresses_[0], sample.inputs);
  write(addresses_[2], sample.states);
}

std::vector<ir::Array> DeviceRun::read(int group) const {
  std::vector<ir::Array> arrays;
  for (std::size_t i = 0; i < types_[group].size(); ++i) {
    ir::Array& array = arrays.emplace_back(ir::Array::zeros(types_[group][i]));
    backend_.download(array.bytes.data(), addresses_[group][i], array.bytes.size());
  }
  return arrays;
}

bool DeviceRun::guards_are_whole() const {
  std::array<std::byte, kGuardBytes> guard{};
  for (const auto& storage : storages_) {
    for (const std::size_t offset : {std::size_t{0}, storage->size - kGuardBytes}) {
      backend_.download(guard.data(), static_cast<std::byte*>(storage->address) + offset, guard.size());
      if (std::count(guard.begin(), guard.end(), kGuardPattern) != kGuardBytes) return false;
    }
  }
  return true;
}

bool can_run(const ir::Graph& graph, const Capabilities& device) {
  for (ir::NodeId id = 0; id < graph.size() && !device.has_float64; ++id) {
    if (graph[id].type.dtype == DType::Float64) return false;
  }
  return true;
}

std::string disagreement(const Sample& sample, DeviceRun& run) {
  run.load(sample);
  const std::string text = sample.has_bad_index ? check_refusal(run) : check_results(sample, run);
  return run.guards_are_whole() ? text : text + "memory beside a tensor was overwritten\n";
}

std::string disagreement(const Sample& sample, Device device, const SizeTrace* trace) {
  schedule::Plan plan;
  std::string text;
  try {
    plan = plan_for(sample.graph, device.backend().capabilities());
    DeviceRun run(plan, *compile_for(plan, device, trace), device,
                  trace != nullptr ? trace->traced_values() : std::vector<int64_t>{});
    text = disagreement(sample, run);
  } catch (const std::exception& error) {
    text = fmt::format("it threw: {}\n", error.what());
  }
  return text.empty() ? text : fmt::format("{}\n{}\n{}", text, to_string(sample.graph), to_string(plan));
}

}  // namespace ingot::testing
