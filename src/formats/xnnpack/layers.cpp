#include <limits>

#include "formats/xnnpack/node.h"

// XNNPACK's images have their channels last. The permutations between one layer and the next cancel.
namespace ingot::formats::xnnpack {
namespace {

// clang-format off
namespace conv_slot {
enum : std::uint8_t { Kernel = 4, Stride = 6, Dilation = 8, GroupInputs = 10, GroupOutputs, Groups, Adjustment, Input = 15, Filter, Bias };
}
namespace pool_slot { enum : std::uint8_t { Window = 4, Stride = 6, Dilation = 8, Input = 10 }; }
namespace argmax_slot { enum : std::uint8_t { Height = 4, Width, Input, Positions = 8 }; }
// clang-format on

/// The first four slots of every node with a window.
struct Margins {
  explicit Margins(const Node& node)
      : top(node.integer(0)), right(node.integer(1)), bottom(node.integer(2)), left(node.integer(3)) {}

  bool are_even() const { return top == bottom && left == right; }
  ops::Argument per_axis() const { return list_argument({top, left}); }
  ops::Argument per_side() const { return list_argument({left, right, top, bottom}); }

  int64_t top, right, bottom, left;
};

ops::VariableId planes(const Node& node, int slot) {
  return node.builder.permuted(node.operand(slot), {0, 3, 1, 2});
}

void give_planes(const Node& node, ops::VariableId result) {
  node.give(node.builder.permuted(result, {0, 2, 3, 1}));
}

void convolve(const Node& node, ops::VariableId filter, int64_t groups, bool transposed) {
  const Margins margins(node);
  ops::VariableId x = planes(node, conv_slot::Input);
  const auto with_margins = [&](ops::VariableId image, const Shape& amounts) {
    return node.builder.apply("aten::constant_pad_nd", image, {list_argument(amounts), {0.0}});
  };
  if (!margins.are_even() && !transposed)
    x = with_margins(x, {margins.left, margins.right, margins.top, margins.bottom});
  const ops::Argument none = list_argument({0, 0});
  x = node.builder.apply(node.aten, x,
                         {{filter},
                          node.optional_operand(conv_slot::Bias),
                          node.pair(conv_slot::Stride),
                          margins.are_even() ? margins.per_axis() : none,
                          node.pair(conv_slot::Dilation),
                          {transposed},
                          transposed ? node.pair(conv_slot::Adjustment) : none,
                          {groups}});
  if (!margins.are_even() && transposed)
    x = with_margins(x, {-margins.left, -margins.right, -margins.top, -margins.bottom});
  give_planes(node, x);
}

/// The right operand of a product. The node's one flag says that it is stored the other way round.
ops::VariableId right_matrix(const Node& node) {
  const ops::VariableId matrix = node.operand(1);
  if (node.flags == 0) return matrix;
  return node.builder.apply("aten::transpose_copy.int", matrix, {{int64_t{-2}}, {int64_t{-1}}});
}

}  // namespace

void fully_connected(const Node& node) {
  const ops::VariableId x = node.operand(0);
  node.give(node.builder.apply(node.aten, x, {{right_matrix(node)}, node.optional_operand(2)}));
}

void batched_product(const Node& node) {
  const ops::VariableId x = node.operand(0);
  node.give(node.builder.apply(node.aten, x, {{right_matrix(node)}}));
}

void attention(const Node& node) {
  const ops::VariableId query = node.operand(0);
  const ops::VariableId scaled = node.builder.apply("aten::mul.Tensor", query, {{node.operand(3)}});
  node.give(node.builder.apply(node.aten, scaled,
                               {{node.operand(1)},
                                {node.operand(2)},
                                node.optional_operand(4),
                                {/*dropout=*/0.0},
                                {/*is_causal=*/false},
                                {/*scale=*/1.0},
                                {/*enable_gqa=*/false}}));
}

void convolution(const Node& node) {
  convolve(node, planes(node, conv_slot::Filter), node.integer(conv_slot::Groups), /*transposed=*/false);
}

void depthwise_convolution(const Node& node) {
  const ops::VariableId filter = node.builder.permuted(node.operand(conv_slot::Filter), {3, 0, 1, 2});
  convolve(node, filter, node.integer(conv_slot::Groups), /*transposed=*/false);
}

void transposed_convolution(const Node& node) {
  const int64_t groups = node.integer(conv_slot::Groups);
  const int64_t outputs = node.integer(conv_slot::GroupOutputs);
  const int64_t height = node.integer(conv_slot::Kernel);
  const int64_t width = node.integer(conv_slot::Kernel + 1);
  const ops::VariableId grouped =
      node.builder.reshaped(node.operand(conv_slot::Filter),
                            {groups, outputs, height, width, node.integer(conv_slot::GroupInputs)});
  const ops::VariableId filter =
      node.builder.reshaped(node.builder.permuted(grouped, {0, 4, 1, 2, 3}), {-1, outputs, height, width});
  convolve(node, filter, groups, /*transposed=*/true);
}

void max_pool(const Node& node) {
  const Margins margins(node);
  ops::VariableId x = planes(node, pool_slot::Input);
  const bool suits_aten = margins.are_even() && 2 * margins.top <= node.integer(pool_slot::Window) &&
                          2 * margins.left <= node.integer(pool_slot::Window + 1);
  if (!suits_aten)
    x = node.builder.apply("aten::constant_pad_nd", x,
                           {margins.per_side(), {-std::numeric_limits<double>::infinity()}});
  give_planes(node, node.builder.apply(node.aten, x,
                                       {node.pair(pool_slot::Window),
                                        node.pair(pool_slot::Stride),
                                        suits_aten ? margins.per_axis() : list_argument({0, 0}),
                                        node.pair(pool_slot::Dilation),
                                        {/*ceil_mode=*/false}}));
}

void average_pool(const Node& node) {
  const Margins margins(node);
  if (!margins.are_even())
    fail_unsupported("it pads one side more than the other, which ExecuTorch never writes");
  give_planes(node, node.builder.apply(node.aten, planes(node, pool_slot::Input),
                                       {node.pair(pool_slot::Window),
                                        node.pair(pool_slot::Stride),
                                        margins.per_axis(),
                                        {/*ceil_mode=*/false},
                                        {/*count_include_pad=*/false},
                                        {/*divisor*/}}));
}

void global_average_pool(const Node& node) {
  give_planes(node, node.builder.apply(node.aten, planes(node, 0),
                                       {list_argument({2, 3}), {/*keepdim=*/true}, {/*dtype*/}}));
}

void argmax_pool(const Node& node) {
  const ops::VariableId x = node.operand(argmax_slot::Input);
  const TensorType type = node.builder.type(x);
  const Margins margins(node);
  const int64_t height = node.integer(argmax_slot::Height);
  const int64_t width = node.integer(argmax_slot::Width);
  const bool is_column = type.rank() == 4 && height == type.shape[1] && width == 1;
  const bool is_row = type.rank() == 4 && height == 1 && width == type.shape[2];
  if ((!is_column && !is_row) || margins.top + margins.right + margins.bottom + margins.left != 0)
    fail_unsupported("its window is neither a whole row nor a whole column, which ExecuTorch never writes");
  const std::vector<ops::VariableId> results = node.builder.call(
      node.aten, {{x}, {int64_t{is_column ? 1 : 2}}, {/*keepdim=*/true}}, {type.dtype, DType::Int64});
  node.give(results[0]);
  // They are declared as floats, and the program takes them as int64.
  node.values.set_stored(node.integer(argmax_slot::Positions), results[1]);
}

void resize_bilinear(const Node& node) {
  give_planes(node, node.builder.apply(node.aten, planes(node, 2),
                                       {node.pair(0), {/*align_corners=*/node.flags != 0}, {/*scales*/}}));
}

}  // namespace ingot::formats::xnnpack
