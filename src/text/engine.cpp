#include "text/engine.h"

#include <algorithm>

#include "core/device_use.h"
#include "runtime/method.h"
#include "runtime/prepare.h"
#include "runtime/program_file.h"

namespace ingot::text {
namespace {

/// Short enough for a GPU to take a head's keys in one workgroup, with no second launch to merge parts.
constexpr std::int64_t kShortestReach = 1024;
/// Each reach is compiled for itself, so there are few.
constexpr std::int64_t kReachFactor = 8;

}  // namespace

Engine::Engine(std::string source, Program loaded, const Method& forward)
    : program(std::move(loaded)),
      facts(program, forward),
      samplers(program.device(), facts.logits),
      source_(std::move(source)) {
  const std::int64_t capacity = facts.context_length;
  for (std::int64_t reach = kShortestReach; facts.has_causal_cache && reach < capacity;
       reach *= kReachFactor) {
    reaches_.push_back(reach);
    planners_.push_back(runtime::planner_with_limit(program, passes::KeyLimit{capacity, reach}));
  }
  reaches_.push_back(capacity);
  planners_.push_back(runtime::planner_with_limit(program, std::nullopt));
}

std::vector<Method> Engine::instances() const {
  const runtime::InstanceOptions options;
  std::vector<Method> methods;
  methods.reserve(planners_.size());
  for (const auto& planner : planners_)
    methods.push_back(runtime::make_method("forward", source_, planner, options));
  return methods;
}

std::size_t Engine::reach_for(std::int64_t length) const {
  return std::lower_bound(reaches_.begin(), reaches_.end() - 1, length) - reaches_.begin();
}

int Engine::prepare() const {
  usable_backend(program.device());
  int plans = samplers.prepare();
  for (const auto& planner : planners_) {
    runtime::prepare(planner, source_);
    plans += planner->plan_count();
  }
  return plans;
}

}  // namespace ingot::text
