#pragma once

#include "ir/build.h"

// What the files behind build.h share.
namespace ingot::ir::detail {

/// Adds the node, or a Full if it has no elements.
Value add_node(Op op, const std::vector<Value>& operands, TensorType type);
void check_dim(Value x, int dim);
/// Throws unless `value` lies in [lowest, 2^48], where sums and differences of sizes cannot overflow.
void check_size(const char* what, int64_t value, int64_t lowest);
/// How many windows of `size` elements fit into `extent`; throws if none does.
int64_t window_count(int64_t extent, int64_t size, int64_t stride, int64_t dilation);
Shape common_shape(const std::vector<Value>& values);

}  // namespace ingot::ir::detail
