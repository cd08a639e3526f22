#include "formats/mps/node.h"

#include <array>

#include "core/scalar.h"

namespace ingot::formats::mps {
namespace {

struct NodeKind {
  std::string_view name;
  void (*translate)(const Node&);
  std::string_view aten;
};

/// By tag, from 1, as ExecuTorch 0.3 and later number them.
constexpr auto kNodeKinds = std::to_array<NodeKind>({
    {"HardTanh", hardtanh, "aten::hardtanh"},
    {"ReLU", relu, "aten::relu"},
    {"GELU", gelu, "aten::gelu"},
    {"LeakyReLU", leaky_relu, "aten::leaky_relu"},
    {"Softmax", softmax, "aten::_softmax"},
    {"LogSoftmax", softmax, "aten::_log_softmax"},
    {"Add", binary_with_alpha, "aten::add.Tensor"},
    {"Sub", binary_with_alpha, "aten::sub.Tensor"},
    {"Mul", binary, "aten::mul.Tensor"},
    {"Div", divide, "aten::div.Tensor_mode"},
    {"Fmod", binary, "aten::fmod.Tensor"},
    {"Remainder", binary, "aten::remainder.Tensor"},
    {"Min", binary, "aten::minimum"},
    {"Max", binary, "aten::maximum"},
    {"Pow", binary, "aten::pow.Tensor_Tensor"},
    {"Atan2", binary, "aten::atan2"},
    {"BitwiseAnd", binary, "aten::bitwise_and.Tensor"},
    {"BitwiseOr", binary, "aten::bitwise_or.Tensor"},
    {"BitwiseXor", binary, "aten::bitwise_xor.Tensor"},
    {"Minimum", binary, "aten::minimum"},
    {"Exp", unary, "aten::exp"},
    {"Exp2", unary, "aten::exp2"},
    {"Reciprocal", unary, "aten::reciprocal"},
    {"Sqrt", unary, "aten::sqrt"},
    {"Neg", unary, "aten::neg"},
    {"Log", unary, "aten::log"},
    {"Log10", unary, "aten::log10"},
    {"Log2", unary, "aten::log2"},
    {"Erf", unary, "aten::erf"},
    {"Floor", unary, "aten::floor"},
    {"Ceil", unary, "aten::ceil"},
    {"Rsqrt", unary, "aten::rsqrt"},
    {"Sigmoid", unary, "aten::sigmoid"},
    {"Sin", unary, "aten::sin"},
    {"Sign", unary, "aten::sign"},
    {"Cos", unary, "aten::cos"},
    {"Tan", unary, "aten::tan"},
    {"Abs", unary, "aten::abs"},
    {"Asin", unary, "aten::asin"},
    {"Acos", unary, "aten::acos"},
    {"Atan", unary, "aten::atan"},
    {"Sinh", unary, "aten::sinh"},
    {"Cosh", unary, "aten::cosh"},
    {"Tanh", unary, "aten::tanh"},
    {"Asinh", unary, "aten::asinh"},
    {"Acosh", unary, "aten::acosh"},
    {"Atanh", unary, "aten::atanh"},
    {"BitwiseNot", unary, "aten::bitwise_not"},
    {"Isnan", predicate, "aten::isnan"},
    {"Isinf", predicate, "aten::isinf"},
    {"Round", unary, "aten::round"},
    {"LogicalNot", predicate, "aten::logical_not"},
    {"MatMul", matmul, "aten::mm"},
    {"Addmm", addmm, "aten::addmm"},
    {"Full", full, "aten::full"},
    {"FullLike", full, "aten::full"},
    {"Clamp", clamp, "aten::clamp"},
    {"Where", where, "aten::where.self"},
    {"IndexSelect", index_select, "aten::index_select"},
    {"Embedding", embedding, "aten::embedding"},
    {"IndexTensor", index, "aten::index.Tensor"},
    {"IndexPut", index_put, "aten::index_put"},
    {"Scatter", scatter, "aten::slice_scatter"},
    {"Mean", mean, "aten::mean.dim"},
    {"Permute", with_shape, "aten::permute_copy"},
    {"View", with_shape, "aten::view_copy"},
    {"Expand", expand, "aten::expand_copy"},
    {"Cat", concatenate, "aten::cat"},
    {"Squeeze", squeeze, "aten::squeeze_copy.dims"},
    {"Unsqueeze", with_integer, "aten::unsqueeze_copy"},
    {"Select", select, "aten::select_copy.int"},
    {"Slice", slice, "aten::slice_copy.Tensor"},
    {"PixelShuffle", with_integer, "aten::pixel_shuffle"},
    {"SplitWithSizes", split, "aten::split_with_sizes_copy"},
    {"Cast", cast, "ingot::assign"},
    {"Conv2D", convolution, "aten::convolution"},
    {"DepthwiseConv2D", depthwise_convolution, "aten::convolution"},
    {"Eq", compare, "aten::eq.Tensor"},
    {"Ne", compare, "aten::ne.Tensor"},
    {"Ge", compare, "aten::ge.Tensor"},
    {"Gt", compare, "aten::gt.Tensor"},
    {"Le", compare, "aten::le.Tensor"},
    {"Lt", compare, "aten::lt.Tensor"},
    {"BatchNorm", batch_norm, "aten::_native_batch_norm_legit_no_training"},
    {"LayerNorm", layer_norm, "aten::native_layer_norm"},
    {"MaxPool2DWithIndices", max_pool, "aten::max_pool2d_with_indices"},
    {"AvgPool2D", average_pool, "aten::avg_pool2d"},
    {"ConstantPadND", pad, "aten::constant_pad_nd"},
    {"Arange", arange, "aten::arange.start_step"},
    {"DequantizePerChannelGroup", dequantize, "aten::mul.Tensor"},
});

/// 0.3 put Scatter here, which moved every later tag up.
constexpr std::size_t kScatterTag = 63;
static_assert(kNodeKinds[kScatterTag - 1].name == "Scatter");

enum EntrySlot : std::uint8_t { kEntryTag, kEntryFields, kEntryBounds };

}  // namespace

ops::Argument number_for(double value, DType dtype) {
  if (is_float(dtype)) return {value};
  if (dtype == DType::Bool) return {value != 0};
  // float32 rounds the greatest integers up, out of their type.
  const int64_t highest = highest_value(dtype).to_int();
  return {value >= static_cast<double>(highest) ? highest : Scalar(value).to_int()};
}

bool depends_on_layout(const FlatTable& entry) { return entry.get<std::uint8_t>(kEntryTag) >= kScatterTag; }

void translate_node(Translator& translator, const FlatTable& entry) {
  std::size_t tag = entry.get<std::uint8_t>(kEntryTag);
  if (translator.layout() == Layout::V02 && tag >= kScatterTag) ++tag;
  if (tag == 0 || tag > kNodeKinds.size()) fail("a node is of unknown kind {}: the file is damaged", tag);
  const NodeKind& kind = kNodeKinds[tag - 1];
  in_context(kind.name, [&] {
    kind.translate({translator, entry.table(kEntryFields), entry.table(kEntryBounds), kind.aten});
  });
}

}  // namespace ingot::formats::mps
