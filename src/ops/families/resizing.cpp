#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <utility>

#include "ops/cubic.h"
#include "ops/indices.h"
#include "ops/table.h"

namespace ingot::ops {
namespace {

enum class Filter : std::uint8_t { Nearest, NearestExact, Linear, Cubic, SmoothLinear, SmoothCubic };

using Scale = std::optional<double>;

/// One axis of a resize. PyTorch computes its coordinates in `dtype`, and the rounding decides which pixel is
/// read.
struct ResizeAxis {
  int64_t input;
  int64_t output;
  Scale scale;
  bool align_corners;
  DType dtype;

  double rounded(double value) const { return Scalar(value).cast(dtype).to_double(); }
  /// Input pixels for each output pixel.
  double ratio() const {
    if (align_corners)
      return output > 1 ? rounded(static_cast<double>(input - 1) / static_cast<double>(output - 1)) : 0;
    return rounded(scale.value_or(0) > 0 ? 1 / *scale
                                         : static_cast<double>(input) / static_cast<double>(output));
  }
  double source(int64_t pixel) const {
    const auto at = static_cast<double>(pixel);
    return rounded(align_corners ? ratio() * at : ratio() * (at + 0.5) - 0.5);
  }
  int64_t inside(double position) const {
    return static_cast<int64_t>(std::clamp(position, 0.0, static_cast<double>(input - 1)));
  }
};

Value resize_nearest(Context& context, Value x, int dim, const ResizeAxis& axis, bool exact) {
  const auto source = [&](int64_t pixel) {
    if (!exact && axis.output == axis.input) return pixel;
    if (!exact && axis.output == 2 * axis.input) return pixel / 2;
    return axis.inside(axis.rounded((static_cast<double>(pixel) + (exact ? 0.5 : 0)) * axis.ratio()));
  };
  const int64_t repeats = axis.output / axis.input;
  bool is_repetition = axis.output % axis.input == 0;
  for (int64_t pixel = 0; is_repetition && pixel < axis.output; ++pixel)
    is_repetition = source(pixel) == pixel / repeats;
  if (is_repetition) return repeat_each(x, dim, repeats);
  return take(context, x, dim, host_table(context.graph(), {DType::Int64, {axis.output}}, source));
}

struct PixelTap {
  int64_t position;
  double weight;
};

PixelTap interpolation_tap(const ResizeAxis& axis, int64_t pixel, int64_t tap, bool cubic) {
  const double source = cubic ? axis.source(pixel) : std::max(axis.source(pixel), 0.0);
  const double below = std::min(std::floor(source), static_cast<double>(axis.input - 1));
  const double fraction = std::min(source - below, 1.0);
  return {axis.inside(below + static_cast<double>(tap) - (cubic ? 1 : 0)),
          cubic ? cubic_weights(fraction)[tap] : std::array{1 - fraction, fraction}[tap]};
}

Value resize_interpolating(Context& context, Value x, int dim, const ResizeAxis& axis, bool cubic) {
  if (axis.input == axis.output && (!cubic || axis.ratio() == 1)) return x;
  OptionalValue sum;
  for (int tap = 0; tap < (cubic ? 4 : 2); ++tap) {
    const Value positions = host_table(context.graph(), {DType::Int64, {axis.output}}, [&](int64_t pixel) {
      return interpolation_tap(axis, pixel, tap, cubic).position;
    });
    const Value weights = host_table(context.graph(), {x.dtype(), {axis.output}}, [&](int64_t pixel) {
      return interpolation_tap(axis, pixel, tap, cubic).weight;
    });
    const Value term = take(context, x, dim, positions) * along(weights, dim, x.rank());
    sum = sum ? *sum + term : term;
  }
  return *sum;
}

double smoothing_weight(double distance, bool cubic) {
  constexpr double kSharpness = -0.5;
  distance = std::fabs(distance);
  if (!cubic) return std::max(1 - distance, 0.0);
  if (distance >= 2) return 0;
  return distance < 1 ? cubic_near(distance, kSharpness) : cubic_far(distance, kSharpness);
}

/// With antialiasing the filter widens by the ratio when the image shrinks.
double smoothing_support(const ResizeAxis& axis, bool cubic) {
  return (cubic ? 2 : 1) * std::max(axis.ratio(), 1.0);
}

int64_t smoothing_tap_count(const ResizeAxis& axis, bool cubic) {
  return axis.inside(2 * std::ceil(smoothing_support(axis, cubic))) + 1;
}

/// The weights of a pixel have yet to be divided by their sum.
PixelTap smoothing_tap(const ResizeAxis& axis, int64_t pixel, int64_t tap, bool cubic) {
  const double centre = axis.rounded(axis.ratio() * (static_cast<double>(pixel) + 0.5));
  const int64_t position = axis.inside(centre - smoothing_support(axis, cubic) + 0.5) + tap;
  if (position >= axis.input) return {axis.input - 1, 0};
  const double distance = (static_cast<double>(position) + 0.5 - centre) / std::max(axis.ratio(), 1.0);
  return {position, smoothing_weight(distance, cubic)};
}

/// Sums `count` taps for each pixel.
Value resize_by_taps(Context& context, Value x, int dim, int64_t pixels, int64_t count,
                     const std::function<PixelTap(int64_t entry)>& tap, bool normalizes) {
  const Value positions = host_table(context.graph(), {DType::Int64, {pixels, count}},
                                     [&](int64_t entry) { return tap(entry).position; });
  const Sizes table = joined({pixels, count}, Shape(x.rank() - 1 - dim, 1));
  Value weights =
      host_table(context.graph(), {x.dtype(), table}, [&](int64_t entry) { return tap(entry).weight; });
  if (normalizes) {
    const Value total = reduce(ReduceOp::Sum, weights, {1});
    weights = where(equal(total, 0), weights, weights / total);
  }
  const Value terms = where(equal(weights, 0), 0, take(context, x, dim, positions) * weights);
  return squeeze(reduce(ReduceOp::Sum, terms, {dim + 1}), {dim + 1});
}

Value resize_smoothing(Context& context, Value x, int dim, const ResizeAxis& axis, bool cubic) {
  if (axis.input == axis.output) return x;
  const int64_t count = smoothing_tap_count(axis, cubic);
  const auto tap = [&](int64_t entry) { return smoothing_tap(axis, entry / count, entry % count, cubic); };
  return resize_by_taps(context, x, dim, axis.output, count, tap, /*normalizes=*/true);
}

/// PyTorch resizes bytes in fixed point, with as many bits as let the largest weight fit 16. Float32 holds
/// those sums exactly.
Value resize_bytes(Context& context, Value x, int dim, const ResizeAxis& axis, bool cubic, bool smooths) {
  constexpr int kMostBits = 22;
  if (axis.input == axis.output) return x;
  const int64_t count = smooths ? smoothing_tap_count(axis, cubic) : cubic ? 4 : 2;
  if (count > kMaxTableSize / axis.output)
    fail_unsupported("cannot resize {} pixels to {}", axis.input, axis.output);
  std::vector<PixelTap> taps;
  double largest = 0;
  for (int64_t pixel = 0; pixel < axis.output; ++pixel) {
    double total = 0;
    for (int64_t i = 0; i < count; ++i) {
      PixelTap tap = (smooths ? smoothing_tap : interpolation_tap)(axis, pixel, i, cubic);
      total += tap.weight;
      // Taps beyond the edge join before they are rounded.
      if (i > 0 && taps.back().position == tap.position) tap.weight += std::exchange(taps.back().weight, 0);
      taps.push_back(tap);
      if (!smooths) largest = std::max(largest, tap.weight);
    }
    for (auto tap = taps.end() - count; smooths && total != 0 && tap != taps.end(); ++tap)
      largest = std::max(largest, tap->weight /= total);
  }
  int bits = 0;
  while (bits < kMostBits && std::round(std::ldexp(largest, bits + 1)) < 1 << 15) ++bits;
  for (PixelTap& tap : taps) tap.weight = std::ldexp(std::round(std::ldexp(tap.weight, bits)), -bits);
  const auto tap = [&](int64_t entry) { return taps[entry]; };
  return resize_by_taps(context, x, dim, axis.output, count, tap, /*normalizes=*/false);
}

/// Input pixels for each output pixel, as a 0-dim value that the device works out.
Value ratio_on_device(Value like, Size input, Size output, Scale scale, bool align_corners) {
  const auto number = [&](Size size) { return full_of_size(*like.graph, {like.dtype(), {}}, size); };
  if (align_corners) return output > 1 ? number(input - 1) / number(output - 1) : number(0);
  return scale.value_or(0) > 0 ? full(*like.graph, {like.dtype(), {}}, 1 / *scale)
                               : number(input) / number(output);
}

/// For extents that vary, where a table would need a plan for each. Gives nothing for the filters whose
/// pixels depend on how the host rounds.
OptionalValue resize_by_formula(Context& context, Value x, int dim, Size output, Scale scale, Filter filter,
                                bool align_corners) {
  const Size input = x.size(dim);
  if (filter == Filter::Nearest || filter == Filter::NearestExact) {
    const std::optional<Size> repeats = exact_quotient(output, input);
    // The ratio is then exact.
    const bool is_repetition =
        repeats && repeats->is_constant() && std::has_single_bit<std::uint64_t>(*repeats) &&
        (scale.value_or(0) <= 0 || *scale == static_cast<double>(*repeats)) && output.highest() <= 1 << 22;
    return is_repetition ? OptionalValue(repeat_each(x, dim, *repeats)) : std::nullopt;
  }
  if (filter != Filter::Linear || !is_float(context.result_dtype())) return std::nullopt;
  if (input == output) return x;
  const Value ratio = ratio_on_device(x, input, output, scale, align_corners);
  const Value pixels = cast(counter(context.graph(), output), x.dtype());
  const Value source = align_corners ? ratio * pixels : maximum(ratio * (pixels + 0.5) - 0.5, 0);
  const Value below = minimum(cast(source, DType::Int64), input - 1);
  const Value fraction = along(minimum(source - cast(below, x.dtype()), 1), dim, x.rank());
  return take(context, x, dim, below) * (1 - fraction) +
         take(context, x, dim, minimum(below + 1, input - 1)) * fraction;
}

Value resize(Context& context, Value x, Filter filter, const Sizes& size, bool align_corners,
             const std::vector<Scale>& scales) {
  expect_rank("the input", x, static_cast<int>(size.size()) + 2, static_cast<int>(size.size()) + 2);
  expect_rank("the input", x, 3, 5);
  // Before the tables are computed, which for a damaged size takes seconds.
  const Shape bound = context.declared().shape;
  if (bound.size() == x.rank() &&
      !std::equal(size.begin(), size.end(), bound.begin() + 2, std::less_equal{})) {
    fail("the output size {} is not within the declared {}", to_string(size), to_string(bound));
  }
  const bool is_nearest = filter == Filter::Nearest || filter == Filter::NearestExact;
  const bool rounds = !is_nearest && !is_float(context.result_dtype());
  const bool has_bytes = !is_nearest && x.dtype() == DType::UInt8;
  const bool cubic = filter == Filter::Cubic || filter == Filter::SmoothCubic;
  const bool smooths = filter == Filter::SmoothLinear || filter == Filter::SmoothCubic;
  if (!is_nearest) x = context.wide_float(x);
  for (int dim = x.rank() - 1; dim >= 2; --dim) {
    const Size input = bounded("the input size", x.size(dim), 1);
    const Size output = bounded("the output size", size[dim - 2], 1);
    if (const OptionalValue resized =
            Size::are_constant(input, output) || has_bytes
                ? std::nullopt
                : resize_by_formula(context, x, dim, output, scales[dim - 2], filter, align_corners)) {
      x = *resized;
      continue;
    }
    const ResizeAxis axis{input, output, scales[dim - 2], align_corners,
                          is_nearest  ? DType::Float32
                          : has_bytes ? DType::Float64
                                      : x.dtype()};
    if (axis.output > kMaxTableSize || !std::isfinite(axis.ratio())) {
      fail_unsupported("cannot resize {} pixels to {}", axis.input, axis.output);
    }
    if (is_nearest) {
      x = resize_nearest(context, x, dim, axis, filter == Filter::NearestExact);
    } else if (has_bytes) {
      x = resize_bytes(context, x, dim, axis, cubic, smooths);
    } else {
      x = (smooths ? resize_smoothing : resize_interpolating)(context, x, dim, axis, cubic);
    }
    if (rounds)
      x = clamp(floor(x + 0.5), lowest_value(context.result_dtype()), highest_value(context.result_dtype()));
  }
  return x;
}

template <Filter filter>
Value resize_to_size(Context& context, Value x, const Sizes& size, bool align_corners, Scale first,
                     Scale second, Scale third) {
  return resize(context, x, filter, size, align_corners, {first, second, third});
}

template <Filter filter>
Value resize_nearest_to_size(Context& context, Value x, const Sizes& size, Scale first, Scale second,
                             Scale third) {
  return resize(context, x, filter, size, false, {first, second, third});
}

template <Filter filter>
Value resize_to_size_or_scale(Context& context, Value x, const std::optional<Sizes>& size, bool align_corners,
                              const std::optional<std::vector<double>>& factors) {
  if (size && !size->empty())
    return resize(context, x, filter, *size, align_corners, std::vector<Scale>(size->size()));
  if (!factors || factors->size() + 2 != x.rank())
    fail("it needs an output size, or one scale factor for each axis");
  Sizes scaled_size;
  for (int dim = 2; dim < x.rank(); ++dim) {
    // A multiple of 1/256 scales without rounding, and so without pinning an extent that varies.
    const double steps = (*factors)[dim - 2] * 256;
    const bool is_exact = steps >= 1 && steps <= 1 << 14 && steps == std::floor(steps) &&
                          x.size(dim).highest() < int64_t{1} << 31;
    scaled_size.push_back(
        is_exact ? x.size(dim) * static_cast<int64_t>(steps) / 256
                 : Size(Scalar(static_cast<double>(x.size(dim)) * (*factors)[dim - 2]).to_int()));
  }
  return resize(context, x, filter, scaled_size, align_corners, {factors->begin(), factors->end()});
}

template <Filter filter>
Value resize_nearest_to_size_or_scale(Context& context, Value x, const std::optional<Sizes>& size,
                                      const std::optional<std::vector<double>>& factors) {
  return resize_to_size_or_scale<filter>(context, x, size, false, factors);
}

/// Each operator takes a size and optional scales, or as `vec` either a size or scale factors.
template <auto to_size, auto to_size_or_scale>
void add_resizes(Table& table, std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) {
    table.add(name, to_size);
    table.add(fmt::format("{0}.vec {0}.vec_out", name), to_size_or_scale);
  }
}

template <Filter filter>
void add_resizes_with(Table& table, std::initializer_list<std::string_view> names) {
  if constexpr (filter == Filter::Nearest || filter == Filter::NearestExact) {
    add_resizes<resize_nearest_to_size<filter>, resize_nearest_to_size_or_scale<filter>>(table, names);
  } else {
    add_resizes<resize_to_size<filter>, resize_to_size_or_scale<filter>>(table, names);
  }
}

}  // namespace

void add_resizing_operators(Table& table) {
  add_resizes_with<Filter::Nearest>(table,
                                    {"upsample_nearest1d", "upsample_nearest2d", "upsample_nearest3d"});
  add_resizes_with<Filter::NearestExact>(
      table, {"_upsample_nearest_exact1d", "_upsample_nearest_exact2d", "_upsample_nearest_exact3d"});
  add_resizes_with<Filter::Linear>(table,
                                   {"upsample_linear1d", "upsample_bilinear2d", "upsample_trilinear3d"});
  add_resizes_with<Filter::Cubic>(table, {"upsample_bicubic2d"});
  add_resizes_with<Filter::SmoothLinear>(table, {"_upsample_bilinear2d_aa"});
  add_resizes_with<Filter::SmoothCubic>(table, {"_upsample_bicubic2d_aa"});
}

}  // namespace ingot::ops
