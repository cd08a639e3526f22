#include <gmock/gmock.h>
#include <sys/resource.h>

#include <fstream>

#include "large/program_writer.h"
#include "ops/lower.h"
#include "support/each_device.h"
#include "support/scoped_variable.h"
#include "support/scratch.h"

namespace ingot::testing {
namespace {

using formats::list_argument;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

void run_once(const std::vector<std::byte>& file, Device device = Device::cpu()) {
  Method method = Program::load(file, nullptr, {.device = device}).method();
  method.run(runtime::sample_inputs(method.inputs()));
}

long peak_megabytes() {
  rusage usage{};
  ::getrusage(RUSAGE_SELF, &usage);
  return usage.ru_maxrss >> 10;
}

void expect_refusal(const std::vector<std::byte>& file, const std::string& reason,
                    Device device = Device::cpu()) {
  const long peak = peak_megabytes();
  const std::size_t device_peak = device.memory_use().peak_bytes;
  EXPECT_THAT([&] { run_once(file, device); }, ThrowsMessage<Error>(HasSubstr(reason)));
  EXPECT_LT(peak_megabytes() - peak, kIsOptimised ? 200 : 800);
  EXPECT_LT(device.memory_use().peak_bytes - device_peak, 1 << 20);
}

/// Keeps `count` running sums of a broadcast input, which takes memory that the file does not.
std::vector<std::byte> program_with_temporaries(int count, const Shape& shape) {
  FunctionBuilder graph;
  const ops::Argument x = graph.input({1, 1});
  std::vector<ops::Argument> sums;
  ops::Argument large = graph.call("aten::expand_copy", {x, list_argument(shape), {false}}, shape);
  for (int step = 0; step < count; ++step) {
    sums.push_back(large = graph.call("aten::cumsum", {large, {int64_t{step % 2}}, {}}, shape));
  }
  const ops::Argument all = graph.call("aten::cat", {{sums}, {int64_t{0}}}, {count * shape[0], shape[1]});
  graph.output(graph.call("aten::amax", {all, list_argument({0, 1}), {false}}, {}));
  return graph.as_delegate();
}

using MemoryLimit = EachDevice;

TEST_P(MemoryLimit, RefusesTerabytesBeforeTakingAny) {
  expect_refusal(program_with_temporaries(2, {1 << 20, 1 << 20}), "bytes of memory, and the limit is",
                 device());

  FunctionBuilder huge_input;
  huge_input.output(huge_input.input({1 << 20, 1 << 20}));
  expect_refusal(huge_input.as_delegate(), "bytes of memory, and the limit is", device());
}

TEST_P(MemoryLimit, CountsWeightsThatAreYetToBeComputed) {
  FunctionBuilder graph;
  const Shape shape{1 << 12, 1 << 12};
  ops::Argument x =
      graph.call("aten::expand_copy", {graph.input({1, 1}), list_argument(shape), {false}}, shape);
  for (int weight = 0; weight < 40; ++weight) {
    const ops::Argument wide =
        graph.call("aten::expand_copy", {graph.weight({1, 1 << 12}), list_argument(shape), {false}}, shape);
    x = graph.call("aten::mul.Tensor", {x, graph.call("aten::cumsum", {wide, {int64_t{0}}, {}}, shape)},
                   shape);
  }
  graph.output(x);
  const ScopedVariable limit("INGOT_MEMORY_LIMIT", "1G");
  expect_refusal(graph.as_delegate(), "the limit is 1073741824", device());
}

INGOT_INSTANTIATE_ON(MemoryLimit, "cpu", "cuda", "vulkan");

TEST(Limits, OfMemoryCanBeSet) {
  const std::vector<std::byte> file = program_with_temporaries(2, {512, 512});
  for (const char* enough : {"", "64M", "1T", "67108864"}) {
    const ScopedVariable limit("INGOT_MEMORY_LIMIT", enough);
    EXPECT_NO_THROW(run_once(file)) << enough;
  }
  for (const char* wrong : {"much", "4GB", "-1", "1.5G", "99999999999T"}) {
    const ScopedVariable limit("INGOT_MEMORY_LIMIT", wrong);
    expect_refusal(file, "INGOT_MEMORY_LIMIT is");
  }
  const ScopedVariable limit("INGOT_MEMORY_LIMIT", "512K");
  expect_refusal(file, "the limit is 524288");
  const Tensor first = Tensor::empty(DType::UInt8, {300'000});
  EXPECT_THAT([] { Tensor::empty(DType::UInt8, {300'000}); },
              ThrowsMessage<Error>(HasSubstr("out of memory")));
}

TEST(Limits, OfRank) {
  for (const int rank : {16, 17}) {
    FunctionBuilder graph;
    graph.output(graph.call("aten::relu", {graph.input(Shape(rank, 1))}, Shape(rank, 1)));
    rank == 16 ? run_once(graph.as_kernel_calls())
               : expect_refusal(graph.as_kernel_calls(), "17 dims; the limit is 16");
  }
}

/// `depth` calls of `control`, each inside the one before, whose conditions are always true.
std::vector<std::byte> nested_program(const char* control, int depth) {
  FunctionBuilder graph;
  graph.output(graph.call("aten::relu", {graph.input({2})}, {2}));
  for (int level = 0; level < depth; ++level) {
    ops::Call call = formats::make_call(control, {{true}}, {});
    call.blocks.push_back(std::move(graph.function().body));
    graph.function().body = {std::move(call)};
  }
  return graph.as_delegate();
}

TEST(Limits, OfNestingAndLoops) {
  run_once(nested_program("ingot::if", 64));
  expect_refusal(nested_program("ingot::if", 65), "more than 64 deep");
  const std::vector<std::byte> loops = nested_program("ingot::do_while", 3);
  Method endless = Program::load(loops, nullptr, {.device = Device::cpu(), .max_trips = 500}).method();
  EXPECT_THAT([&] { endless.run(runtime::sample_inputs(endless.inputs())); },
              ThrowsMessage<Error>(HasSubstr("loops ran more than 500 times")));
  if (kIsOptimised) expect_refusal(loops, "loops ran more than 1000000 times");
}

TEST(Limits, OfCallsWithLoopsUnrolled) {
  if (!kIsOptimised) GTEST_SKIP() << "four million calls take minutes in this build";
  FunctionBuilder graph;
  const ops::Argument x = graph.input({2});
  graph.output(x);
  ops::Call loop = formats::make_call("ingot::do_while", {{true}}, {});
  loop.blocks.emplace_back(2'000, formats::make_call("ingot::assign", {x}, graph.function().inputs));
  graph.function().body = {loop};
  const std::vector<ValueType> inputs{{DType::Float32, {2}}};
  EXPECT_THAT([&] { ops::lower(graph.function(), inputs); },
              ThrowsMessage<Error>(HasSubstr("more than 4000000 calls and primitives")));
  expect_refusal(graph.as_delegate(), "loops ran more than 1000000 times");
}

TEST(Limits, OfADelegateThatIsCalledOverAndOver) {
  if (!kIsOptimised) GTEST_SKIP() << "it takes a minute in this build";
  FunctionBuilder graph;
  ops::Argument x = graph.input({2});
  while (graph.call_count() < 2'000) x = graph.call("aten::relu", {x}, {2});
  graph.output(x);
  expect_refusal(graph.as_delegate(20'000), "unfolds to more than");
}

TEST(Limits, OfAListThatIsNamedOverAndOver) {
  if (!kIsOptimised) GTEST_SKIP() << "it takes a quarter of a minute in this build";
  for (const bool by_instructions : {false, true}) {
    ProgramTables tables;
    const int x = tables.tensor({DType::Float32, {2}});
    const int list = tables.integer_list(std::vector<int64_t>(30'000, x));
    for (int time = 0; time < 30'000; ++time) {
      by_instructions ? tables.call_kernel("aten::cat.out", {list, x, x}) : void(tables.repeat(list));
    }
    expect_refusal(tables.finish({x}, {x}), "unfolds to more than");
  }
}

// The file is sparse: only the row that is looked up is ever read.
TEST(Limits, LetAModelOfFiveGigabytesRun) {
  constexpr int64_t kRows = 5 << 20;
  constexpr int64_t kWidth = 256;
  FunctionBuilder graph;
  const ops::Argument table = graph.named_weight({kRows, kWidth}, "table");
  graph.output(graph.call("aten::embedding",
                          {table, graph.input({1}, DType::Int64), {int64_t{-1}}, {false}, {false}},
                          {1, kWidth}));
  const std::vector<std::byte> head = graph.as_delegate();
  const ScratchFolder folder;
  const std::string path = folder.write("large.pte", formats::as_text(head));
  const float last = 42;
  std::fstream(path, std::ios::in | std::ios::out | std::ios::binary)
      .seekp(std::ssize(head) + (kRows * kWidth - 1) * int64_t{sizeof last})
      .write(reinterpret_cast<const char*>(&last), sizeof last);

  Method method = Program::load(path, {.device = Device::cpu()}).method();
  const Tensor row = method.run(runtime::sample_inputs(method.inputs(), kRows - 1))[0];
  EXPECT_EQ(static_cast<const float*>(row.data())[kWidth - 1], last);
}

}  // namespace
}  // namespace ingot::testing
