#include "large/instruction_count.h"
#include "large/program_writer.h"
#include "runtime/checking.h"
#include "support/each_device.h"

namespace ingot::testing {
namespace {

using formats::list_argument;
using ops::Argument;

Argument whole(std::size_t number) { return {static_cast<int64_t>(number)}; }
const Shape kTile{8, 8};

Argument add(FunctionBuilder& graph, const Argument& a, const Argument& b, const Shape& shape = kTile) {
  return graph.call("aten::add.Tensor", {a, b, whole(1)}, shape);
}

Argument scaled(FunctionBuilder& graph, const Argument& x) {
  return graph.call("aten::mul.Scalar", {x, {1 + 1e-6 * static_cast<double>(graph.call_count())}}, kTile);
}

Argument softmax(FunctionBuilder& graph, const Argument& x) {
  return graph.call("aten::_softmax", {x, whole(graph.call_count() % 2), {false}}, kTile);
}

void elementwise_chain(FunctionBuilder& graph, std::size_t size) {
  Argument x = graph.input(kTile);
  while (graph.call_count() < size) x = graph.call("aten::tanh", {scaled(graph, x)}, kTile);
  graph.output(x);
}

void layers_with_weights(FunctionBuilder& graph, std::size_t size) {
  Argument x = graph.input(kTile);
  while (graph.call_count() < size) {
    const Argument weight =
        graph.call("aten::permute_copy", {graph.weight(kTile), list_argument({1, 0})}, kTile);
    const Argument product =
        graph.call("aten::addmm", {graph.weight({8}), x, weight, whole(1), whole(1)}, kTile);
    x = softmax(graph, add(graph, x, graph.call("aten::relu", {product}, kTile)));
  }
  graph.output(x);
}

/// `count` branches of `x`, stacked.
Argument fan(FunctionBuilder& graph, const Argument& x, std::size_t count) {
  std::vector<Argument> branches(count);
  for (Argument& branch : branches) branch = graph.call("aten::tanh", {scaled(graph, x)}, kTile);
  return graph.call("aten::cat", {{branches}, whole(0)}, {8 * static_cast<int64_t>(count), 8});
}

void fan_out_and_in(FunctionBuilder& graph, std::size_t size) {
  graph.output(fan(graph, graph.input(kTile), size / 2));
}

void many_outputs(FunctionBuilder& graph, std::size_t size) {
  const Argument x = graph.input(kTile);
  while (graph.call_count() < size) graph.output(scaled(graph, x));
}

/// As between two recurrent layers.
void stack_then_unbind(FunctionBuilder& graph, std::size_t size) {
  Argument x = graph.input(kTile);
  const Argument stack = fan(graph, x, size / 5);
  for (std::size_t row = 0; graph.call_count() < size; row += 8) {
    x = softmax(graph, add(graph, x,
                           graph.call("aten::slice_copy.Tensor",
                                      {stack, whole(0), whole(row), whole(row + 8), whole(1)}, kTile)));
  }
  graph.output(x);
}

/// As in a U-Net: each result of the first half is alive until its turn in the second.
void long_skips(FunctionBuilder& graph, std::size_t size) {
  const Argument weight = graph.weight(kTile);
  std::vector<Argument> kept{graph.input(kTile)};
  while (graph.call_count() < size / 3) kept.push_back(graph.call("aten::mm", {kept.back(), weight}, kTile));
  Argument x = kept.back();
  for (auto skip = kept.rbegin(); skip != kept.rend(); ++skip) {
    x = graph.call("aten::mm", {add(graph, x, *skip), weight}, kTile);
  }
  graph.output(x);
}

void writes_in_place(FunctionBuilder& graph, std::size_t size) {
  Argument cache = graph.input({16, 8});
  const Argument x = graph.input(kTile);
  const Argument rows{std::vector{graph.input({8}, DType::Int64)}};
  while (graph.call_count() < size)
    cache = graph.call("aten::index_put", {cache, rows, scaled(graph, x), {true}}, {16, 8});
  graph.output(cache);
}

/// Views whose indices do not simplify.
void shuffles(FunctionBuilder& graph, std::size_t size) {
  Argument x = graph.input({2, 3, 5});
  while (graph.call_count() < size) {
    x = graph.call("aten::permute_copy", {x, list_argument({2, 1, 0})}, {5, 3, 2});
    x = graph.call("aten::view_copy", {x, list_argument({2, 3, 5})}, {2, 3, 5});
  }
  graph.output(x);
}

/// Each step uses a weight that is computed from that of the step before.
void derived_weights(FunctionBuilder& graph, std::size_t size) {
  Argument x = graph.input(kTile);
  Argument weight = graph.weight(kTile);
  while (graph.call_count() < size) {
    weight = graph.call("aten::tanh", {weight}, kTile);
    x = add(graph, x, weight);
  }
  graph.output(x);
}

struct GraphShape {
  std::string name;
  void (*build)(FunctionBuilder& graph, std::size_t size);
  bool is_delegated;
  /// The smaller of the two sizes whose work is compared.
  std::size_t few_calls = 200;

