#pragma once

#include <optional>
#include <vector>

#include "devices/cpu/vm/bytecode.h"

namespace ingot::cpu {

/// Several float32 operations that one function does in a single pass over a tile.
struct Chain {
  TileFunction function = nullptr;
  schedule::ExprId source = schedule::kNoExpr;
  /// Whether the function takes two more inputs, most often a factor and an offset. One that is not given
  /// must change nothing.
  bool scales = false;
  schedule::ExprId factor = schedule::kNoExpr;
  schedule::ExprId offset = schedule::kNoExpr;
  std::array<float, 4> constants{};
  /// The function reads or writes bytes as memory holds them, not in their working type.
  bool reads_bytes = false;
  bool writes_bytes = false;
};

/// Finds the chains that end in the expressions of a body.
class ChainFinder {
 public:
  ChainFinder(const schedule::Body& body, const TileAxes& axes, const Simd& simd);
  std::optional<Chain> find(schedule::ExprId end) const;

 private:
  std::optional<Chain> find_quantizing(schedule::ExprId end) const;
  std::optional<Chain> find_dequantizing(schedule::ExprId end) const;
  /// If the chain's source is such a function of another value, moves to that.
  Activation peel_activation(Chain& chain) const;
  /// Takes the limits of a clamp as the chain's constants.
  void peel_clamp(Chain& chain, schedule::ExprId end) const;
  /// The value of a literal, or `otherwise`.
  float number(schedule::ExprId id, float otherwise) const;
  /// If `link` is `op` of any value and one that `accepts` takes, moves to the former and returns the latter.
  template <class Accepts>
  schedule::ExprId peel(schedule::ExprId& link, schedule::ExprId end, ir::ElementOp op,
                        const Accepts& accepts) const;

  const schedule::Body& body_;
  const Simd& simd_;
  std::uint32_t row_bit_;

  std::vector<int> use_counts_;
  /// Has the row's bit for each expression that may differ from row to row.
  std::vector<std::uint32_t> variation_;
};

}  // namespace ingot::cpu
