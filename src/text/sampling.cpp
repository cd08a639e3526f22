#include "text/sampling.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <random>

#include "core/fail.h"
#include "runtime/method.h"
#include "runtime/prepare.h"

namespace ingot::text {
namespace {

constexpr const char* kSamplerName = "the sampler";
constexpr std::int64_t kAllTokens = std::numeric_limits<std::int32_t>::max();

struct SamplerKind {
  std::int64_t draws;
  std::int64_t sorted;
  /// With less, all draws would miss more often than once in 2^24 tokens.
  double least_top_p;
};
constexpr std::array<SamplerKind, Samplers::kCount> kSamplerKinds{
    {{0, 0, 0}, {1, 0, 1}, {8, 0, 0.875}, {24, 0, 0.5}, {0, 64, 0}, {0, 1024, 0}, {0, kAllTokens, 0}}};

formats::Routine sampler_routine(const TensorType& logits, const SamplerKind& kind) {
  formats::Routine routine;
  ops::Function& function = routine.function;
  const auto add = [&](TensorType type) {
    return formats::add_variable(function, {.type = std::move(type)});
  };
  const TensorType seen{DType::Bool, logits.shape};
  const TensorType cursor{DType::Int64, {3}};
  function.inputs = {add(logits), add(seen), add({DType::Float32, {5}}), add(cursor)};
  const std::vector results{add({DType::Int64, {1, 1}}), add({DType::Int64, {1}}), add(cursor), add(seen)};
  std::vector<ops::Argument> arguments;
  for (const ops::VariableId input : function.inputs) arguments.emplace_back().value = input;
  for (const std::int64_t count : {kind.draws, kind.sorted}) arguments.emplace_back().value = count;
  function.body.push_back(formats::make_call("ingot::sample_token", std::move(arguments), results));
  for (const ops::VariableId result : results) function.outputs.emplace_back().value = result;
  return routine;
}

double checked_option(const char* name, double value, double lowest, double highest) {
  if (!(value >= lowest && value <= highest))
    fail("{} is {}; it must lie between {} and {}", name, value, lowest, highest);
  return value;
}

}  // namespace

Sampling Sampling::overridden(const GenerateOptions& options) const {
  // Who names a filter means to sample.
  const bool asks_to_sample = options.top_k || options.top_p || options.min_p;
  if (options.top_k.value_or(0) < 0) fail("top_k is {}; it cannot be negative", options.top_k.value_or(0));
  const auto new_seed = [] {
    std::random_device source;
    return std::uniform_int_distribution<std::uint64_t>()(source);
  };
  return {checked_option("repetition_penalty", options.repetition_penalty.value_or(repetition_penalty), 0.001,
                         1000),
          checked_option("temperature",
                         options.temperature.value_or(temperature == 0 && asks_to_sample ? 1 : temperature),
                         0, 1e6),
          options.top_k.value_or(top_k),
          checked_option("top_p", options.top_p.value_or(top_p), 0, 1),
          checked_option("min_p", options.min_p.value_or(min_p), 0, 1),
          options.seed ? *options.seed : new_seed()};
}

std::array<float, 5> Sampling::settings() const {
  // A limit that is off must not drop a token by rounding.
  constexpr float kNoLimit = std::numeric_limits<float>::infinity();
  constexpr double kLeast = 1e-20;
  return {static_cast<float>(1 / std::max(temperature, kLeast)),
          top_k == 0 ? kNoLimit : static_cast<float>(top_k),
          top_p == 1 ? kNoLimit : static_cast<float>(std::max(top_p, kLeast)), static_cast<float>(min_p),
          static_cast<float>(repetition_penalty)};
}

Samplers::Samplers(Device device, TensorType logits) {
  const auto constants = std::make_shared<runtime::ConstantCache>(device);
  for (const SamplerKind& kind : kSamplerKinds)
    planners_.push_back(
        std::make_shared<runtime::Planner>(sampler_routine(logits, kind), constants, Precision::Default));
}

int Samplers::index_for(const Sampling& sampling) {
  if (sampling.temperature == 0 || sampling.top_k == 1 || sampling.top_p == 0 || sampling.min_p == 1)
    return 0;
  const std::int64_t top_k = sampling.top_k == 0 ? kAllTokens : std::min(sampling.top_k, kAllTokens);
  const auto found = std::ranges::find_if(kSamplerKinds, [&](const SamplerKind& kind) {
    return kind.draws > 0 ? top_k == kAllTokens && sampling.top_p >= kind.least_top_p : top_k <= kind.sorted;
  });
  return static_cast<int>(found - kSamplerKinds.begin());
}

Method Samplers::instance(int index) const {
  return runtime::make_method("sample", kSamplerName, planners_[index]);
}

int Samplers::prepare() const {
  for (const auto& planner : planners_) runtime::prepare(planner, kSamplerName);
  return kCount;
}

}  // namespace ingot::text
