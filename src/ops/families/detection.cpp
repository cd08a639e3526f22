#include "ops/indices.h"
#include "ops/table.h"

namespace ingot::ops {
namespace {

void expect_columns(const char* what, Value x, int64_t columns) {
  if (x.rank() != 2 || x.size(1) != columns || !is_float(x.dtype()))
    fail("{} must be rows of {} floats, not {}", what, columns, to_string(x.type()));
}

/// One round of non-maximum suppression, for boxes that are sorted by score: those that no kept box before
/// them overlaps, and whether that is a change. From all boxes kept, the rounds end at what a greedy pass
/// gives.
Values suppress_overlaps(Value boxes, Value kept, double threshold, OptionalValue classes) {
  expect_columns("the boxes", boxes, 4);
  expect_rank("the flags", kept, 1, 1);
  const auto edge = [&](int column) { return slice(widened(boxes), 1, column, 1); };
  const auto other = [](Value column) { return transpose(column, 0, 1); };
  const auto shared_length = [&](int axis) {
    return maximum(minimum(edge(axis + 2), other(edge(axis + 2))) - maximum(edge(axis), other(edge(axis))),
                   0);
  };
  const Value area = (edge(2) - edge(0)) * (edge(3) - edge(1));
  const Value shared = shared_length(0) * shared_length(1);
  const Value rank = counter(*boxes.graph, boxes.size(0), 0, 2);
  Value suppresses = (shared / (area + other(area) - shared) > threshold) & (other(rank) < rank) &
                     unsqueeze(as_bool(kept), 0);
  if (classes) suppresses = suppresses & equal(unsqueeze(*classes, 1), unsqueeze(*classes, 0));
  const Value still_kept = ~squeeze(reduce(ReduceOp::Max, suppresses, {1}), {1});
  return {still_kept, reduce(ReduceOp::Max, differs(still_kept, as_bool(kept)), {0})};
}

/// The pixels that each bin of each region reads along one axis, and their weights: [regions, bins, taps].
struct RegionTaps {
  RegionTaps(Context& context, Value start, Value length, Size bins, Size extent, int64_t sampling_ratio) {
    ir::Graph& graph = context.graph();
    const Value bin_length = reshape(length, {length.size(0), 1, 1}) / bins;
    const Value samples =
        sampling_ratio > 0 ? full_like(bin_length, sampling_ratio) : unary(ElementOp::Ceil, bin_length);
    const Size most =
        sampling_ratio > 0
            ? Size(sampling_ratio)
            : context.known_size(cast(maximum(reduce(ReduceOp::Max, samples, {0}), 1), DType::Int64));
    // Each sample has two taps.
    const Value tap = counter(graph, bounded("the number of samples", most, 1) * 2, 2, 3);
    const Value sample = cast(tap / 2, start.dtype());
    const Value position = reshape(start, bin_length.shape()) +
                           cast(counter(graph, bins, 1, 3), start.dtype()) * bin_length +
                           (sample + 0.5) * bin_length / maximum(samples, 1);
    const Value counts = (sample < samples) & (position >= -1) & (position <= extent);
    const Value inside = where(counts, clamp(position, 0, extent - 1), 0);
    const Value fraction = inside - floor(inside);
    pixels = minimum(cast(inside, DType::Int64) + tap % 2, extent - 1);
    weights = where(counts, where(equal(tap % 2, 0), 1 - fraction, fraction) / maximum(samples, 1), 0);
  }

  Value pixels;
  Value weights;
};

Value align_regions(Context& context, Value images, Value regions, double scale, Size height, Size width,
                    int64_t sampling_ratio, bool aligned) {
  expect_rank("the images", images, 4, 4);
  expect_columns("the regions", regions, 5);
  const Size count = regions.size(0);
  const auto column = [&](int index) { return slice(cast(regions, widened(images.dtype())), 1, index, 1); };
  const auto taps_along = [&](int axis, Size bins) {
    const Value start = column(1 + axis) * scale - (aligned ? 0.5 : 0);
    const Value length = column(3 + axis) * scale - (aligned ? 0.5 : 0) - start;
    return RegionTaps(context, start, aligned ? length : maximum(length, 1),
                      bounded("the output size", bins, 1), images.size(3 - axis), sampling_ratio);
  };
  const RegionTaps across = taps_along(0, width);
  const RegionTaps down = taps_along(1, height);
  // The terms are [regions, channels, height, width, taps down, taps across].
  const auto for_rows = [&](Value x) { return reshape(x, {count, 1, height, 1, x.size(2), 1}); };
  const auto for_columns = [&](Value x) { return reshape(x, {count, 1, 1, width, 1, x.size(2)}); };
  const Value image = reshape(cast(column(0), DType::Int64), {count, 1, 1, 1, 1, 1});
  const Value read = context.gather(images, {image, counter(context.graph(), images.size(1), 1, 6),
                                             for_rows(down.pixels), for_columns(across.pixels)});
  return squeeze(
      reduce(ReduceOp::Sum, widened(read) * for_rows(down.weights) * for_columns(across.weights), {4, 5}),
      {4, 5});
}

}  // namespace

void add_detection_operators(Table& table) {
  table.add("ingot::suppress_overlaps", suppress_overlaps);
  table.add("torchvision::roi_align", align_regions);
}

}  // namespace ingot::ops
