#pragma once

#include <functional>
#include <string>
#include <vector>

#include "codegen/emitter.h"

namespace ingot::codegen {

/// One way to write a kernel. All variants of a kernel compute the same, up to the order of sums.
struct Variant {
  /// Names the choice in dumps and in the tuning cache.
  std::string name;
  int threads;
  /// Appends the statements and returns the number of workgroups. It also serves other kernels of the same
  /// kind, so that several can share a launch.
  std::function<int64_t(Emitter&)> write;
  /// Workgroups that must run side by side, on devices that can promise it.
  int cluster = 1;
  /// How many workgroups should fit on one multiprocessor, where the compiler takes that as a register limit.
  int residents = 1;
};

/// The variants that every GPU can run, the likeliest first. An Attention gets one workgroup per query.
std::vector<Variant> portable_variants(const Context& context, const schedule::Kernel& kernel);

}  // namespace ingot::codegen
