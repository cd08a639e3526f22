#include "ir/build.h"

namespace ingot::ir {
namespace {

struct Rebuilder {
  Graph& graph;
  const ValueType& type;
  std::span<const Value> operands;

  std::vector<Value> operands_from(int first) const { return {operands.begin() + first, operands.end()}; }

  Value operator()(const op::Input& input) const { return {&graph, graph.add(input, {}, type)}; }
  Value operator()(const op::State& state) const { return {&graph, graph.add(state, {}, type)}; }
  Value operator()(const op::Constant& op) const { return {&graph, graph.add(op, {}, type)}; }
  Value operator()(const op::Full& op) const { return full(graph, type, op.value); }
  Value operator()(const op::Extent& op) const { return full_of_size(graph, type, op.value); }
  Value operator()(const op::Iota& op) const { return iota(graph, type.shape, op.dim); }
  Value operator()(const op::Elementwise& op) const { return ir::apply(op.op, operands_from(0)); }
  Value operator()(const op::Cast& /*op*/) const { return cast(operands[0], type.dtype); }
  Value operator()(const op::Reshape& /*op*/) const { return reshape(operands[0], type.shape); }
  Value operator()(const op::Permute& op) const { return permute(operands[0], op.order); }
  Value operator()(const op::Slice& op) const {
    return slice(operands[0], op.dim, op.start, type.shape[op.dim], op.step);
  }
  Value operator()(const op::Expand& /*op*/) const { return expand(operands[0], type.shape); }
  Value operator()(const op::Pad& op) const {
    Sizes after = type.shape;
    for (int dim = 0; dim < type.rank(); ++dim) after[dim] -= op.before[dim] + operands[0].size(dim);
    return pad(operands[0], op.before, std::move(after), op.fill);
  }
  Value operator()(const op::Window& op) const {
    return window(operands[0], op.dim, type.shape.back(), op.stride, op.dilation);
  }
  Value operator()(const op::Concat& op) const { return concat(operands, op.dim); }
  Value operator()(const op::Reduce& op) const { return reduce(op.op, operands[0], op.dims); }
  Value operator()(const op::Scan& op) const { return scan(op.op, operands[0], op.dim); }
  Value operator()(const op::ArgSort& op) const { return argsort(operands[0], op.dim, op.descending); }
  Value operator()(const op::Gather& /*op*/) const { return gather(operands[0], operands_from(1)); }
  Value operator()(const op::Scatter& op) const {
    return scatter(operands[0], operands[1], operands_from(2), op.combine, op.is_sorted);
  }
  Value operator()(const op::MatMul& op) const {
    return matmul_transposed(operands[0], operands[1], type.dtype, op);
  }
  Value operator()(const op::Conv& op) const { return conv(operands[0], operands[1], op, type.dtype); }
  Value operator()(const op::Attention& op) const {
    return attention(operands[0], operands[1], operands[2], operands[3], operands[4], op,
                     operands.subspan(5));
  }
};

}  // namespace

Value rebuild(Graph& graph, const Node& node, std::span<const Value> operands) {
  // Copies, because `node` may belong to `graph` and move as it grows.
  const Op op = node.op;
  const ValueType type = node.type;
  return std::visit(Rebuilder{graph, type, operands}, op);
}

}  // namespace ingot::ir
