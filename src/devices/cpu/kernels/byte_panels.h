#pragma once

#include "devices/cpu/kernels/compiled_kernel.h"
#include "devices/cpu/kernels/packed_weights.h"

namespace ingot::cpu {

/// The words of one panel of a ByteProduct.
inline int64_t byte_panel_words(int64_t depth, const Simd& simd) {
  return (ceil_div(depth, 4) + 2) * simd.panel_width;
}

/// The right operand of a Contraction as the panels of ByteProducts, for each batch that differs. Null unless
/// both operands are bytes, and the right ones are signed constants without zero points.
std::shared_ptr<const PackedWeights> pack_byte_panels(const schedule::Kernel& kernel,
                                                      const CompileContext& context,
                                                      std::span<std::byte* const> buffers);

}  // namespace ingot::cpu
