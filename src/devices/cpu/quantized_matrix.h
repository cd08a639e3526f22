#pragma once

#include <array>
#include <optional>
#include <span>

#include "devices/cpu/simd/simd.h"
#include "schedule/plan.h"
#include "schedule/quantized.h"

namespace ingot::cpu {

/// A value for each of a kernel's variables.
using LoopPoint = std::array<int64_t, schedule::kVariableCount>;

/// Whether only loop variables decide `index`, so that value_at can tell it.
bool is_known_ahead(const schedule::Index& index);
int64_t value_at(const schedule::Index& index, const LoopPoint& point);

/// A weight of four or eight bits whose rows, scales and zero points all lie in order in memory, so that
/// vector code can unpack them.
class QuantizedMatrix {
 public:
  /// Empty if the weight has another form. Its rows run along `depth`.
  static std::optional<QuantizedMatrix> match(const schedule::Kernel& kernel,
                                              const schedule::QuantizedWeight& weight,
                                              schedule::Variable depth, const Simd& simd);

  const QuantizedFormat& format() const { return format_; }
  bool has_zero_points() const { return zeros_.buffer >= 0; }
  const QuantizedFunctions& functions() const { return functions_; }
  QuantizedRow row(std::span<std::byte* const> buffers, const LoopPoint& point) const;

 private:
  /// Where a row starts.
  struct Start {
    schedule::BufferId buffer = -1;
    schedule::Index index;
  };
  class Matcher;

  QuantizedFormat format_;
  QuantizedFunctions functions_{};
  Start bytes_;
  Start scales_;
  Start zeros_;
};

}  // namespace ingot::cpu
