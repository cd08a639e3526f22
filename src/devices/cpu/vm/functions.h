#pragma once

#include "devices/cpu/simd/simd.h"

// Finds the function for an operation: the vector one if there is one, else a plain loop.
namespace ingot::cpu {

TileFunction element_function(const Simd& simd, ir::ElementOp op, DType working);
/// Between a stored type and its working type, or between two working types.
TileFunction conversion(const Simd& simd, DType from, DType to);
TileFunction fold_function(const Simd& simd, ir::ReduceOp op, DType working, FoldAxis axis);
TileFunction copy_function(std::size_t element_size);

}  // namespace ingot::cpu
