// NVRTC needs no GPU, so these run everywhere.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <deque>
#include <set>

#include "core/disk_cache.h"
#include "core/fail.h"
#include "core/sizes/trace.h"
#include "devices/cuda/compiler.h"
#include "devices/cuda/nvrtc.h"
#include "devices/cuda/printer.h"
#include "gpu/launch_groups.h"
#include "gpu/writers/tiled_product.h"
#include "ingot/error.h"
#include "passes/optimize.h"
#include "support/architectures.h"
#include "support/corpus.h"
#include "support/device_cases.h"
#include "support/scoped_variable.h"
#include "support/scratch.h"

namespace ingot::testing {
namespace {

cuda::Target hopper() { return cuda::Target::describe(90, 132, 227 << 10); }

/// Gathers the CUDA kernels of many graphs, to compile each once.
class KernelSet {
 public:
  explicit KernelSet(cuda::Target target) : target_(target) {}

  /// Takes the variant of this rank, or the last if there are fewer.
  void add(const ir::Graph& graph, std::size_t rank = 0, bool allow_tf32 = false) {
    const Capabilities& device = target_.capabilities;
    const schedule::Plan plan = schedule::make_plan(passes::optimize(graph, device), device);
    const gpu::Context context{plan, target_};
    const gpu::LaunchGroups launches = gpu::group_launches(context, allow_tf32);
    for (const gpu::LaunchGroup& group : launches.groups) {
      const gpu::Variant& variant = group.variants[std::min(rank, group.variants.size() - 1)];
      gpu::Source source(gpu::write_launch(context, launches.sites[group.first_site].kernels, variant).code,
                         variant.name, cuda::print_kernel);
      EXPECT_LE(source.needs.shared_bytes, device.shared_memory_bytes) << source.text;
      variant_names_.insert(variant.name);
      if (seen_.insert(source.digest).second) pointers_.push_back(&sources_.emplace_back(std::move(source)));
    }
  }

  const std::set<std::string>& variant_names() const { return variant_names_; }

  void expect_compiles() const {
    ASSERT_FALSE(pointers_.empty());
    for (const auto& binary : cuda::Compiler(target_).compile(pointers_)) {
      ASSERT_NE(binary, nullptr);
      EXPECT_TRUE(binary->code.starts_with("\177ELF")) << binary->errors;
      // The bank of __constant__ variables, which adds some 0.1 us to each launch even if none is read.
      EXPECT_EQ(binary->code.find(".nv.constant3"), std::string::npos);
    }
  }