  FunctionBuilder graph_of(std::size_t size) const {
    FunctionBuilder graph;
    build(graph, size);
    return graph;
  }
  std::vector<std::byte> file_of(const FunctionBuilder& graph) const {
    return is_delegated ? graph.as_delegate() : graph.as_kernel_calls();
  }
};

std::ostream& operator<<(std::ostream& stream, const GraphShape& shape) { return stream << shape.name; }

const std::vector<GraphShape> kGraphShapes{
    {"elementwise_chain", elementwise_chain, false},
    {"layers_with_weights", layers_with_weights, true},
    {"fan_out_and_in", fan_out_and_in, false},
    {"many_outputs", many_outputs, true},
    {"stack_then_unbind", stack_then_unbind, true},
    {"long_skips", long_skips, false},
    {"writes_in_place", writes_in_place, true},
    {"shuffles", shuffles, false},
    // Folding takes quadratic work until the recipes reach their limit.
    {"derived_weights", derived_weights, false, 500}};

using Scaling = ::testing::TestWithParam<GraphShape>;

TEST(WorkToStart, IsAboutLinearInTheCalls) {
  if (!kIsOptimised) GTEST_SKIP() << "Valgrind cannot run a sanitized build";
  if (!can_count_instructions()) GTEST_SKIP() << "it needs Valgrind";
  const auto size_of_small = [](const GraphShape& shape) {
    return runs_long_tests() ? 5'000 : shape.few_calls;
  };
  std::vector<std::vector<std::byte>> files;
  for (const GraphShape& shape : kGraphShapes) {
    const std::size_t size = size_of_small(shape);
    for (const std::size_t calls : {size, 10 * size}) files.push_back(shape.file_of(shape.graph_of(calls)));
  }
  const std::vector<std::int64_t> counts = instructions_to_start(files);
  for (std::size_t i = 0; i < kGraphShapes.size(); ++i) {
    const std::size_t size = size_of_small(kGraphShapes[i]);
    const double small = static_cast<double>(counts.at(2 * i)) / 1e6;
    const double large = static_cast<double>(counts.at(2 * i + 1)) / 1e6;
    std::cout << fmt::format("{}: {:.0f} million instructions for {} calls, {:.0f} for {}: {:.1f} times\n",
                             kGraphShapes[i].name, small, size, large, 10 * size, large / small);
    EXPECT_GT(large, small) << kGraphShapes[i];
    EXPECT_LE(large / small, 12) << kGraphShapes[i];
  }
}

TEST(LargeGraph, OfFiftyThousandCallsRuns) {
  if (!kIsOptimised) GTEST_SKIP() << "it takes minutes in this build";
  FunctionBuilder graph;
  Argument x = graph.input({2});
  while (graph.call_count() < 50'000) x = graph.call("aten::add.Scalar", {x, {1.0}, whole(1)}, {2});
  graph.output(x);
  const std::vector<std::byte> file = graph.as_kernel_calls();
  std::array start{0.0F, 0.5F};
  const Tensor input = Tensor::wrap(start.data(), DType::Float32, {2});
  const Tensor sum = Program::load(file, nullptr, {.device = Device::cpu()}).method().run({&input, 1})[0];
  EXPECT_EQ(static_cast<const float*>(sum.data())[1], 50'000.5F);
}

// Large enough to pass the sizes at which the scheduler takes its short cuts.
TEST_P(Scaling, KeepsTheResults) {
  FunctionBuilder graph = GetParam().graph_of(kIsOptimised ? 800 : 40);
  const std::vector<std::byte> file = GetParam().file_of(graph);
  Method method = Program::load(file, nullptr, {.device = Device::cpu()}).method();
  const std::vector<Tensor> inputs = runtime::sample_inputs(method.inputs());
  EXPECT_EQ(runtime::find_difference(method.run(inputs), interpret_function(graph.function(), inputs),
                                     {1e-4, 1e-4}),
            std::nullopt);
}

INSTANTIATE_TEST_SUITE_P(, Scaling, ::testing::ValuesIn(kGraphShapes),
                         [](const auto& test) { return test.param.name; });

}  // namespace
}  // namespace ingot::testing
