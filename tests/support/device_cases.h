#pragma once

#include <functional>
#include <string>
#include <vector>

#include "support/sample.h"

namespace ingot::testing {

/// A graph that every device must compute as the interpreter does.
struct DeviceCase {
  std::string family;
  std::string name;
  std::function<void(Sample&)> build;
};

std::vector<DeviceCase> device_cases();

/// Builds a graph of random operations, shapes and dtypes from the sample's seed, with tolerances that bound
/// the rounding errors of any correct device.
void build_random_graph(Sample& sample, bool with_float64 = true);

}  // namespace ingot::testing
