#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "schedule/plan.h"

namespace ingot::cpu {

using WeightSources = std::vector<std::shared_ptr<const ir::Weight>>;

/// A constant operand, laid out beforehand as a kernel reads it.
struct PackedWeights {
  std::shared_ptr<const Storage> storage;
  int64_t batch_stride = 0;  // in floats
  /// Plans find it by the identities of the source weights, so those must stay alive.
  WeightSources sources;
};

/// The weights that `value` reads. Nothing unless it reads only those, at places that no call changes.
std::optional<WeightSources> fixed_sources_of(const schedule::Kernel& kernel, schedule::ExprId value,
                                              const schedule::Plan& plan);

/// What some plan still holds for this key and these sources, or else what `make` gives.
std::shared_ptr<const PackedWeights> shared_packing(std::string key, const WeightSources& sources,
                                                    const std::function<PackedWeights()>& make);

}  // namespace ingot::cpu
