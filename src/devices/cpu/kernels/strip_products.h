#pragma once

#include <memory>

#include "devices/cpu/kernels/blocks.h"
#include "devices/cpu/kernels/compiled_kernel.h"

namespace ingot::cpu {

/// A Contraction in integers, for a strip of rows in their whole depth.
class StripProduct {
 public:
  virtual ~StripProduct() = default;
  /// Not 0 if rows may be read once for all threads, into LaunchState::shared.
  virtual int64_t shared_row_bytes() const { return 0; }
  /// Brings the rows there, or else into `scratch`.
  virtual void read(LaunchState& launch, std::byte* scratch, int64_t batch, const Interval& rows) const = 0;
  /// For the rows last read. The block starts at a panel, and `out` is written in whole panels.
  virtual void multiply(const LaunchState& launch, std::byte* scratch, const Block& block,
                        Tile out) const = 0;
};

/// The one that suits the kernel's operands and their packing.
std::unique_ptr<StripProduct> make_strip_product(const schedule::Kernel& kernel, int64_t most_rows,
                                                 const CompileContext& context, ScratchLayout& layout);

}  // namespace ingot::cpu
