#pragma once

#include "ir/build.h"

// What the files behind build.h share.
namespace ingot::ir::detail {

/// Adds the node, or a Full if it has no elements.
Value add_node(Op op, const std::vector<Value>& operands, ValueType type);
void check_dim(Value x, int dim);
/// Throws unless `value` lies in [lowest, 2^48], where sums and differences of sizes cannot overflow.
void check_size(const char* what, Size value, int64_t lowest);
/// How many windows of `size` elements fit into `extent`; throws if none does.
Size window_count(Size extent, Size size, int64_t stride, int64_t dilation);
Sizes common_shape(const std::vector<Value>& values);

}  // namespace ingot::ir::detail
