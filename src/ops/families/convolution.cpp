#include <algorithm>

#include "ops/indices.h"
#include "ops/table.h"

namespace ingot::ops {
namespace {

using ir::op::Conv;

Conv conv_geometry(Value weight, const Shape& stride, const Shape& padding, const Shape& dilation,
                   int64_t groups) {
  expect_rank("the weight", weight, 3, 5);
  const int axes = weight.rank() - 2;
  for (const int64_t extent : extents(weight, 2, weight.rank())) bounded("the kernel size", extent, 1);
  if (weight.size(0) % bounded("the number of groups", groups, 1) != 0) {
    fail("the weight {} does not make {} groups", to_string(weight.shape()), groups);
  }
  return {per_axis("the stride", stride, axes, 1), per_axis("the padding", padding, axes, 0),
          per_axis("the dilation", dilation, axes, 1), groups};
}

/// Puts `step - 1` zeros between the elements along `dim`.
Value spread_out(Value x, int dim, int64_t step) {
  if (step == 1) return x;
  Sizes shape = x.shape();
  const Value padded = pad_dim(unsqueeze(x, dim + 1), dim + 1, 0, step - 1, 0);
  shape[dim] *= step;
  return pad_dim(reshape(padded, shape), dim, 0, 1 - step, 0);
}

/// From [in, out / groups, taps * phases..] to [out * phases.., in / groups, taps..], with the taps reversed.
Value phase_filters(Value weight, const Shape& phases, int64_t groups) {
  Shape split{groups, weight.size(0) / groups, weight.size(1)};
  Shape filters{groups * weight.size(1), weight.size(0) / groups};
  Dims order{0, 2};
  Dims tap_order{1};
  for (int axis = 0; axis < phases.size(); ++axis) {
    const int64_t taps = weight.size(axis + 2) / phases[axis];
    split.insert(split.end(), {taps, phases[axis]});
    filters[0] *= phases[axis];
    filters.push_back(taps);
    tap_order.push_back(3 + 2 * axis);
    order.push_back(4 + 2 * axis);
  }
  order.insert(order.end(), tap_order.begin(), tap_order.end());
  weight = reshape(permute(reshape(weight, split), order), filters);
  for (int dim = 2; dim < weight.rank(); ++dim) weight = flip(weight, dim);
  return weight;
}

/// From [batch, out * phases.., size..] to [batch, out, size * phases..].
Value interleave_phases(Value x, const Shape& phases) {
  const int axes = static_cast<int>(phases.size());
  if (element_count(phases) == 1) return x;
  Sizes shape{x.size(0), x.size(1) / element_count(phases)};
  const Value split = unflatten(x, 1, joined({shape[1]}, phases));
  Dims order{0, 1};
  for (int axis = 0; axis < axes; ++axis) {
    order.insert(order.end(), {2 + axes + axis, 2 + axis});
    shape.push_back(x.size(axis + 2) * phases[axis]);
  }
  return reshape(permute(split, order), shape);
}

/// An ordinary convolution with reversed filters, of the input spread out by the stride. Where the stride
/// divides the kernel, each phase of the output gets filters of its own instead, and no work goes into the
/// zeros.
Value transposed_conv(Value x, Value weight, const Conv& geometry, const Shape& output_padding,
                      DType result) {
  const int axes = weight.rank() - 2;
  expect_rank("the input", x, weight.rank(), weight.rank());
  Conv plain{Shape(axes, 1), Shape(axes), geometry.dilation, geometry.groups};
  Shape phases(axes, 1);
  Shape before(x.rank());
  Shape after(x.rank());
  for (int axis = 0; axis < axes; ++axis) {
    const int64_t kernel = weight.size(axis + 2);
    if (kernel % geometry.stride[axis] == 0 && geometry.dilation[axis] == 1)
      phases[axis] = geometry.stride[axis];
    x = spread_out(x, axis + 2, geometry.stride[axis] / phases[axis]);
    // Output that the padding would crop is not computed in the first place.
    const int64_t reach = (kernel / phases[axis] - 1) * geometry.dilation[axis];
    const int64_t needless =
        std::max<int64_t>(geometry.padding[axis] - output_padding[axis], 0) / phases[axis];
    const int64_t skipped = std::min(needless, reach);
    plain.padding[axis] = reach - skipped;
    before[axis + 2] = skipped * phases[axis] - geometry.padding[axis];
    after[axis + 2] = before[axis + 2] + output_padding[axis];
  }
  const Value phased = conv(x, phase_filters(weight, phases, geometry.groups), plain, result);
  return pad(interleave_phases(phased, phases), before, after, 0);
}

Value convolution(Context& context, Value x, Value weight, OptionalValue bias, const Shape& stride,
                  const Shape& padding, const Shape& dilation, bool transposed, const Shape& output_padding,
                  int64_t groups) {
  const Conv geometry = conv_geometry(weight, stride, padding, dilation, groups);
  const DType dtype = context.common_dtype({{x}, {weight}});
  const DType result = bias ? widened(dtype) : dtype;
  const bool is_batched = x.rank() != weight.rank() - 1;
  x = cast(is_batched ? x : unsqueeze(x, 0), dtype);
  weight = cast(weight, dtype);
  Value y = transposed ? transposed_conv(x, weight, geometry,
                                         per_axis("the output padding", output_padding, weight.rank() - 2, 0),
                                         result)
                       : conv(x, weight, geometry, result);
  if (bias) y = y + along(cast(*bias, result), 1, y.rank());
  return is_batched ? y : squeeze(y, {0});
}

Value plain_convolution(Context& context, Value x, Value weight, OptionalValue bias, const Shape& stride,
                        const Shape& padding, const Shape& dilation, int64_t groups) {
  return convolution(context, x, weight, bias, stride, padding, dilation, false, {}, groups);
}

Value convolution_with_named_padding(Context& context, Value x, Value weight, OptionalValue bias,
                                     const Shape& stride, std::string_view mode, const Shape& dilation,
                                     int64_t groups) {
  if (mode != "same" && mode != "valid") fail("the padding must be 'same' or 'valid', not '{}'", mode);
  Conv geometry = conv_geometry(weight, stride, {0}, dilation, groups);
  const int axes = weight.rank() - 2;
  expect_rank("the input", x, axes + 1, axes + 2);
  for (int axis = 0; axis < axes && mode == "same"; ++axis) {
    const int64_t total = (weight.size(axis + 2) - 1) * geometry.dilation[axis];
    geometry.padding[axis] = total / 2;
    x = pad_dim(x, x.rank() - axes + axis, 0, total % 2, 0);
  }
  return plain_convolution(context, x, weight, bias, stride, geometry.padding, dilation, groups);
}

/// The gradient of the filters of an ordinary convolution: the input convolved with the output's gradient,
/// with batch and channels in each other's roles.
Value filter_gradient(Value x, Value gradient, const Shape& filters, const Conv& geometry) {
  const Sizes plane = extents(x, 2, x.rank());
  const Value grouped = transpose(unflatten(x, 1, {geometry.groups, filters[1]}), 0, 2);
  const Value swapped = reshape(grouped, joined({filters[1], geometry.groups * x.size(0)}, plane));
  const Conv roles{geometry.dilation, geometry.padding, geometry.stride, geometry.groups};
  Value result = transpose(conv(swapped, transpose(gradient, 0, 1), roles), 0, 1);
  for (int dim = 2; dim < result.rank(); ++dim) result = slice(result, dim, 0, filters[dim]);
  return result;
}

Values convolution_backward(Context& context, Value gradient, Value x, Value weight, Unused /*bias_sizes*/,
                            const Shape& stride, const Shape& padding, const Shape& dilation, bool transposed,
                            Unused /*output_padding*/, int64_t groups, const Shape& wanted) {
  const Conv geometry = conv_geometry(weight, stride, padding, dilation, groups);
  expect_rank("the input", x, weight.rank(), weight.rank());
  expect_rank("the gradient", gradient, weight.rank(), weight.rank());
  Value of_input = transposed
                       ? conv(gradient, weight, geometry)
                       : transposed_conv(gradient, weight,
                                         {geometry.stride, Shape(x.rank() - 2), geometry.dilation, groups},
                                         Shape(x.rank() - 2), x.dtype());
  for (int dim = 2; dim < x.rank(); ++dim) {
    const int64_t cropped = transposed ? 0 : geometry.padding[dim - 2];
    of_input = pad_dim(of_input, dim, -cropped, x.size(dim) + cropped - of_input.size(dim), 0);
  }
  Dims others = dim_range(2, x.rank());
  others.push_back(0);
  Values results{of_input,
                 transposed ? filter_gradient(gradient, x, weight.shape(), geometry)
                            : filter_gradient(x, gradient, weight.shape(), geometry),
                 flattened(reduce(ReduceOp::Sum, gradient, others))};
  for (int i = 0; i < results.size() && i < wanted.size() && i < context.result_count(); ++i) {
    if (wanted[i] == 0) results[i] = full(context.graph(), context.declared(i), 0);
  }
  return results;
}

/// The patches of the last two dims, as [.., kernel height, kernel width, rows, columns].
Value image_patches(Value x, const Shape& kernel, const Shape& dilation, const Shape& padding,
                    const Shape& stride, Scalar fill) {
  const int rows = x.rank() - 2;
  for (int axis = 0; axis < 2; ++axis) {
    const int64_t margin = per_axis("the padding", padding, 2, 0)[axis];
    x = window(pad_dim(x, rows + axis, margin, margin, fill), rows + axis,
               per_axis("the kernel size", kernel, 2, 1)[axis], per_axis("the stride", stride, 2, 1)[axis],
               per_axis("the dilation", dilation, 2, 1)[axis]);
  }
  return transpose(transpose(x, rows, rows + 2), rows + 1, rows + 3);
}

Value image_to_columns(Value x, const Shape& kernel, const Shape& dilation, const Shape& padding,
                       const Shape& stride) {
  expect_rank("the input", x, 3, 4);
  const Value patches = image_patches(x, kernel, dilation, padding, stride, 0);
  return reshape(patches,
                 joined(extents(x, 0, x.rank() - 3), {x.size(-3) * patches.size(-4) * patches.size(-3),
                                                      patches.size(-2) * patches.size(-1)}));
}

Value columns_to_image(Context& context, Value x, const Sizes& size, const Shape& kernel,
                       const Shape& dilation, const Shape& padding, const Shape& stride) {
  expect_rank("the input", x, 2, 3);
  const Sizes plane = per_axis("the output size", size, 2, 1);
  const int64_t pixels = element_count(plane);
  // The padding is summed into one spare pixel at the end.
  const Value targets =
      image_patches(linear_positions(context.graph(), plane), kernel, dilation, padding, stride, pixels);
  const Sizes leading =
      joined(extents(x, 0, x.rank() - 2), {x.size(-2) / (targets.size(0) * targets.size(1))});
  const Value updates = widened(reshape(x, joined(leading, {targets.element_count()})));
  const Value zeros = full(context.graph(), {updates.dtype(), joined(leading, {pixels + 1})}, 0);
  const int last = zeros.rank() - 1;
  const Value sums =
      context.scatter(zeros, updates, indices_replacing(zeros, last, flattened(targets)), ReduceOp::Sum);
  return reshape(slice(sums, last, 0, pixels), joined(leading, plane));
}

}  // namespace

void add_convolution_operators(Table& table) {
  table.add("convolution", convolution);
  table.add("conv1d conv2d conv3d", plain_convolution);
  table.add("conv1d.padding conv2d.padding conv3d.padding", convolution_with_named_padding);
  table.add("conv_transpose1d conv_transpose2d conv_transpose3d",
            [](Context& context, Value x, Value weight, OptionalValue bias, const Shape& stride,
               const Shape& padding, const Shape& output_padding, int64_t groups, const Shape& dilation) {
              return convolution(context, x, weight, bias, stride, padding, dilation, true, output_padding,
                                 groups);
            });
  table.add("convolution_backward", convolution_backward);
  table.add("im2col", image_to_columns);
  table.add("col2im", columns_to_image);
}

}  // namespace ingot::ops
