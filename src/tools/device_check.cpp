// A device against the interpreter on small graphs of every kind of kernel, for hardware that no test has
// met.
#include <array>

#include "core/cancellation.h"
#include "core/fail.h"
#include "ingot_internal/inspection.h"
#include "ir/build.h"
#include "runtime/checking.h"
#include "tools/first_call.h"
#include "tools/graph_runner.h"

namespace ingot::tools {
namespace {

using ir::ElementOp;
using ir::ReduceOp;
using ir::Value;

/// A graph in one float dtype, with inputs from -1 to 1.
struct CheckedGraph {
  Value input(const Sizes& shape) { return ir::input(graph, {dtype, shape}); }
  void give(Value output) { graph.outputs.push_back(output.id); }

  DType dtype;
  /// A size that the kernels take as an argument.
  Size length;
  ir::Graph graph;
};

Value widened(Value x) { return cast(x, DType::Float32); }

void add_functions(CheckedGraph& check) {
  const Value x = widened(check.input({check.length, 9}));
  for (const ElementOp op :
       {ElementOp::Exp, ElementOp::Expm1, ElementOp::Log, ElementOp::Log1p, ElementOp::Sqrt, ElementOp::Rsqrt,
        ElementOp::Sin, ElementOp::Cos, ElementOp::Atan, ElementOp::Tanh, ElementOp::Erf, ElementOp::Sigmoid,
        ElementOp::Round})
    check.give(apply(op, {x * 8.0}));
  check.give(apply(ElementOp::Pow, {x + 1.5, x * 4.0}));
}

void add_integers(CheckedGraph& check) {
  const Value number = cast(widened(check.input({300})) * 1024.0, DType::Int64);
  const Value large = number * int64_t{5'000'000'011};
  for (const ElementOp op : {ElementOp::Div, ElementOp::Rem})
    check.give(apply(op, {large, number * number + int64_t{1}}));
  check.give(cast(number, DType::Int8));
  check.give(reduce(ReduceOp::Sum, large, {0}));
}

void add_reductions(CheckedGraph& check) {
  const Value x = check.input({check.length, 200});
  check.give(softmax(x, 1));
  check.give(reduce(ReduceOp::Max, x, {0}));
  check.give(reduce(ReduceOp::Sum, widened(check.input({2, 5000})), {1}));
}

void add_ordered(CheckedGraph& check) {
  const Value x = check.input({3, 700});
  const Value order = argsort(x, 1, /*descending=*/true);
  const Value row = iota(check.graph, x.shape(), 0);
  check.give(gather(x, {row, order}));
  check.give(scan(ReduceOp::Sum, widened(x), 1));
  check.give(scatter(widened(x), widened(x), {row, order / int64_t{4}}, ReduceOp::Sum));
}

void add_vector_product(CheckedGraph& check) {
  check.give(matmul_transposed(check.input({1, 512}), check.input({100, 512})));
}

void add_product(CheckedGraph& check) {
  check.give(matmul_transposed(check.input({check.length, 136}), check.input({72, 136})));
}

void add_convolution(CheckedGraph& check) {
  check.give(conv(check.input({1, 16, 12, 12}), check.input({24, 16, 3, 3}), {{1, 1}, {1, 1}, {1, 1}, 1}));
}

void add_causal_attention(CheckedGraph& check, Size queries, Size keys) {
  const Sizes scores{queries, keys};
  const Value sees =
      apply(ElementOp::Le, {iota(check.graph, scores, 1), iota(check.graph, scores, 0) + (keys - queries)});
  const Value zero = full(check.graph, {DType::Float32, {}}, 0);
  const Value query = check.input({2, queries, 64});
  const Value key = check.input({2, keys, 64});
  check.give(attention(query, key, check.input({2, keys, 64}), full(check.graph, {DType::Bool, {}}, true),
                       select(sees, zero, full_like(zero, lowest_value(DType::Float32))), {0.125, false}));
}

struct Check {
  std::string_view name;
  void (*build)(CheckedGraph&);
};

constexpr auto kChecks = std::to_array<Check>({
    {"functions", add_functions},
    {"integers", add_integers},
    {"reductions", add_reductions},
    {"sorts, scans and scatters", add_ordered},
    {"matrix times vector", add_vector_product},
    {"matrix product", add_product},
    {"convolution", add_convolution},
    {"attention of one query", [](CheckedGraph& check) { add_causal_attention(check, 1, 300); }},
    {"attention of many",
     [](CheckedGraph& check) { add_causal_attention(check, check.length, check.length); }},
});

/// Throws at the first difference.
void run_check(const Check& check, DType dtype, Device device) {
  // The most that a product or attention offers.
  constexpr unsigned kVariants = 8;
  const auto trace = std::make_shared<SizeTrace>();
  CheckedGraph built{dtype, trace->add_symbol(77, {33, 128})};
  check.build(built);
  std::vector<TensorSpec> specs;
  for (const ValueType& type : built.graph.inputs) specs.push_back({type.dtype, type.shape.traced()});
  std::vector<ir::Array> inputs;
  for (const Tensor& input : runtime::sample_inputs(specs)) inputs.push_back(as_array(input));
  const std::vector<ir::Array> expected = ir::interpret(built.graph, inputs);

  GraphRunner runner({}, device, Precision::Float32, trace);
  for (unsigned variant = 0; variant < (device == Device::cpu() ? 1 : kVariants); ++variant) {
    stop_if_cancelled();
    const std::vector<ir::Array> results = runner.run(built.graph, inputs, {}, variant);
    for (std::size_t i = 0; i < expected.size(); ++i) {
      const DType own = expected[i].type.dtype;
      const double tolerance = own == DType::BFloat16 ? 5e-2 : own == DType::Float16 ? 1e-2 : 1e-4;
      if (const auto difference = runtime::tensor_difference(as_tensor(results[i]), as_tensor(expected[i]),
                                                             {tolerance, tolerance}))
        fail("variant {}, output {}: {}", variant, i, *difference);
    }
  }
}

}  // namespace

void check_device(Device device, const std::function<void(const CheckResult&)>& report) {
  for (const Check& check : kChecks) {
    for (const DType dtype : {DType::Float32, DType::Float16, DType::BFloat16}) {
      CheckResult result{fmt::format("{}, {}", check.name, name_of(dtype))};
      try {
        run_check(check, dtype, device);
      } catch (const Error& error) {
        if (error.kind() == ErrorKind::Cancelled) throw;
        result.fault = error.what();
      }
      report(result);
    }
  }
}

}  // namespace ingot::tools
