// What is particular to the metal device. The tests that ask for a quirk need scripts/with-metal-stand-in.
#include <gmock/gmock.h>

#include <thread>

#include "core/cancellation.h"
#include "core/os_memory.h"
#include "devices/metal/api.h"
#include "gpu/gpu_backend.h"
#include "ingot/metal.h"
#include "runtime/constants.h"
#include "support/each_device.h"
#include "support/scoped_variable.h"
#include "support/scratch.h"

namespace ingot::testing {
namespace {

using namespace metal;
using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::ThrowsMessage;

class Metal : public EachDevice {
 protected:
  static Id gpu() {
    static Id found = metal::runtime().create_default_device();
    return found;
  }
  static Owned new_buffer(std::size_t bytes, UInteger options = 0) {
    return adopt(mtl::device::kNewBuffer(gpu(), bytes, static_cast<mtl::ResourceOptions>(options)));
  }
  std::string difference_in(const std::vector<Tensor>& outputs) const {
    return runtime::find_difference(outputs, cnn.expected(), cnn.tolerance).value_or("");
  }

  const ProgramCase cnn = frozen_case("mps/v1.4.1_cnn");
};

class StandIn : public Metal {
 protected:
  void SetUp() override {
    Metal::SetUp();
    if (!IsSkipped() && !device().description().starts_with("Emulated GPU"))
      GTEST_SKIP() << "this is a real GPU";
  }

  static std::size_t live_objects() {
    std::string failure;
    return reinterpret_cast<std::size_t (*)()>(
        os::Library::open({"Metal"}, failure).value().symbol("stand_in_live_objects"))();
  }

  /// All that the command prints, on a system with this quirk.
  std::string output_of(const std::string& quirk, const std::string& arguments) const {
    const std::string line =
        fmt::format("INGOT_STAND_IN={0} '{1}/ingot' {2} >'{3}' 2>&1; echo status $? >>'{3}'", quirk,
                    INGOT_PROGRAMS_DIR, arguments, folder.path("log"));
    EXPECT_EQ(std::system(line.c_str()), 0);
    return file_content(folder.path("log"));
  }
  std::string comparison_on(const std::string& quirk, const std::string& device,
                            const std::string& more = "") const {
    return output_of(quirk, fmt::format("compare '{}' --device {} {}", cnn.model(), device, more));
  }

