#pragma once

#include <optional>
#include <vector>

#include "schedule/body.h"

// Quantised weights reach a kernel as plain integer arithmetic on loaded bytes. Its usual forms are
// recognised here, and the kernel carries the finding, so that devices can do the same in fewer instructions.
namespace ingot::schedule {

/// The integer ((byte >> shift & mask()) ^ flip) + offset, for the byte that `load` reads.
struct BitField {
  ExprId load = kNoExpr;
  int shift = 0;
  int bits = 8;
  int flip = 0;
  int offset = 0;

  int mask() const { return (1 << bits) - 1; }
};

/// A float that is exactly `field`, less `zero` if that is given.
struct Steps {
  BitField field;
  /// A float that is itself such a field.
  ExprId zero = kNoExpr;
};

/// Shifts must be literals, as they are once the column within a byte is known.
std::optional<Steps> as_steps(const Body& body, ExprId id);

/// `value` is steps * scale, where `steps` comes from an integer.
struct QuantizedWeight {
  ExprId value;
  ExprId steps;
  ExprId scale;
};

/// A Reduce that sums, in float32, `activation` times `weight`.
struct QuantizedProduct {
  ExprId reduction;
  ExprId activation;
  QuantizedWeight weight;
};

/// An operand of a Contraction that is (bytes - zero) * scale, where only the bytes vary with kDepth.
struct ScaledBytes {
  ExprId bytes = kNoExpr;
  ExprId zero = kNoExpr;
  ExprId scale = kNoExpr;
};

/// What is quantised in a kernel.
struct Quantization {
  /// Among the operands of its algorithm.
  std::vector<QuantizedWeight> operands;
  std::vector<QuantizedProduct> products;
  /// Only for a Contraction that reads bytes.
  std::optional<ScaledBytes> left_bytes;
  std::optional<ScaledBytes> right_bytes;

  /// Null for an expression that is not one of them.
  const QuantizedWeight* operand(ExprId value) const;
  const QuantizedProduct* product(ExprId reduction) const;
};

struct Kernel;
Quantization find_quantization(const Kernel& kernel);

/// The value below casts from half precision to float32, which change nothing inside a kernel.
ExprId without_widening(const Body& body, ExprId id);

}  // namespace ingot::schedule
