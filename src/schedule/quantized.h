#pragma once

#include <optional>

#include "schedule/body.h"

// Quantised weights reach a kernel as plain integer arithmetic on loaded bytes. Devices recognise its usual
// forms here, to do the same in fewer instructions.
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

/// steps * scale, where `steps` comes from an integer.
struct QuantizedWeight {
  ExprId steps;
  ExprId scale;
};

std::optional<QuantizedWeight> as_quantized_weight(const Body& body, ExprId id);

/// A term of a float32 dot product.
struct QuantizedTerm {
  ExprId activation;
  QuantizedWeight weight;
};

/// Of a Reduce that sums such terms.
std::optional<QuantizedTerm> quantized_term_of(const Body& body, ExprId reduction);
int quantized_product_count(const Body& body);

/// The value below casts from half precision to float32, which change nothing inside a kernel.
ExprId without_widening(const Body& body, ExprId id);

}  // namespace ingot::schedule