  ScratchFolder folder;
};

TEST_P(Metal, WorksInAnApplicationsBuffersOnItsQueue) {
  const Tensor given = cnn.inputs()[0];
  const Tensor expected = cnn.expected()[0];
  const std::size_t output_offset = 64 + (given.byte_count() + 15) / 16 * 16;
  const Owned buffer = new_buffer(output_offset + expected.byte_count());
  auto* const bytes = static_cast<std::byte*>(mtl::buffer::kContents(buffer));
  std::memcpy(bytes + 64, given.data(), given.byte_count());
  const std::vector inputs{wrap({buffer.get(), 64}, given.dtype(), given.shape())};
  std::vector outputs{wrap({buffer.get(), output_offset}, expected.dtype(), expected.shape())};
  EXPECT_EQ(buffer_of(outputs[0]).buffer, buffer.get());
  EXPECT_EQ(buffer_of(outputs[0]).offset, output_offset);

  const Owned queue = adopt(mtl::device::kNewQueue(gpu()));
  Method method = load(cnn).method();
  const Event event = method.start(inputs, outputs, queue.get());
  // The application's own next work follows the call, with no word from Ingot.
  const AutoreleasePool pool;
  Id next = mtl::command_queue::kCommandBuffer(queue);
  mtl::command_buffer::kCommit(next);
  mtl::command_buffer::kWait(next);
  EXPECT_EQ(difference_in({Tensor::wrap(bytes + output_offset, expected.dtype(), expected.shape())}), "");
  event.wait();
}

TEST_P(Metal, OrdersCallsOnDifferentQueues) {
  const ProgramCase test = frozen_case("ingot/v2");
  const Program program = load(test);
  const std::vector inputs{test.inputs()[0].to(device())};
  const Owned queue = adopt(mtl::device::kNewQueue(gpu()));
  std::vector<std::vector<std::string>> results;
  for (void* stream : {static_cast<void*>(nullptr), static_cast<void*>(queue.get())}) {
    Method add = program.method("add");
    Method read = program.method_sharing_state("forward", add);
    std::vector<Tensor> outputs;
    read.run(inputs, outputs);
    std::vector<Tensor> unused;
    add.start(inputs, unused, stream);
    read.start(inputs, outputs).wait();
    results.push_back(bytes_of_each(outputs));
  }
  EXPECT_EQ(results[0], results[1]);
}

TEST_P(Metal, RefusesMemoryAndQueuesThatAreNotItsOwn) {
  constexpr UInteger kPrivateStorage = 32;
  const Owned buffer = new_buffer(64);
  const Owned queue = adopt(mtl::device::kNewQueue(gpu()));
  const auto refuses = [](const char* reason) { return ThrowsMessage<Error>(HasSubstr(reason)); };
  EXPECT_THAT([&] { wrap({buffer.get(), 4}, DType::Float32, {16}); }, refuses("outside its storage"));
  EXPECT_THAT([&] { wrap({buffer.get(), 2}, DType::Float32, {1}); }, refuses("whole number"));
  EXPECT_THAT([&] { wrap({new_buffer(64, kPrivateStorage).get()}, DType::Float32, {1}); },
              refuses("shared memory"));
  EXPECT_THAT([&] { wrap({queue.get()}, DType::Float32, {1}); }, refuses("not an MTLBuffer"));
  EXPECT_THAT([&] { wrap({}, DType::Float32, {1}); }, refuses("null"));
  EXPECT_THAT([&] { buffer_of(cnn.inputs()[0]); }, refuses("on cpu"));
  EXPECT_THAT([&] { Tensor::empty(DType::UInt8, {int64_t{1} << 39}, device()); }, refuses("in one piece"));

  Method method = load(cnn).method();
  std::vector<Tensor> outputs;
  const Tensor on_host = cnn.inputs()[0];
  EXPECT_THAT([&] { method.run({&on_host, 1}, outputs, buffer.get()); }, refuses("MTLCommandQueue"));
  const Tensor mislabelled = Tensor::wrap(on_host.data(), on_host.dtype(), on_host.shape(), device());
  EXPECT_THAT([&] { method.run({&mislabelled, 1}); }, refuses("not memory of this Metal device"));
}

TEST_P(Metal, UsesAMappedFilesWeightsWhereTheyLie) {
  const auto count = static_cast<int64_t>(3 * os::page_size());
  std::string content(count + 100, '\0');
  for (std::size_t i = 0; i < content.size(); ++i) content[i] = static_cast<char>(i % 251);
  const ScratchFolder folder;
  const auto file = os::MappedFile::open(folder.write("weights", content));
  const auto on_heap = std::make_shared<const std::string>(content);
  const auto bytes_copied = [&](const void* start, std::size_t offset,
                                const std::shared_ptr<const void>& owner) {
    const auto weight =
        ir::Weight::view({DType::UInt8, {count}}, static_cast<const std::byte*>(start) + offset, owner);
    const std::size_t before = device().memory_use().allocated_bytes;
    const auto storage = runtime::ConstantCache(device()).acquire({&weight, 1}).front();
    const std::size_t copied = device().memory_use().allocated_bytes - before;
    Sample sample;
    sample.expect(ir::constant(sample.graph, weight) + sample.input(DType::UInt8, {count}));
    EXPECT_EQ(disagreement(sample, device()), "");
    return copied;
  };
  EXPECT_EQ(bytes_copied(file->bytes().data(), 48, file), 0);
  EXPECT_EQ(bytes_copied(file->bytes().data(), 50, file), count);
  EXPECT_EQ(bytes_copied(on_heap->data(), 48, on_heap), count);
}

TEST_P(Metal, CutsALongPlanAndCanBeCancelledBetween) {
  struct AtOnce final : CancellationScope {
    bool is_cancelled() override { return true; }
  };
  // Unsplit, one thread makes each of these sums, which is estimated to take long.
  const ScopedVariable unsplit("INGOT_DISABLE", "splitting");
  constexpr int64_t kTerms = 150'000;
  Sample sample;
  ir::Value sums = sample.input(DType::Int32, {7});
  for (int i = 0; i < 3; ++i)
    sums = ir::scatter(sums, sample.input(DType::Int32, {kTerms}), {sample.indices({kTerms}, 7)},
                       ir::ReduceOp::Sum);
  sample.expect(sums);
  DeviceRun run(plan_for(sample.graph, device().backend().capabilities()), device());
  EXPECT_EQ(disagreement(sample, run), "");
  const AtOnce cancellation;
  EXPECT_THAT([&] { run.run(); }, ThrowsMessage<Error>(HasSubstr("cancelled")));
}

TEST_P(StandIn, HasMatricesOfBothHalfTypes) {
  const gpu::Target& target = dynamic_cast<gpu::GpuBackend&>(device().backend()).target();
  EXPECT_TRUE(target.matrices && target.matrices->has_bfloat16);
}

TEST_P(StandIn, SeesEveryObjectReleased) {
  const auto use = [&] {
    Method method = load(cnn).method();
    std::vector<Tensor> outputs;
    method.start(cnn.inputs(), outputs).wait();
    method.profile(cnn.inputs());
    EXPECT_EQ(difference_in(method.run(cnn.inputs())), "");
  };
  use();
  const std::size_t before = live_objects();
  std::thread(use).join();
  EXPECT_EQ(live_objects(), before);
}

TEST_P(StandIn, FailsInTheBackgroundAndWorksAgainAfter) {
  Method method = load(cnn).method();
  method.run(cnn.inputs());
  {
    const ScopedVariable quirk("INGOT_STAND_IN", "background");
    std::vector<Tensor> outputs;
    EXPECT_THAT([&] { method.run(cnn.inputs()); }, ThrowsMessage<Error>(HasSubstr("in the foreground")));
    EXPECT_THAT([&] { method.start(cnn.inputs(), outputs).wait(); },
                ThrowsMessage<Error>(HasSubstr("in the foreground")));
  }
  {
    const ScopedVariable quirk("INGOT_STAND_IN", "no_memory");
    EXPECT_THAT([&] { method.run(cnn.inputs()); }, ThrowsMessage<Error>(HasSubstr("out of memory")));
  }
  EXPECT_EQ(difference_in(method.run(cnn.inputs())), "");
}

TEST_P(StandIn, IsPassedOverUnlessItSufficesAndPassesTheProbes) {
  EXPECT_THAT(comparison_on("none", "auto"), HasSubstr("metal:0 agrees"));
  for (const auto& [quirk, reason] : {std::pair{"virtual", "virtual machine"},
                                      {"simulator", "simulator"},
                                      {"wrong_shuffles", "exchanges values"},
                                      {"fast_math", "loses infinities"}}) {
    EXPECT_THAT(comparison_on(quirk, "auto"),
                AllOf(HasSubstr("passing over metal:0"), HasSubstr(reason), HasSubstr("cpu agrees")));
    EXPECT_THAT(comparison_on(quirk, "metal"), AllOf(HasSubstr(reason), HasSubstr("status 3")));
  }
  EXPECT_THAT(comparison_on("no_gpu", "metal"), AllOf(HasSubstr("finds no GPU"), HasSubstr("status 3")));
}

TEST_P(StandIn, DoesWithoutWhatASystemLacks) {
  for (const char* quirk : {"macos13", "a13"}) {
    for (const char* precision : {"--precision fp16", "--precision bf16"})
      EXPECT_THAT(comparison_on(quirk, "metal", precision),
                  AllOf(HasSubstr("metal:0 agrees"), Not(HasSubstr("without"))));
  }
  EXPECT_THAT(comparison_on("wrong_matrices", "metal", "--precision fp16"),
              AllOf(HasSubstr("without its matrix units"), HasSubstr("metal:0 agrees")));
}

TEST_P(StandIn, IsTuned) {
  const ScopedVariable budget("INGOT_TUNING_SECONDS", "60");
  const ScopedVariable cache("INGOT_CACHE_DIR", folder.path("cache"));
  Sample sample;
  sample.expect(ir::reduce(ir::ReduceOp::Sum, sample.input(DType::Float32, {64, 512}), {1}),
                accumulated(DType::Float32));
  EXPECT_EQ(disagreement(sample, device()), "");
  EXPECT_THAT(os::names_in(folder.path("cache/tuning")), ::testing::SizeIs(1));
}

TEST_P(StandIn, ShowsAFaultThatTheProbesMissInTheReport) {
  EXPECT_THAT(output_of("lost_dispatches", "devices --check --device metal"),
              AllOf(HasSubstr("FAILED functions, float32: variant 0, output 0"),
                    HasSubstr("checks failed on metal:0"), HasSubstr("status 1")));
}

using StandInDeathTest = StandIn;

TEST_P(StandInDeathTest, EndsAProgramThatBreaksMetalsRules) {
  using namespace mtl::compute_command_encoder;
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const Owned queue = adopt(mtl::device::kNewQueue(gpu()));
  EXPECT_DEATH(mtl::command_queue::kCommandBuffer(queue), "no pool");
  const AutoreleasePool pool;
  Id encoder =
      mtl::command_buffer::kEncoder(mtl::command_queue::kCommandBuffer(queue), mtl::DispatchType::Concurrent);
  const std::vector<std::byte> bytes(5000);
  EXPECT_DEATH(mtl::buffer::kLength(queue), "unrecognised selector length");
  Id released = new_buffer(16).get();
  EXPECT_DEATH(mtl::buffer::kLength(released), "released");
  EXPECT_DEATH(kSetBytes(encoder, bytes.data(), bytes.size(), 0), "4,096 bytes");
  EXPECT_DEATH(kSetBytes(encoder, bytes.data(), 8, 31), "31 slots");
  EXPECT_DEATH(kSetSharedBytes(encoder, 24, 0), "multiples of 16");
  EXPECT_DEATH(kSetSharedBytes(encoder, 48 << 10, 0), "maxThreadgroupMemoryLength");
  const Tensor evicted = Tensor::empty(DType::Float32, {4}, device());
  EXPECT_DEATH(*static_cast<volatile float*>(evicted.data()) = 1, "");
  mtl::command_encoder::kEnd(encoder);
}

INGOT_INSTANTIATE_ON(Metal, "metal");
INGOT_INSTANTIATE_ON(StandIn, "metal");
INGOT_INSTANTIATE_ON(StandInDeathTest, "metal");

}  // namespace
}  // namespace ingot::testing
