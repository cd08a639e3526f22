#pragma once

#include <memory>
#include <string>

#include "ingot/program.h"
#include "runtime/planner.h"
#include "runtime/state.h"

namespace ingot::runtime {

struct InstanceOptions {
  std::shared_ptr<SharedState> shared = std::make_shared<SharedState>();
  int64_t max_trips = LoadOptions{}.max_trips;
  std::optional<std::uint64_t> seed;
};

/// An instance of the method that `planner` has the plans of. `context` starts its error messages.
Method make_method(std::string name, std::string context, std::shared_ptr<Planner> planner,
                   InstanceOptions options = {});

/// What a method shares with its peers. Throws unless it was made with `constants`.
std::shared_ptr<SharedState> shared_state_of(const Method::Impl& method, const ConstantCache& constants);

}  // namespace ingot::runtime
