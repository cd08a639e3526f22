#include <algorithm>

#include "ops/indices.h"
#include "ops/table.h"

namespace ingot::ops {
namespace {

struct PoolAxis {
  int dim;
  Size extent;
  int64_t kernel;
  int64_t stride;
  int64_t padding;
  int64_t dilation;
  Size count;  // of windows
  int64_t most_overhang;

  /// How far the last window reaches past the input.
  Size overhang() const { return (count - 1) * stride + (kernel - 1) * dilation + 1 - padding - extent; }
};

using PoolAxes = std::vector<PoolAxis>;

PoolAxes pool_axes(Value x, int axes, const Shape& given_kernel, const Shape& given_stride,
                   const Shape& given_padding, const Shape& given_dilation, bool ceil_mode) {
  expect_rank("the input", x, axes + 1, axes + 2);
  const Shape kernel = per_axis("the kernel size", given_kernel, axes, 1);
  const Shape stride = per_axis("the stride", given_stride.empty() ? kernel : given_stride, axes, 1);
  const Shape padding = per_axis("the padding", given_padding, axes, 0);
  const Shape dilation = per_axis("the dilation", given_dilation, axes, 1);
  PoolAxes result;
  for (int i = 0; i < axes; ++i) {
    const int dim = x.rank() - axes + i;
    const int64_t span = (kernel[i] - 1) * dilation[i] + 1;
    if (padding[i] > span / 2) fail("a padding of {} is more than half of a window of {}", padding[i], span);
    const Size room = x.size(dim) + 2 * padding[i] - span + (ceil_mode ? stride[i] - 1 : 0);
    if (room < 0 || x.size(dim) == 0) fail("a window of {} does not fit into {} elements", span, x.size(dim));
    Size count = room / stride[i] + 1;
    // No window may start beyond the input.
    if (ceil_mode && (count - 1) * stride[i] >= x.size(dim) + padding[i]) count -= 1;
    result.push_back({dim, x.size(dim), kernel[i], stride[i], padding[i], dilation[i], count,
                      padding[i] + (ceil_mode ? stride[i] - 1 : 0)});
  }
  return result;
}

/// Appends one dim for each axis, which runs over a window.
Value pool_windows(Value x, const PoolAxes& axes, Scalar fill) {
  Sizes before(x.rank());
  Sizes after(x.rank());
  for (const PoolAxis& axis : axes) {
    before[axis.dim] = axis.padding;
    // Whether the last window needs it can depend on the parity of an extent, so one that varies gets the
    // most.
    after[axis.dim] = axis.extent.is_constant() ? std::max<int64_t>(axis.overhang(), 0) : axis.most_overhang;
  }
  x = pad(x, before, after, fill);
  for (const PoolAxis& axis : axes)
    x = slice(window(x, axis.dim, axis.kernel, axis.stride, axis.dilation), axis.dim, 0, axis.count);
  return x;
}

/// The position of each element within its plane, which is the last `axes` dims.
Value plane_positions(Value x, int axes) {
  return linear_positions(*x.graph, joined(Sizes(x.rank() - axes, 1), extents(x, x.rank() - axes, x.rank())));
}

/// The greatest element of each window, and the position of the first such, or of the last NaN.
Values window_maxima(Value windows, Value positions, const Dims& dims) {
  const Value greatest = reduce(ReduceOp::Max, windows, dims);
  const Value first =
      reduce(ReduceOp::Min, where(equal(windows, greatest), positions, highest_value(DType::Int64)), dims);
  const Value last_nan = reduce(ReduceOp::Max, where(is_nan(windows), positions, -1), dims);
  return {squeeze(greatest, dims), squeeze(where(is_nan(greatest), last_nan, first), dims)};
}

template <int axis_count>
Values max_pool(Value x, const Shape& kernel, const Shape& stride, const Shape& padding,
                const Shape& dilation, bool ceil_mode) {
  const PoolAxes axes = pool_axes(x, axis_count, kernel, stride, padding, dilation, ceil_mode);
  return window_maxima(pool_windows(x, axes, lowest_value(x.dtype())),
                       pool_windows(plane_positions(x, axis_count), axes, highest_value(DType::Int64)),
                       dim_range(x.rank(), x.rank() + axis_count));
}

template <int axes>
Value max_pool_backward(Context& context, Value gradient, Value x, Unused /*kernel*/, Unused /*stride*/,
                        Unused /*padding*/, Unused /*dilation*/, Unused /*ceil_mode*/, Value positions) {
  expect_rank("the input", x, axes + 1, axes + 2);
  const int last = x.rank() - axes;
  const auto by_plane = [&](Value y) {
    return reshape(y, joined(extents(x, 0, last), {extent_of(y, dim_range(last, y.rank()))}));
  };
  return reshape(context.scatter(widened(full_like(by_plane(x), 0)), by_plane(gradient),
                                 indices_along(last, as_index(by_plane(positions))), ReduceOp::Sum),
                 x.shape());
}

/// How many elements of each window count towards its average.
Value window_sizes(ir::Graph& graph, const PoolAxes& axes, int rank, bool include_padding) {
  Value sizes = full(graph, {DType::Int64, {}}, 1);
  for (const PoolAxis& axis : axes) {
    const int64_t margin = include_padding ? axis.padding : 0;
    if (margin == axis.padding && is_always_less(axis.overhang(), margin + 1)) {
      sizes = sizes * axis.kernel;
    } else {
      const Value start = counter(graph, axis.count, axis.dim, rank) * axis.stride - axis.padding;
      sizes = scaled(minimum(start + axis.kernel, axis.extent + margin) - maximum(start, -margin), sizes);
    }
  }
  return sizes;
}

template <int axis_count>
Value average_pool(Context& context, Value x, const Shape& kernel, const Shape& stride, const Shape& padding,
                   bool ceil_mode, bool include_padding, std::optional<int64_t> divisor) {
  if (divisor == 0) fail("the divisor must not be 0");
  const PoolAxes axes = pool_axes(x, axis_count, kernel, stride, padding, {1}, ceil_mode);
  const Dims dims = dim_range(x.rank(), x.rank() + axis_count);
  const Value windows = widened(cast(pool_windows(x, axes, 0), context.common_dtype({{x}})));
  const Value sums = squeeze(reduce(ReduceOp::Sum, windows, dims), dims);
  if (divisor) return sums / *divisor;
  return sums / cast(window_sizes(context.graph(), axes, x.rank(), include_padding), sums.dtype());
}

/// The kernel of the ordinary pool that does the same, if there is one.
std::optional<Sizes> equal_windows(Value x, const Sizes& size) {
  expect_rank("the input", x, static_cast<int>(size.size()) + 1, static_cast<int>(size.size()) + 2);
  Sizes kernel = extents(x, x.rank() - static_cast<int>(size.size()), x.rank());
  for (std::size_t axis = 0; axis < size.size(); ++axis) {
    bounded("the size of the input", kernel[axis], 1);
    const std::optional<Size> length =
        size[axis] == 0 ? std::nullopt : exact_quotient(kernel[axis], size[axis]);
    if (!length || !length->is_constant()) return std::nullopt;
    kernel[axis] = *length;
  }
  return kernel;
}

struct UnevenWindows {
  Value positions;  // [windows, longest]; a shorter window repeats its last element
  Value is_inside;
  Value lengths;  // [windows, 1]
};

UnevenWindows uneven_windows(ir::Graph& graph, Size extent, Size count) {
  const Value window = counter(graph, count, 0, 2);
  const Value start = window * extent / count;
  const Value end = (window * extent + (extent + count - 1)) / count;
  const Value positions =
      start + counter(graph, std::min(extent, extent / std::max<Size>(count, 1) + 2), 1, 2);
  return {minimum(positions, end - 1), positions < end, end - start};
}

template <int axes>
Value adaptive_average_pool(Context& context, Value x, const Sizes& given_size) {
  const Sizes size = per_axis("the output size", given_size, axes, 0);
  const auto kernel = equal_windows(x, size);
  const int first = x.rank() - axes;
  if (size == Sizes(axes, 1)) return mean_over(context.wide_float(x), dim_range(first, x.rank()));
  if (kernel) return average_pool<axes>(context, x, *kernel, {}, {0}, false, true, {});
  x = context.wide_float(x);
  for (int dim = first; dim < first + axes; ++dim) {
    const UnevenWindows windows = uneven_windows(context.graph(), x.size(dim), size[dim - first]);
    const auto aligned = [&](Value y) {
      return reshape(y, joined(y.shape(), Sizes(first + axes - 1 - dim, 1)));
    };
    const Value elements = where(aligned(windows.is_inside), take(context, x, dim, windows.positions), 0);
    x = squeeze(reduce(ReduceOp::Sum, elements, {dim + 1}) / cast(aligned(windows.lengths), x.dtype()),
                {dim + 1});
  }
  return x;
}

template <int axes>
Values adaptive_max_pool(Context& context, Value x, const Sizes& given_size) {
  const Sizes size = per_axis("the output size", given_size, axes, 0);
  if (const auto kernel = equal_windows(x, size)) return max_pool<axes>(x, *kernel, {}, {0}, {1}, false);
  Value positions = plane_positions(x, axes);
  const int first = x.rank() - axes;
  Dims dims;
  for (int axis = 0; axis < axes; ++axis) {
    const int dim = first + 2 * axis;
    const Value windows = uneven_windows(context.graph(), x.size(dim), size[axis]).positions;
    x = take(context, x, dim, windows);
    positions = take(context, positions, dim, windows);
    dims.push_back(dim + 1);
  }
  return window_maxima(x, positions, dims);
}

}  // namespace

void add_pooling_operators(Table& table) {
  table.add("max_pool1d max_pool1d_with_indices", max_pool<1>);
  table.add("max_pool2d max_pool2d_with_indices", max_pool<2>);
  table.add("max_pool3d max_pool3d_with_indices", max_pool<3>);
  table.add("max_pool2d_with_indices_backward", max_pool_backward<2>);
  table.add("avg_pool1d", average_pool<1>);
  table.add("avg_pool2d", average_pool<2>);
  table.add("avg_pool3d", average_pool<3>);
  table.add("adaptive_avg_pool1d", adaptive_average_pool<1>);
  table.add("adaptive_avg_pool2d _adaptive_avg_pool2d", adaptive_average_pool<2>);
  table.add("adaptive_avg_pool3d _adaptive_avg_pool3d", adaptive_average_pool<3>);
  table.add("adaptive_max_pool1d", adaptive_max_pool<1>);
  table.add("adaptive_max_pool2d", adaptive_max_pool<2>);
  table.add("adaptive_max_pool3d", adaptive_max_pool<3>);
}

}  // namespace ingot::ops
