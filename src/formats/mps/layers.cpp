// Nodes that sum over a dim or a window: products, convolutions, pools and norms.
#include "formats/mps/node.h"

namespace ingot::formats::mps {
namespace {

// clang-format off
namespace conv_slot { enum : std::uint8_t { Input, Weight, Bias, Output, StrideX, StrideY, DilationX, DilationY, Groups, Left, Right, Top }; }
namespace pool_slot { enum : std::uint8_t { Input, Height, Width, StrideY, StrideX, Left, Right, Top, Bottom, DilationY, DilationX, CeilMode, CountPadding, Divisor, Output, Indices }; }
// clang-format on

ops::Argument pair_of(const Node& node, int y, int x) {
  return list_argument({node.integer(y), node.integer(x)});
}

void emit_convolution(const Node& node, bool marked_depthwise) {
  using namespace conv_slot;
  const int rank = node.type(Input).rank();
  if (rank == 5) refuse_export("a 3-D convolution has lost its last stride, padding and dilation");
  const Shape& weight = node.type(Weight).shape;
  // The two kinds swap tags between layouts, so this helps to tell those apart.
  const bool is_depthwise = node.integer(Groups) > 1 && weight.size() >= 4 && weight[1] == 1;
  if (marked_depthwise && !is_depthwise) fail("it is not depthwise: the file is damaged");

  const auto per_dim = [&](int y, int x) {
    return rank == 3 ? list_argument({node.integer(x)}) : pair_of(node, y, x);
  };
  const DType dtype = node.type(Output).dtype;
  node.emit({node.operand(Input, dtype),
             node.operand(Weight, dtype),
             node.optional_operand(Bias, dtype),
             per_dim(StrideY, StrideX),
             per_dim(Top, Left),
             per_dim(DilationY, DilationX),
             {/*transposed=*/false},
             list_argument(Shape(rank == 3 ? 1 : 2)),
             {node.integer(Groups)}},
            Output, "a transposed convolution is written as an ordinary one");
}

/// The bottom and right paddings are scaled under ceil_mode, so the top and left stand for both sides.
std::vector<ops::Argument> pool_arguments(const Node& node) {
  using namespace pool_slot;
  return {node.operand(Input, node.type(Output).dtype), pair_of(node, Height, Width),
          pair_of(node, StrideY, StrideX), pair_of(node, Top, Left)};
}

/// A norm's table lists its second result, then its first, then its third.
void emit_norm(const Node& node, std::vector<ops::Argument> arguments, int first_result) {
  const auto result = [&](int slot) { return node.translator.define(node.integer(slot)); };
  node.translator.emit(node.aten, std::move(arguments),
                       {result(first_result), result(first_result - 1), result(first_result + 1)});
}

}  // namespace

void softmax(const Node& node) {
  enum : std::uint8_t { Input, Output, Dim };
  node.emit({node.operand(Input, node.type(Output).dtype), {node.integer(Dim)}, {/*half_to_float=*/false}},
            Output);
}

void mean(const Node& node) {
  enum : std::uint8_t { Input, Output, DimCount, Dims, KeepDims };
  node.emit({node.operand(Input, node.type(Output).dtype), node.list(Dims), {node.flag(KeepDims)}, {}},
            Output);
}

void matmul(const Node& node) {
  enum : std::uint8_t { Left, Right, Output };
  const TensorType& type = node.type(Output);
  Node product = node;
  if (type.rank() == 3) product.aten = "aten::bmm";
  product.emit({node.operand(Left, type.dtype), node.operand(Right, type.dtype)}, Output);
}

void addmm(const Node& node) {
  enum : std::uint8_t { Bias, Left, Right, Output, Beta, Alpha };
  const DType dtype = node.type(Output).dtype;
  node.emit({node.operand(Bias, dtype), node.operand(Left, dtype), node.operand(Right, dtype),
             number_for(node.real(Beta), dtype), number_for(node.real(Alpha), dtype)},
            Output);
}

void convolution(const Node& node) { emit_convolution(node, false); }

void depthwise_convolution(const Node& node) { emit_convolution(node, true); }

void max_pool(const Node& node) {
  using namespace pool_slot;
  std::vector<ops::Argument> arguments = pool_arguments(node);
  arguments.push_back(pair_of(node, DilationY, DilationX));
  arguments.push_back({node.flag(CeilMode)});
  Translator& translator = node.translator;
  translator.emit(node.aten, std::move(arguments),
                  {translator.define(node.integer(Output)), translator.define(node.integer(Indices))});
}

void average_pool(const Node& node) {
  using namespace pool_slot;
  if (node.integer(Indices) != -1) fail("it has a second result: the file is damaged");
  std::vector<ops::Argument> arguments = pool_arguments(node);
  arguments.push_back({node.flag(CeilMode)});
  arguments.push_back({node.flag(CountPadding)});
  arguments.push_back(node.integer(Divisor) == 0 ? ops::Argument{} : ops::Argument{node.integer(Divisor)});
  node.emit(std::move(arguments), Output);
}

void batch_norm(const Node& node) {
  enum : std::uint8_t { Input, Mean, Variance, Weight, Bias, Momentum, Epsilon, Output = 8 };
  const DType dtype = node.type(Output).dtype;
  const DType parameters = node.type(Mean).dtype == DType::Float32 ? DType::Float32 : dtype;
  emit_norm(node,
            {node.operand(Input, dtype),
             node.optional_operand(Weight, parameters),
             node.optional_operand(Bias, parameters),
             node.operand(Mean, parameters),
             node.operand(Variance, parameters),
             {node.real(Momentum)},
             {node.real(Epsilon)}},
            Output);
}

void layer_norm(const Node& node) {
  enum : std::uint8_t { Input, NormalizedShape, Weight, Bias, Epsilon, Output = 6 };
  const DType dtype = node.type(Output).dtype;
  emit_norm(node,
            {node.operand(Input, dtype),
             node.list(NormalizedShape),
             node.optional_operand(Weight, dtype),
             node.optional_operand(Bias, dtype),
             {node.real(Epsilon)}},
            Output);
}

void dequantize(const Node& node) {
  enum : std::uint8_t { Input, Output, Scales, ZeroPoints, GroupSize = 7 };
  Translator& translator = node.translator;
  const TensorType& type = node.type(Output);
  const int64_t group_size = node.integer(GroupSize);
  if (type.rank() != 2 || group_size <= 0 || type.shape[1] % group_size != 0) {
    fail("{} does not divide into groups of {}: the file is damaged", to_string(type), group_size);
  }
  const auto grouped_type = [&](int64_t width) {
    return TensorType{type.dtype, {type.shape[0], type.shape[1] / group_size, width}};
  };
  const auto in_groups = [&](int slot, int64_t width) {
    const ops::VariableId result = translator.temporary(grouped_type(width));
    translator.emit("aten::view_copy",
                    {node.operand(slot, type.dtype), list_argument(grouped_type(width).shape)}, {result});
    return result;
  };
  ops::VariableId levels = in_groups(Input, group_size);
  if (node.integer(ZeroPoints) != -1) {
    const ops::VariableId centred = translator.temporary(grouped_type(group_size));
    translator.emit("aten::sub.Tensor", {{levels}, {in_groups(ZeroPoints, 1)}, {int64_t{1}}}, {centred});
    levels = centred;
  }
  const ops::VariableId scaled = translator.temporary(grouped_type(group_size));
  translator.emit(node.aten, {{levels}, {in_groups(Scales, 1)}}, {scaled});
  translator.emit("aten::view_copy", {{scaled}, list_argument(type.shape)},
                  {translator.define(node.integer(Output))});
}

}  // namespace ingot::formats::mps
