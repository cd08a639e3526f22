#include "formats/xnnpack/node.h"

#include <array>
#include <limits>

namespace ingot::formats::xnnpack {
namespace {

// clang-format off
namespace entry_slot { enum : std::uint8_t { Kind, Fields, Bounds = 3 }; }
// clang-format on

constexpr std::uint32_t kTransposed = 0x01;
constexpr std::uint32_t kAlignCorners = 0x08;
constexpr std::uint32_t kKeepDims = 0x40;

void convert(const Node& node) { node.give(node.operand(0)); }

void unary(const Node& node) { node.give(node.builder.apply(node.aten, node.operand(0))); }

void binary(const Node& node) {
  const ops::VariableId left = node.operand(0);
  node.give(node.builder.apply(node.aten, left, {{node.operand(1)}}));
}

void sum_or_difference(const Node& node) {
  const ops::VariableId left = node.operand(0);
  node.give(node.builder.apply(node.aten, left, {{node.operand(1)}, {/*alpha=*/int64_t{1}}}));
}

void square(const Node& node) {
  node.give(node.builder.apply(node.aten, node.operand(0), {{node.operand(0)}}));
}

void softmax(const Node& node) {
  node.give(node.builder.apply(node.aten, node.operand(0), {{int64_t{-1}}, {/*half_to_float=*/false}}));
}

template <bool approximate>
void gelu(const Node& node) {
  node.give(node.builder.apply(node.aten, node.operand(0), {{std::string(approximate ? "tanh" : "none")}}));
}

void leaky_relu(const Node& node) {
  node.give(node.builder.apply(node.aten, node.operand(1), {{node.real(0)}}));
}

void elu(const Node& node) {
  node.give(node.builder.apply(node.aten, node.operand(1),
                               {{node.real(0)}, {/*scale=*/1.0}, {/*input_scale=*/1.0}}));
}

template <int count>
void concatenate_so_many(const Node& node) {
  concatenate(node, count);
}

struct NodeKind {
  std::string_view name;
  void (*translate)(const Node&);
  std::string_view aten;
  /// The slots of its results begin here, and that of its flags follows them.
  int result_slot;
  std::uint32_t known_flags = 0;
  int result_count = 1;
};

/// By their number in the file, less one.
constexpr auto kNodeKinds = std::to_array<NodeKind>({
    {"Add", sum_or_difference, "aten::add.Tensor", 2},
    {"FullyConnected", fully_connected, "aten::linear", 3, kTransposed},
    {"Softmax", softmax, "aten::_softmax", 1},
    {"Sigmoid", unary, "aten::sigmoid", 1},
    {"StaticTranspose", transpose, "", 3},
    {"Clamp", convert, "", 1},
    {"Conv2d", convolution, "aten::convolution", 18},
    {"Div", binary, "aten::div.Tensor", 2},
    {"StaticResizeBilinear2D", resize_bilinear, "aten::upsample_bilinear2d.vec", 3, kAlignCorners},
    {"StaticConstantPad", pad, "aten::constant_pad_nd", 4},
    {"AvgPooling2d", average_pool, "aten::avg_pool2d", 11, kKeepDims},
    {"Minimum", binary, "aten::minimum", 2},
    {"DepthwiseConv2d", depthwise_convolution, "aten::convolution", 18},
    {"MaxPooling2d", max_pool, "aten::max_pool2d", 11, kKeepDims},
    {"Multiply", binary, "aten::mul.Tensor", 2},
    {"Subtract", sum_or_difference, "aten::sub.Tensor", 2},
    {"Floor", unary, "aten::floor", 1},
    {"Convert", convert, "", 1},
    {"GlobalAvgPooling2d", global_average_pool, "aten::mean.dim", 1, kKeepDims},
    {"StaticReshape", reshape, "", 3},
    {"ArgMaxPooling2d", argmax_pool, "aten::max.dim", 7, kKeepDims, 2},
    {"SquareRoot", unary, "aten::sqrt", 1},
    {"Ceiling", unary, "aten::ceil", 1},
    {"Hardswish", unary, "aten::hardswish", 1},
    {"LeakyReLU", leaky_relu, "aten::leaky_relu", 2},
    {"Maximum", binary, "aten::maximum", 2},
    {"Negate", unary, "aten::neg", 1},
    {"Square", square, "aten::mul.Tensor", 1},
    {"ELU", elu, "aten::elu", 2},
    {"Abs", unary, "aten::abs", 1},
    {"PReLU", binary, "aten::_prelu_kernel", 2},
    {"Concatenate2", concatenate_so_many<2>, "aten::cat", 5},
    {"Concatenate3", concatenate_so_many<3>, "aten::cat", 5},
    {"Concatenate4", concatenate_so_many<4>, "aten::cat", 5},
    {"StaticSlice", slice, "", 4},
    {"ScaledDotProductAttention", attention, "aten::scaled_dot_product_attention", 5},
    {"BatchMatrixMultiply", batched_product, "aten::matmul", 2, kTransposed},
    {"Concatenate5", concatenate_so_many<5>, "aten::cat", 5},
    {"ConvTranspose2d", transposed_convolution, "aten::convolution", 18},
    {"ReciprocalSquareRoot", unary, "aten::rsqrt", 1},
    {"Log", unary, "aten::log", 1},
    {"Gelu", gelu<false>, "aten::gelu", 1},
    {"Tanh", unary, "aten::tanh", 1},
    {"Exp", unary, "aten::exp", 1},
    {"Sin", unary, "aten::sin", 1},
    {"Copy", copy, "", 1},
    {"Cos", unary, "aten::cos", 1},
    {"ApproxGelu", gelu<true>, "aten::gelu", 1},
});

}  // namespace

void Node::give(ops::VariableId computed) const {
  constexpr float kUnbounded = std::numeric_limits<float>::infinity();
  const float lowest = bounds ? bounds->get<float>(0) : -kUnbounded;
  const float highest = bounds ? bounds->get<float>(1) : kUnbounded;
  if (lowest == 0 && highest == kUnbounded) {
    computed = builder.apply("aten::relu", computed);
  } else if (lowest != -kUnbounded || highest != kUnbounded) {
    computed = builder.apply("aten::clamp", computed, {{double{lowest}}, {double{highest}}});
  }
  values.set_real(result, computed);
}

void translate_node(Builder& builder, Values& values, const FlatTable& entry) {
  const std::size_t number = entry.get<std::uint8_t>(entry_slot::Kind);
  if (number == 0 || number > kNodeKinds.size())
    fail_unsupported("it is of kind {}: the file is newer than this Ingot, or damaged", number);
  const NodeKind& kind = kNodeKinds[number - 1];
  Node node{
      .builder = builder, .values = values, .fields = entry.table(entry_slot::Fields), .aten = kind.aten};
  if (entry.has(entry_slot::Bounds)) node.bounds = entry.table(entry_slot::Bounds);
  node.result = node.integer(kind.result_slot);
  node.flags = node.integer(kind.result_slot + kind.result_count);
  in_context(std::string(kind.name), [&] {
    if ((node.flags & ~kind.known_flags) != 0)
      fail_unsupported("it has the flags {:#x}, which Ingot does not know", node.flags);
    kind.translate(node);
  });
}

}  // namespace ingot::formats::xnnpack
