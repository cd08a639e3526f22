#include <algorithm>
#include <numeric>

#include "ir/traits.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

namespace ingot::passes {
namespace {

using ir::Value;

/// `per_dim`, given for the permuted dims, listed for the unpermuted ones.
Sizes unpermuted(const Sizes& per_dim, const std::vector<int>& order) {
  Sizes result(per_dim.size());
  for (std::size_t dim = 0; dim < order.size(); ++dim) result[order[dim]] = per_dim[dim];
  return result;
}

/// Whether it is [0, 2, 3, ..., 1].
bool moves_channels_last(const std::vector<int>& order) {
  return order.size() > 2 && order.back() == 1 && std::is_sorted(order.begin(), order.end() - 1);
}

/// The permuted operand whose order the node should compute in: one with data of its own for every element,
/// or failing any such operand, a broadcast one.
std::optional<Value> leading_permute(const Site& site, const std::vector<bool>& is_static) {
  std::optional<Value> broadcast;
  bool has_plain_data = false;
  for (std::size_t position = 0; position < site.operands.size(); ++position) {
    const Value operand = site.operands[position];
    if (is_static[site.node.operands[position]]) continue;
    if (!operand.node().is<ir::op::Permute>()) {
      has_plain_data |= !operand.node().is<ir::op::Expand>();
    } else if (!operand.operand(0).node().is<ir::op::Expand>()) {
      return operand;
    } else {
      broadcast = operand;
    }
  }
  return has_plain_data ? std::nullopt : broadcast;
}

/// The site's node on operands that have not been permuted by `order` yet. Window extends `order`.
Value before_permute(const Site& site, std::vector<int>& order) {
  const ir::Node& node = site.node;
  const std::vector<int> inverse = inverse_of(order);
  std::vector<Value> in;
  for (const Value operand : site.operands) in.push_back(ir::permute(operand, inverse));

  if (const auto* elementwise = node.as<ir::op::Elementwise>()) return ir::apply(elementwise->op, in);
  if (const auto* concat = node.as<ir::op::Concat>()) return ir::concat(in, order[concat->dim]);
  if (const auto* slice = node.as<ir::op::Slice>()) {
    return ir::slice(in[0], order[slice->dim], slice->start, node.type.shape[slice->dim], slice->step);
  }
  if (const auto* pad = node.as<ir::op::Pad>()) {
    const Sizes before = unpermuted(pad->before, order);
    Sizes after = unpermuted(node.type.shape, order);
    for (int dim = 0; dim < after.size(); ++dim) after[dim] -= before[dim] + in[0].size(dim);
    return ir::pad(in[0], before, after, pad->fill);
  }
  if (const auto* window = node.as<ir::op::Window>()) {
    order.push_back(in[0].rank());
    return ir::window(in[0], order[window->dim], node.type.shape.back(), window->stride, window->dilation);
  }
  if (const auto* reduce = node.as<ir::op::Reduce>()) {
    std::vector<int> dims;
    for (const int dim : reduce->dims) dims.push_back(order[dim]);
    return ir::reduce(reduce->op, in[0], dims);
  }
  if (node.is<ir::op::Expand>()) return ir::expand(in[0], unpermuted(node.type.shape, order));
  return ir::cast(in[0], node.type.dtype);
}

/// The strides with which `shape` walks the elements that `old_shape` walks with `old_strides`, if any do.
std::optional<Sizes> strides_after_reshape(const Sizes& old_shape, const Sizes& old_strides,
                                           const Sizes& shape) {
  struct Run {
    Size extent;
    Size stride;
  };
  std::vector<Run> runs;
  for (std::size_t dim = 0; dim < old_shape.size(); ++dim) {
    if (is_same(old_shape[dim], 1)) continue;
    if (!runs.empty() && is_same(runs.back().stride, old_shape[dim] * old_strides[dim])) {
      runs.back() = {runs.back().extent * old_shape[dim], old_strides[dim]};
    } else {
      runs.push_back({old_shape[dim], old_strides[dim]});
    }
  }
  Sizes strides(shape.size(), element_count(shape));
  for (std::size_t dim = shape.size(); dim-- > 0;) {
    if (is_same(shape[dim], 1)) continue;
    if (runs.empty() || !is_multiple(runs.back().extent, shape[dim])) return std::nullopt;
    Run& run = runs.back();
    strides[dim] = run.stride;
    run = {run.extent / shape[dim], run.stride * shape[dim]};
    if (is_same(run.extent, 1)) runs.pop_back();
  }
  // A new dim that a broadcast fills, to repeat pixels, must lie next to the one that it will be joined with.
  for (std::size_t dim = 1; dim < shape.size(); ++dim) {
    if (is_same(shape[dim], 1) && !is_same(shape[dim - 1], 1) && !is_same(strides[dim - 1], 1))
      strides[dim] = strides[dim - 1];
  }
  return runs.empty() ? std::optional(strides) : std::nullopt;
}

/// Sinks through a reshape that joins only dims which are neighbours in memory.
std::optional<Value> through_reshape(Value x, const std::vector<int>& order, const Sizes& shape) {
  const Value source = x.operand(0);
  const Sizes source_strides = row_major_strides(source.shape());
  Sizes old_strides;
  for (const int dim : order) old_strides.push_back(source_strides[dim]);
  const std::optional<Sizes> strides = strides_after_reshape(x.shape(), old_strides, shape);
  if (!strides) return std::nullopt;

  std::vector<int> by_stride(shape.size());
  std::iota(by_stride.begin(), by_stride.end(), 0);
  std::stable_sort(by_stride.begin(), by_stride.end(),
                   [&](int a, int b) { return (*strides)[a] > (*strides)[b]; });
  Sizes inner_shape;
  std::vector<int> long_dims;
  for (const int dim : by_stride) {
    inner_shape.push_back(shape[dim]);
    if (!is_same(shape[dim], 1)) long_dims.push_back(dim);
  }
  if (std::is_sorted(long_dims.begin(), long_dims.end())) return ir::reshape(source, shape);
  return ir::permute(ir::reshape(source, inner_shape), inverse_of(by_stride));
}

/// A gather writes its result in the order in which its data lies, as resizing a channels-last image needs.
Value gather_before_permute(const Site& site, const std::vector<int>& order) {
  std::vector<Value> indices(order.size());
  for (std::size_t dim = 0; dim < order.size(); ++dim) {
    indices[order[dim]] = ir::permute(site.operands[dim + 1], inverse_of(order));
  }
  return ir::gather(site.operands[0].operand(0), indices);
}

}  // namespace

ir::Graph sink_permutes(const ir::Graph& graph) {
  namespace op = ir::op;
  const std::vector<bool> is_static = ir::static_nodes(graph);
  return rewrite(graph, [&](const Site& site) -> std::optional<Value> {
    const std::optional<Value> leader = leading_permute(site, is_static);
    if (!leader) return std::nullopt;
    std::vector<int> order = leader->node().as<op::Permute>()->order;
    if (site.node.is<op::Reshape>()) return through_reshape(*leader, order, site.node.type.shape);
    if (site.node.is<op::Gather>() && leader == site.operands[0] && site.node.type.rank() == order.size()) {
      return ir::permute(gather_before_permute(site, order), order);
    }
    if (!site.node.is<op::Elementwise, op::Cast, op::Concat, op::Slice, op::Pad, op::Window, op::Reduce,
                      op::Expand>()) {
      return std::nullopt;
    }
    // A convolution has asked for channels last here, and its windows must be cut from data that lies so.
    if (site.node.is<op::Pad, op::Window>() && moves_channels_last(order)) {
      return std::nullopt;
    }
    const Value result = before_permute(site, order);
    return ir::permute(result, order);
  });
}

}  // namespace ingot::passes
