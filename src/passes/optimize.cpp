#include "passes/optimize.h"

#include <string>

#include "core/switches.h"
#include "passes/passes.h"

namespace ingot::passes {

namespace {

/// The pass, which is spared the copy of a graph that holds none of `Ops`.
template <class... Ops>
auto where_present(auto pass) {
  return [pass](ir::Graph&& graph, const auto&... arguments) {
    for (ir::NodeId id = 0; id < graph.size(); ++id) {
      if (graph[id].is<Ops...>()) return pass(graph, arguments...);
    }
    return std::move(graph);
  };
}

}  // namespace

ir::Graph optimize(ir::Graph graph, const Capabilities& device, const Options& options) {
  namespace op = ir::op;
  const auto run = [&](const std::string& name, const auto& pass, const auto&... arguments) {
    graph = pass(std::move(graph), arguments...);
    if (is_dumping()) dump(name + ".txt", to_string(graph));
  };
  if (is_dumping()) dump("lowered.txt", to_string(graph));

  run("simplify", simplify);
  if (!is_disabled("attention")) run("recover_attention", recover_attention);
  if (options.key_limit) run("limit_keys", limit_keys, *options.key_limit);
  run("scale_integer_weights", where_present<op::MatMul>(scale_integer_weights));
  if (options.product_dtype) run("narrow_products", narrow_products, *options.product_dtype);
  run("expand_unsupported_attention", where_present<op::Attention>(expand_unsupported_attention), device);
  if (!device.is_gpu) run("lay_out_windows", where_present<op::Conv, op::Window>(lay_out_windows));
  run("lower_convolutions", where_present<op::Conv>(lower_convolutions), device);
  run("flatten_products", where_present<op::MatMul>(flatten_products));
  run("invert_scatters", where_present<op::Scatter>(invert_scatters));
  run("simplify", simplify);
  run("find_visible_keys", where_present<op::Attention>(find_visible_keys), device);
  if (!is_disabled("layout")) run("sink_permutes", where_present<op::Permute>(sink_permutes));
  if (device.has_byte_products && !is_disabled("bytes"))
    run("multiply_bytes", where_present<op::MatMul>(multiply_bytes));
  if (device.is_gpu && !is_disabled("splitting")) {
    run("split_strided_reductions", where_present<op::Reduce>(split_strided_reductions));
    run("split_scans", where_present<op::Scan>(split_scans), device);
  }
  run("split_reductions", where_present<op::Reduce>(split_reductions), device);
  if (options.fold_constants && !is_disabled("folding")) run("fold_constants", fold_constants);
  return graph;
}

}  // namespace ingot::passes
