#pragma once

#include "runtime/method.h"

namespace ingot::testing {

inline std::shared_ptr<runtime::Planner> planner_for(formats::Routine routine, Device device) {
  return std::make_shared<runtime::Planner>(
      std::move(routine), std::make_shared<runtime::ConstantCache>(device), Precision::Default);
}

inline Method instance_of(std::shared_ptr<runtime::Planner> planner, runtime::InstanceOptions options = {}) {
  return runtime::make_method("f", "f", std::move(planner), std::move(options));
}

}  // namespace ingot::testing
