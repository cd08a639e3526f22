#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "devices/cpu/kernels/compiled_kernel.h"

namespace ingot::cpu {

using WeightSources = std::vector<std::shared_ptr<const ir::Weight>>;

/// A constant operand, laid out beforehand as a kernel reads it.
struct PackedWeights {
  std::shared_ptr<const Storage> storage;
  int64_t batch_stride = 0;  // in words of four bytes
  /// Plans find it by the identities of the source weights, so those must stay alive.
  WeightSources sources;
  Digest identity{};
};

/// The weights that `value` reads. Nothing unless it reads only those, at places that no call changes.
std::optional<WeightSources> fixed_sources_of(const schedule::Kernel& kernel, schedule::ExprId value,
                                              const schedule::Plan& plan);

/// What some plan still holds for this key and these sources, or else what `make` gives.
std::shared_ptr<const PackedWeights> shared_packing(std::string key, const WeightSources& sources,
                                                    const std::function<PackedWeights()>& make);
/// The same for the right operand of a Contraction, which `make` is given with constant sizes. Null unless
/// the operand is made of constants, in sizes that do not vary.
std::shared_ptr<const PackedWeights> shared_right_operand(
    const std::string& layout, const schedule::Kernel& kernel, const CompileContext& context,
    const std::function<PackedWeights(const schedule::Kernel&)>& make);

}  // namespace ingot::cpu
