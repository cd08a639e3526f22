#include "ops/cubic.h"
#include "ops/indices.h"
#include "ops/table.h"

namespace ingot::ops {
namespace {

enum class GridMode : std::uint8_t { Linear, Nearest, Cubic };
enum class GridPadding : std::uint8_t { Zeros, Border, Reflection };

/// One axis of grid sampling, with coordinates in pixels.
struct GridAxis {
  int64_t extent;
  GridPadding padding;
  bool align_corners;

  Value to_pixels(Value coordinate) const {
    if (align_corners) return (coordinate + 1) * (static_cast<double>(extent - 1) / 2);
    return (coordinate + 1) * (static_cast<double>(extent) / 2) - 0.5;
  }
  Value padded(Value at) const {
    if (padding == GridPadding::Zeros) return at;
    const int64_t span = align_corners ? extent - 1 : extent;
    if (padding == GridPadding::Reflection && span > 0) {
      const double low = align_corners ? 0 : -0.5;
      const Value folded = abs(at - low) % (2 * span);
      at = minimum(folded, 2 * span - folded) + low;
    }
    return clamp(where(is_nan(at), 0, at), 0, extent - 1);
  }
};

struct GridTap {
  Value position;  // a whole number, as a float
  Value weight;
};

std::vector<GridTap> grid_taps(Value coordinate, const GridAxis& axis, GridMode mode) {
  Value at = axis.to_pixels(coordinate);
  if (mode != GridMode::Cubic) at = axis.padded(at);
  if (mode == GridMode::Nearest) return {{round(at), full_like(at, 1)}};
  const Value below = floor(at);
  if (mode == GridMode::Linear) return {{below, 1 - (at - below)}, {below + 1, at - below}};
  std::vector<GridTap> taps;
  int offset = -1;
  for (const Value weight : cubic_weights(at - below))
    taps.push_back({axis.padded(below + offset++), weight});
  return taps;
}

/// The weighted sum over the taps of the axes from `indices.size()` on.
Value sum_grid_taps(Context& context, Value x, const std::vector<std::vector<GridTap>>& taps,
                    const Values& indices, Value is_inside) {
  const int dim = static_cast<int>(indices.size());
  if (dim == x.rank()) return where(is_inside, context.gather(x, indices), 0);
  OptionalValue sum;
  for (const GridTap& tap : taps[dim - 2]) {
    const Value is_valid = (tap.position >= 0) & (tap.position < x.size(dim));
    Values longer = indices;
    longer.push_back(cast(where(is_valid, tap.position, 0), DType::Int64));
    const Value term = scaled(
        sum_grid_taps(context, x, taps, longer, dim == 2 ? is_valid : is_inside & is_valid), tap.weight);
    sum = sum ? *sum + term : term;
  }
  return *sum;
}

Value grid_sample(Context& context, Value x, Value grid, int64_t mode, int64_t padding, bool align_corners) {
  expect_rank("the input", x, 4, 5);
  const int axes = x.rank() - 2;
  if (grid.rank() != x.rank() || grid.size(0) != x.size(0) || grid.size(-1) != axes) {
    fail("{} is no grid for {}", to_string(grid.type()), to_string(x.type()));
  }
  if (mode < 0 || mode > 2 || padding < 0 || padding > 2)
    fail("mode {} with padding {} is unknown", mode, padding);
  x = context.wide_float(x);
  const Shape points = extents(grid, 1, axes + 1);
  std::vector<std::vector<GridTap>> taps;
  for (int axis = 0; axis < axes; ++axis) {
    // The grid lists the coordinates from the last axis backwards.
    const Value coordinate =
        reshape(slice(grid, axes + 1, axes - 1 - axis, 1), joined({x.size(0), 1}, points));
    taps.push_back(grid_taps(cast(coordinate, x.dtype()),
                             {x.size(axis + 2), static_cast<GridPadding>(padding), align_corners},
                             static_cast<GridMode>(mode)));
  }
  const Shape shape = joined(extents(x, 0, 2), points);
  return sum_grid_taps(context, x, taps, {iota(context.graph(), shape, 0), iota(context.graph(), shape, 1)},
                       {});
}

}  // namespace

void add_grid_sampling_operators(Table& table) {
  table.add("grid_sampler grid_sampler_2d grid_sampler_3d", grid_sample);
}

}  // namespace ingot::ops
