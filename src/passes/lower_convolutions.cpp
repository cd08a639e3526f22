#include <numeric>

#include "ir/traits.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

namespace ingot::passes {
namespace {

using ir::Value;

/// Kernels move this many elements at a time.
constexpr int64_t kVectorLength = 8;

Value channels_last(Value x) { return ir::permute(x, channels_last_order(x.rank())); }

Value pad_last_dim(Value x, int64_t extent) {
  Sizes after(x.rank());
  after.back() = extent - x.size(-1);
  return ir::pad(x, Sizes(x.rank()), after, 0);
}

/// Pads the spatial dims, which start at `first`, and appends one dim per tap direction.
Value spatial_windows(Value x, int first, const Shape& taps, const ir::op::Conv& geometry) {
  Sizes padding(x.rank());
  std::copy(geometry.padding.begin(), geometry.padding.end(), padding.begin() + first);
  x = ir::pad(x, padding, padding, 0);
  for (int axis = 0; axis < taps.size(); ++axis) {
    x = ir::window(x, first + axis, taps[axis], geometry.stride[axis], geometry.dilation[axis]);
  }
  return x;
}

/// The convolution of one site, as [batch, spatial.., out channels] in any shape of that order.
class ConvolutionLowering {
 public:
  ConvolutionLowering(const Site& site, const ir::op::Conv& geometry, bool fills_colours)
      : geometry_(geometry),
        fills_colours_(fills_colours),
        x_(site.operands[0]),
        weight_(site.operands[1]),
        result_(site.node.type),
        rank_(result_.rank()),
        outputs_(result_.shape[1]),
        places_(result_.element_count() / outputs_) {
    const Sizes weight_shape = weight_.shape();
    taps_.assign(weight_shape.begin() + 2, weight_shape.end());
  }

  Value lower() const {
    if (weight_.size(1) == 1 && geometry_.groups > 1) return depthwise();
    return cuts_aligned_patches() ? patches() : grouped_product();
  }

 private:
  /// [batch, spatial.., taps.., channels]
  Value windows_of(Value channels_last_x) const {
    const Value windows = spatial_windows(channels_last_x, 1, taps_, geometry_);
    std::vector<int> order(windows.rank());
    std::iota(order.begin(), order.end(), 0);
    order.erase(order.begin() + rank_ - 1);
    order.push_back(rank_ - 1);
    return ir::permute(windows, order);
  }

  Value depthwise() const {
    const int64_t taps = element_count(taps_);
    const int64_t channels = geometry_.groups;
    const DType wide = is_half(result_.dtype) ? DType::Float32 : result_.dtype;
    const Value windows = ir::reshape(windows_of(channels_last(x_)), {places_, taps, channels, 1});
    const Value weights = ir::reshape(ir::transpose(ir::reshape(weight_, {outputs_, taps}), 0, 1),
                                      {1, taps, channels, outputs_ / channels});
    const Value products = ir::cast(windows, wide) * ir::cast(weights, wide);
    return ir::cast(ir::reduce(ir::ReduceOp::Sum, products, {1}), result_.dtype);
  }

  /// Rows of such patches are whole vectors as the image lies, so it needs no channels-last copy.
  bool cuts_aligned_patches() const {
    const auto aligned = [](Size count) { return is_multiple(count, kVectorLength); };
    return geometry_.groups == 1 && x_.size(1) < kVectorLength && geometry_.dilation.back() == 1 &&
           aligned(taps_.back()) && aligned(geometry_.stride.back()) && aligned(x_.size(-1)) &&
           geometry_.padding == Shape(taps_.size());
  }

  Value patches() const {
    const Value windows = spatial_windows(x_, 2, taps_, geometry_);
    std::vector<int> order = channels_last_order(rank_);
    for (int dim = rank_; dim < windows.rank(); ++dim) order.push_back(dim);
    const int64_t depth = weight_.element_count() / outputs_;
    return ir::matmul_transposed(ir::reshape(ir::permute(windows, order), {places_, depth}),
                                 ir::reshape(weight_, {outputs_, depth}), result_.dtype);
  }

  Value grouped_product() const {
    const int64_t groups = geometry_.groups;
    Value x = channels_last(x_);
    Value weight = channels_last(weight_);
    if (fills_colours_ && groups == 1 && x.size(-1) == 3) {
      // An image's colours, filled up to a vector.
      x = pad_last_dim(x, 4);
      weight = pad_last_dim(weight, 4);
    }
    const int64_t taps = element_count(taps_);
    const int64_t channels = weight.size(-1);
    const Value by_group =
        ir::permute(ir::reshape(windows_of(x), {places_, taps, groups, channels}), {2, 0, 1, 3});
    const int64_t columns = outputs_ / groups;
    // A large image with a few colours is quicker in tiles, even if most of each is idle.
    constexpr int64_t kLeastTermsForTiles = 1 << 24;
    const bool is_filled_up =
        columns <= ir::kMostUntiledRows && places_.typical() * taps * channels >= kLeastTermsForTiles;
    weight = ir::pad(ir::reshape(weight, {groups, columns, taps * channels}), {0, 0, 0},
                     {0, is_filled_up ? kVectorLength - columns : 0, 0}, 0);
    const Value product =
        ir::slice(ir::matmul_transposed(ir::reshape(by_group, {groups, places_, taps * channels}), weight,
                                        result_.dtype),
                  2, 0, columns);
    return groups == 1 ? product : ir::transpose(product, 0, 1);
  }

  const ir::op::Conv& geometry_;
  bool fills_colours_;
  Value x_;
  Value weight_;
  const ValueType& result_;
  int rank_;
  int64_t outputs_;
  Size places_;
  Shape taps_;
};

}  // namespace

ir::Graph lower_convolutions(const ir::Graph& graph, const Capabilities& device) {
  return rewrite(graph, [&](const Site& site) -> std::optional<Value> {
    const auto* geometry = site.node.as<ir::op::Conv>();
    if (geometry == nullptr) return std::nullopt;
    const std::vector<int> order = channels_last_order(site.node.type.rank());
    Sizes shape;
    for (const int dim : order) shape.push_back(site.node.type.shape[dim]);
    return ir::permute(ir::reshape(ConvolutionLowering(site, *geometry, device.is_gpu).lower(), shape),
                       inverse_of(order));
  });
}

}  // namespace ingot::passes
