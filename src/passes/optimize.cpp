#include "passes/optimize.h"

#include <string>

#include "core/switches.h"
#include "passes/passes.h"

namespace ingot::passes {

ir::Graph optimize(ir::Graph graph, const Capabilities& device, const Options& options) {
  const auto run = [&](const std::string& name, const auto& pass, const auto&... arguments) {
    graph = pass(graph, arguments...);
    if (is_dumping()) dump(name + ".txt", to_string(graph));
  };
  if (is_dumping()) dump("lowered.txt", to_string(graph));

  run("simplify", simplify);
  if (!is_disabled("attention")) run("recover_attention", recover_attention);
  if (options.product_dtype) run("narrow_products", narrow_products, *options.product_dtype);
  run("expand_unsupported_attention", expand_unsupported_attention, device);
  run("lower_convolutions", lower_convolutions);
  run("flatten_products", flatten_products);
  run("simplify", simplify);
  if (!is_disabled("layout")) run("sink_permutes", sink_permutes);
  run("split_reductions", split_reductions, device);
  if (options.fold_constants && !is_disabled("folding")) run("fold_constants", fold_constants);
  return graph;
}

}  // namespace ingot::passes
