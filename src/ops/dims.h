#pragma once

#include <optional>
#include <vector>

#include "ops/algebra.h"

// PyTorch's conventions for dims, and the small rearrangements that many operators need.
namespace ingot::ops {

using Dims = std::vector<int>;

/// Counts a negative `dim` from the end. Rank 0 is taken for rank 1.
int wrap_dim(int64_t dim, int rank);
/// Throws on a repeated dim. A 0-dim tensor has no dims to list, so the result is empty.
Dims wrap_dims(const Shape& dims, int rank);
/// As reductions read their list: all dims if it is absent or empty.
Dims dims_or_all(const std::optional<Shape>& dims, int rank);
Dims dim_range(int first, int end);
/// The number of elements that `dims` span.
Size extent_of(Value x, const Dims& dims);
/// The extents of the dims in [first, end).
Sizes extents(Value x, int first, int end);
Sizes joined(Sizes first, const Sizes& second);

/// Throws unless `value` lies in [lowest, 2^31), so that the product of two such values cannot overflow.
Size bounded(const char* what, Size value, Size lowest);
/// One bounded value for each of `axes`, from as many or from a single one.
Sizes per_axis(const char* what, Sizes values, int axes, int64_t lowest);
void expect_rank(const char* what, Value x, int lowest, int highest);

Value at_least_1d(Value x);
Value flattened(Value x);
Value unsqueeze(Value x, int dim);
/// Removes `dims`, which have extent 1.
Value squeeze(Value x, const Dims& dims);
/// Replaces `dim` by `parts`.
Value unflatten(Value x, int dim, const Sizes& parts);
Value flip(Value x, int dim);
/// Repeats each element along `dim` before the next one.
Value repeat_each(Value x, int dim, Size repeats);
/// Reshapes a vector so that it broadcasts along `dim` of a tensor of `rank` dims.
Value along(Value vector, int dim, int rank);
/// 0, 1, .. along `dim` of a tensor of `rank` dims.
Value counter(ir::Graph& graph, Size count, int dim = 0, int rank = 1);
Value pad_dim(Value x, int dim, Size before, Size after, Scalar fill);

// These keep the dims.
Value mean_over(Value x, const Dims& dims);
/// The p-norm of floats, for any `order` from minus to plus infinity.
Value norm_over(Value x, const Dims& dims, double order);

}  // namespace ingot::ops