 private:
  cuda::Target target_;
  std::set<Digest> seen_;
  std::set<std::string> variant_names_;
  std::deque<gpu::Source> sources_;
  std::vector<const gpu::Source*> pointers_;
};

class NvrtcCompiles : public ::testing::Test {
 protected:
  void SetUp() override {
    try {
      cuda::Nvrtc::for_architecture(hopper().architecture);
    } catch (const Error& error) {
      GTEST_SKIP() << error.what();
    }
  }
};

TEST(HopperProducts, AreNotStreamedIfTheirRowsAreUnaligned) {
  const auto first_choice = [](int64_t columns) {
    ir::Graph graph;
    const ir::Value left = ir::input(graph, {DType::Float16, {256, 768}});
    graph.outputs = {ir::matmul_transposed(left, ir::input(graph, {DType::Float16, {columns, 768}})).id};
    KernelSet kernels(hopper());
    kernels.add(graph);
    return *kernels.variant_names().begin();
  };
  EXPECT_THAT(first_choice(50'256), ::testing::StartsWith("streamed"));
  EXPECT_THAT(first_choice(50'257), ::testing::StartsWith("wgmma"));
}

TEST_F(NvrtcCompiles, EveryKernelOfTheCorpus) {
  KernelSet kernels(hopper());
  for (const ProgramCase& program : program_cases()) kernels.add(program.lower().graph);
  kernels.expect_compiles();
}

TEST_F(NvrtcCompiles, TensorCoreKernelsForHopper) {
  KernelSet kernels(hopper());
  for (const char* name : {"resnet50", "bert_base", "llama_135m", "llama_1b_int4"})
    kernels.add(miniature(name));
  kernels.add(miniature("vit_b16"), 3);
  kernels.expect_compiles();
}

TEST_F(NvrtcCompiles, TheKernelsThatLargeProblemsGet) {
  KernelSet kernels(hopper());
  kernels.add(encoder_layer(DType::BFloat16, 32, 2048));
  for (const DType dtype : {DType::Float16, DType::Float32}) {
    ir::Graph graph;
    const ir::Value left = ir::input(graph, {dtype, {4096, 4096}});
    graph.outputs = {ir::matmul_transposed(left, ir::input(graph, {dtype, {4096, 4096}})).id};
    kernels.add(graph);
  }
  kernels.add(encoder_layer(DType::Float32, 2, 512));
  ir::Graph sort;
  sort.outputs = {ir::argsort(ir::input(sort, {DType::BFloat16, {1 << 20}}), 0, true).id};
  kernels.add(sort);
  for (const char* pattern :
       {"streamed attention.*", "streamed [0-9].*", "mma in parts.*", "attention, .*", "counting sort.*"})
    EXPECT_THAT(kernels.variant_names(), ::testing::Contains(::testing::MatchesRegex(pattern)));
  kernels.expect_compiles();
}

TEST_F(NvrtcCompiles, AttentionOverLongCaches) {
  KernelSet kernels(hopper());
  for (const DeviceCase& entry : device_cases()) {
    if (!entry.name.starts_with("long cache")) continue;
    Sample sample;
    entry.build(sample);
    kernels.add(sample.graph);
  }
  kernels.expect_compiles();
}

TEST_F(NvrtcCompiles, SumsOfNarrowProductsWhoseSizesVary) {
  const cuda::Target target = hopper();
  SizeTrace trace;
  const Size depth = 8 * trace.add_symbol(25, {5, 512});
  ir::Graph graph;
  const ir::Value left = ir::input(graph, {DType::Int8, {depth, depth}});
  graph.outputs = {ir::matmul_transposed(left, ir::input(graph, {DType::Int8, {depth, depth}})).id};
  const schedule::Plan plan =
      schedule::make_plan(passes::optimize(graph, target.capabilities), target.capabilities);
  const gpu::Context context{plan, target};
  const gpu::LaunchGroups launches = gpu::group_launches(context, false);
  const gpu::Code code =
      gpu::write_launch(context, launches.sites[0].kernels, launches.groups[0].variants[0]).code;
  // NVRTC 13.0 crashed on a wrap after each addition.
  const auto wraps_a_sum = [&](const gpu::Node& node) {
    return node.op == gpu::Op::Narrow && code[node.operands[0]].op == gpu::Op::Binary &&
           code[node.operands[0]].immediate == static_cast<int>(ir::ElementOp::Add);
  };
  EXPECT_EQ(std::count_if(code.nodes.begin(), code.nodes.end(), wraps_a_sum), 0);
  const gpu::Source source(code, "", cuda::print_kernel);
  EXPECT_EQ(cuda::Compiler(target).compile(std::array{&source})[0]->errors, "");
}

TEST_F(NvrtcCompiles, TensorCoreKernelsWhoseSizesVary) {
  KernelSet kernels(hopper());
  SizeTrace trace;
  const Size batch = trace.add_symbol(3, {2, 4});
  kernels.add(encoder_layer(DType::Float16, batch, trace.add_symbol(100, {33, 128})));
  kernels.expect_compiles();
}

TEST_F(NvrtcCompiles, NothingThatAPreparedFolderHolds) {
  const ScratchFolder folder;
  const ScopedVariable cache("INGOT_CACHE_DIR", folder.path("cache"));
  const auto without_nvrtc = []([[maybe_unused]] int architecture) -> const cuda::Nvrtc& {
    fail_device("no NVRTC was found");
  };
  const auto source_for = [](int64_t count) {
    ir::Graph graph;
    graph.outputs = {(-ir::input(graph, {DType::Float32, {count}})).id};
    const cuda::Target target = hopper();
    const schedule::Plan plan = schedule::make_plan(graph, target.capabilities);
    const gpu::LaunchGroups launches = gpu::group_launches({plan, target}, false);
    return gpu::Source(
        gpu::write_launch({plan, target}, launches.sites[0].kernels, launches.groups[0].variants[0]).code,
        "negation", cuda::print_kernel);
  };
  const gpu::Source held = source_for(6);
  const gpu::Source other = source_for(10);
  const std::string code = cuda::Compiler(hopper()).compile(std::array{&held})[0]->code;
  EXPECT_THROW(cuda::Compiler(hopper(), without_nvrtc), Error);

  disk_cache::mark_prepared("a GPU", "a GPU");
  const cuda::Compiler compiler(hopper(), without_nvrtc);
  EXPECT_EQ(compiler.compile(std::array{&held})[0]->code, code);
  EXPECT_THAT(
      [&] { compiler.compile(std::array{&other}); },
      ::testing::ThrowsMessage<Error>(::testing::HasSubstr("lacks the kernel 'negation', and no NVRTC")));
}

TEST_F(NvrtcCompiles, WideTilesWithTheirSumsInRegisters) {
  const cuda::Target target = hopper();
  ir::Graph graph;
  const ir::Value x = ir::input(graph, {DType::Float16, {4096, 4096}});
  graph.outputs = {ir::matmul_transposed(x, ir::input(graph, x.type())).id};
  const schedule::Plan plan =
      schedule::make_plan(passes::optimize(graph, target.capabilities), target.capabilities);
  const gpu::Context context{plan, target};
  for (const gpu::Engine engine : {gpu::Engine::Warpgroups, gpu::Engine::Subgroups}) {
    const bool on_warpgroups = engine == gpu::Engine::Warpgroups;
    const gpu::ProductTiling tiling{128, 256, on_warpgroups ? 8 : 2, on_warpgroups ? 1 : 4, 1, engine, 64, 1,
                                    1,   4};
    const gpu::Variant variant{
        "", {256}, [&](gpu::Emitter& emitter) { return write_tiled_product(emitter, tiling); }};
    const gpu::Source source(gpu::write_launch(context, std::array{&plan.kernels[0]}, variant).code, "",
                             cuda::print_kernel);
    // A record of the binary's attributes: its tag and length, the function, and the bytes of its stack
    // frame.
    const std::string code = cuda::Compiler(target).compile(std::array{&source})[0]->code;
    const std::size_t record = code.find(std::string_view("\x04\x11\x08\x00", 4));
    ASSERT_NE(record, std::string::npos);
    EXPECT_EQ(code.substr(record + 8, 4), std::string(4, '\0')) << (on_warpgroups ? "wgmma" : "mma");
  }
}

TEST_F(NvrtcCompiles, KernelsForOlderGpus) {
  for (const cuda::Target& target :
       {cuda::Target::describe(75, 40, 64 << 10), cuda::Target::describe(86, 82, 99 << 10)}) {
    KernelSet kernels(target);
    kernels.add(miniature("bert_base"));
    kernels.add(frozen_case("mps/conv2d").lower().graph, 0, /*allow_tf32=*/true);
    kernels.expect_compiles();
  }
}

}  // namespace
}  // namespace ingot::testing
