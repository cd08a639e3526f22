#include <algorithm>
#include <array>
#include <cmath>

#include "ir/traits.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

namespace ingot::passes {
namespace {

using ir::ElementOp;
using ir::Value;
namespace op = ir::op;

/// Sums of this many products of bytes fit in 32 bits.
constexpr int64_t kMostByteDepth = 1 << 16;
constexpr int64_t kNibbleGroup = 32;
constexpr std::size_t kMostViews = 32;

/// Takes the views off `x`, and returns them from the innermost on.
std::vector<Value> strip_views(Value& x) {
  std::vector<Value> views;
  for (; views.size() < kMostViews && ir::is_view(x.node()); x = x.operand(0)) views.push_back(x);
  std::reverse(views.begin(), views.end());
  return views;
}

Value under_reshapes(Value x) {
  while (x.node().is<op::Reshape>()) x = x.operand(0);
  return x;
}

Size leading_count(const Sizes& shape, int dims) {
  return element_count(Sizes(shape.begin(), shape.begin() + dims));
}

/// How many dims at the front a view other than a reshape leaves alone.
int untouched_dims(Value view) {
  const ir::Node& node = view.node();
  if (const auto* slice = node.as<op::Slice>()) return slice->dim;
  if (const auto* window = node.as<op::Window>()) return window->dim;
  const auto* permute = node.as<op::Permute>();
  const auto* pad = node.as<op::Pad>();
  int dim = 0;
  while (dim < view.rank() && is_same(view.size(dim), view.operand(0).size(dim)) &&
         (permute == nullptr || permute->order[dim] == dim) &&
         (pad == nullptr || is_same(pad->before[dim], 0))) {
    ++dim;
  }
  return dim;
}

/// A scale or zero point as it is after `views`, if it then has one value for each row, or one for all.
std::optional<Value> for_each_row(Value parameter, const std::vector<Value>& views) {
  Sizes shape = views.empty() ? parameter.shape() : views.back().shape();
  if (const std::optional<Scalar> number = ir::uniform_value(parameter))
    return ir::full(*parameter.graph, {parameter.dtype(), shape}, *number);
  const Value source = parameter.node().is<op::Expand>() ? parameter.operand(0) : parameter;
  const Size count = source.element_count();
  if (is_same(count, 1)) return ir::reshape(source, {});

  int varying = source.rank();
  while (varying > 0 && is_same(source.size(varying - 1), 1)) --varying;
  const auto keeps_runs = [&](Value view) {
    return view.node().is<op::Reshape>() ||
           is_multiple(leading_count(view.shape(), untouched_dims(view)), count);
  };
  shape.back() = 1;
  const bool fits = is_same(leading_count(parameter.shape(), varying), count) &&
                    std::all_of(views.begin(), views.end(), keeps_runs) &&
                    is_same(element_count(shape), count);
  return fits ? std::optional(ir::reshape(source, shape)) : std::nullopt;
}

/// The byte that stands for 0, if it is known beforehand.
std::optional<Scalar> byte_for_zero(const std::optional<Value>& zero, DType dtype) {
  const std::optional<Scalar> number = zero ? ir::uniform_value(*zero) : Scalar(0);
  if (!number) return std::nullopt;
  const double value = number->to_double();
  const bool is_byte = value == std::trunc(value) && value >= lowest_value(dtype).to_double() &&
                       value <= highest_value(dtype).to_double();
  return is_byte ? std::optional(Scalar(static_cast<int64_t>(value))) : std::nullopt;
}

/// A matrix that is (bytes - zero) * scale, with nothing after that.
struct ByteMatrix {
  Value value;
  DType stored;
  bool has_zero;
};

/// Applies the views that end in `matrix` to the bytes instead.
std::optional<ByteMatrix> dequantized_last(Value matrix) {
  const std::vector<Value> views = strip_views(matrix);
  const DType dtype = matrix.dtype();
  std::array<std::optional<Value>, 2> parameters;
  auto& [scale, zero] = parameters;
  for (const int i : {0, 1}) {
    // In half precision they would round.
    if (dtype != DType::Float32 ||
        !ir::is_element_op(matrix.node(), i == 0 ? ElementOp::Mul : ElementOp::Sub))
      continue;
    parameters[i] = for_each_row(matrix.operand(1), views);
    if (!parameters[i]) return std::nullopt;
    matrix = matrix.operand(0);
  }
  if (!under_reshapes(matrix).node().is<op::Cast>()) return std::nullopt;
  Value bytes = ir::reshape(under_reshapes(matrix).operand(0), matrix.shape());
  if (bytes.dtype() != DType::Int8 && bytes.dtype() != DType::UInt8) return std::nullopt;
  for (const Value view : views) {
    ir::Node node = view.node();
    if (auto* const pad = std::get_if<op::Pad>(&node.op)) {
      const std::optional<Scalar> fill = byte_for_zero(zero, bytes.dtype());
      if (!fill || pad->fill.to_double() != 0) return std::nullopt;
      pad->fill = *fill;
    }
    bytes = ir::rebuild(*bytes.graph, node, std::array{bytes});
  }
  Value value = ir::cast(bytes, dtype);
  if (zero) value = value - *zero;
  return ByteMatrix{scale ? value * *scale : value, bytes.dtype(), zero.has_value()};
}

/// Whether it is unpacked integers without zero points, with a scale for each of their groups.
bool is_nibble_matrix(Value matrix) {
  if (matrix.rank() != 2) return false;
  matrix = under_reshapes(matrix);
  if (!ir::is_element_op(matrix.node(), ElementOp::Mul) || !is_multiple(matrix.size(-1), kNibbleGroup) ||
      !under_reshapes(matrix.operand(0)).node().is<op::Cast>()) {
    return false;
  }
  Value steps = under_reshapes(matrix.operand(0)).operand(0);
  strip_views(steps);
  return !is_float(steps.dtype()) && !steps.node().is<op::Constant>();
}

}  // namespace

ir::Graph multiply_bytes(const ir::Graph& graph) {
  const std::vector<bool> is_static = ir::static_nodes(graph);
  return rewrite(graph, [&](const Site& site) -> std::optional<Value> {
    if (!site.node.is<op::MatMul>() || site.node.type.dtype != DType::Float32 ||
        is_static[site.node.operands[0]] || !is_static[site.node.operands[1]]) {
      return std::nullopt;
    }
    Value right = site.operands[1];
    const Sizes shape = right.shape();
    if (!are_constant(shape) || int64_t{shape.back()} > kMostByteDepth ||
        std::min<int64_t>(right.size(-2), shape.back()) <= ir::kMostUntiledRows) {
      return std::nullopt;
    }
    const std::optional<ByteMatrix> left = dequantized_last(site.operands[0]);
    if (!left) return std::nullopt;
    if (!is_nibble_matrix(right)) {
      const std::optional<ByteMatrix> weight = dequantized_last(right);
      if (!weight || weight->stored != DType::Int8 || weight->has_zero) return std::nullopt;
      right = weight->value;
    }
    return ir::matmul_transposed(left->value, right, DType::Float32, {.reads_bytes = true});
  });
}

}  // namespace ingot::passes
