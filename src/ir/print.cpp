#include <fmt/format.h>

#include "ir/graph.h"

namespace ingot::ir {
namespace {

std::string dims_text(const std::vector<int>& dims) {
  return ingot::to_string(Shape(dims.begin(), dims.end()));
}

/// Leaves out no attribute: the identity of a recipe is made from this text.
struct OpText {
  std::string operator()(const op::Input& input) const { return fmt::format("input {}", input.index); }
  std::string operator()(const op::State& state) const { return fmt::format("state {}", state.index); }
  std::string operator()(const op::Constant& constant) const {
    return (constant.weight->recipe ? "derived " : "constant ") + constant.weight->identity.hex();
  }
  std::string operator()(const op::Full& full) const { return "full " + to_string(full.value); }
  std::string operator()(const op::Extent& extent) const { return "extent " + formula_of(extent.value); }
  std::string operator()(const op::Iota& iota) const { return fmt::format("iota dim {}", iota.dim); }
  std::string operator()(const op::Elementwise& apply) const { return std::string(name_of(apply.op)); }
  std::string operator()(const op::Cast& /*cast*/) const { return "cast"; }
  std::string operator()(const op::Reshape& /*reshape*/) const { return "reshape"; }
  std::string operator()(const op::Permute& permute) const { return "permute " + dims_text(permute.order); }
  std::string operator()(const op::Slice& slice) const {
    return fmt::format("slice dim {} start {} step {}", slice.dim, formula_of(slice.start), slice.step);
  }
  std::string operator()(const op::Expand& /*expand*/) const { return "expand"; }
  std::string operator()(const op::Pad& pad) const {
    return fmt::format("pad before {} fill {}", formula_of(pad.before), to_string(pad.fill));
  }
  std::string operator()(const op::Window& window) const {
    return fmt::format("window dim {} stride {} dilation {}", window.dim, window.stride, window.dilation);
  }
  std::string operator()(const op::Concat& concat) const { return fmt::format("concat dim {}", concat.dim); }
  std::string operator()(const op::Reduce& reduce) const {
    return fmt::format("reduce {} {}", name_of(reduce.op), dims_text(reduce.dims));
  }
  std::string operator()(const op::Scan& scan) const {
    return fmt::format("scan {} dim {}", name_of(scan.op), scan.dim);
  }
  std::string operator()(const op::ArgSort& sort) const {
    return fmt::format("argsort dim {}{}", sort.dim, sort.descending ? " descending" : "");
  }
  std::string operator()(const op::Gather& /*gather*/) const { return "gather"; }
  std::string operator()(const op::Scatter& scatter) const {
    return scatter.combine ? fmt::format("scatter {}", name_of(*scatter.combine)) : "scatter";
  }
  std::string operator()(const op::MatMul& matmul) const {
    return matmul.reads_bytes ? "matmul of bytes" : "matmul";
  }
  std::string operator()(const op::Conv& conv) const {
    return fmt::format("conv stride {} padding {} dilation {} groups {}", ingot::to_string(conv.stride),
                       ingot::to_string(conv.padding), ingot::to_string(conv.dilation), conv.groups);
  }
  std::string operator()(const op::Attention& attention) const {
    return fmt::format("attention scale {}{}", attention.scale,
                       attention.zero_masked_rows ? " zero_masked_rows" : "");
  }
};

std::string ids_text(const std::vector<NodeId>& ids) {
  std::string text;
  for (const NodeId id : ids) text += fmt::format("{}%{}", text.empty() ? "" : ", ", id);
  return text;
}

}  // namespace

std::string to_string(const Op& op) { return std::visit(OpText{}, op); }

std::string to_string(const Graph& graph) {
  std::string text;
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    text += fmt::format("%{}: {}{} = {}", id, name_of(node.type.dtype), formula_of(node.type.shape),
                        to_string(node.op));
    if (!node.operands.empty()) text += " (" + ids_text(node.operands) + ")";
    if (node.origin >= 0 && node.origin < graph.origins.size()) text += "  # " + graph.origins[node.origin];
    text += '\n';
  }
  text += "outputs " + ids_text(graph.outputs) + '\n';
  if (!graph.next_states.empty()) text += "next states " + ids_text(graph.next_states) + '\n';
  return text;
}

}  // namespace ingot::ir
