// Makes each allocation of a load fail in turn.
#include "ingot/checkpoint.h"
#include "stress/allocations.h"
#include "stress/holdings.h"
#include "support/each_device.h"
#include "support/paths.h"

namespace ingot::testing {
namespace {

class Exhaustion : public EachDevice {
 protected:
  /// `load` must throw an Error, or else get by without the memory and return what it always does.
  template <class Load, class Describe>
  static void fail_each_allocation(const Load& load, const Describe& describe) {
    const auto expected = describe(load());
    const Holdings before(device());
    long errors = 0;
    long position = 0;
    for (bool has_failed = true; has_failed; position += is_slow() ? 1 + position / 10 : 1) {
      std::optional<decltype(load())> result;
      try {
        const FailingAllocation failing(position);
        result.emplace(load());
        has_failed = failing.has_failed();
      } catch (const Error& error) {
        ++errors;
        ASSERT_EQ(error.kind(), ErrorKind::Device) << "allocation " << position << ": " << error.what();
      }
      ASSERT_TRUE(!result || describe(*result) == expected) << "allocation " << position;
    }
    EXPECT_GT(errors, 10);
    expect_no_growth(before, device());
    std::cout << errors << " errors in " << position << " allocations\n";
  }
};

TEST_P(Exhaustion, WhileLoadingAProgram) {
  for (const char* name :
       {"mps/v0.2.1_cnn", "mps/int4_linear", "ingot/v1", "plain/v0.6.0_external_weights", "current/loops"}) {
    SCOPED_TRACE(name);
    const ProgramCase test = frozen_case(name);
    const std::string path = test.model();
    const LoadOptions options{.device = device(), .data_files = test.data_files};
    fail_each_allocation([&] { return Program::load(path, options).method(); },
                         [](const Method& method) { return method.inputs().size(); });
  }
}

TEST_P(Exhaustion, WhileCompilingAndRunning) {
  std::vector<std::string> names{"plain/external_weights", "plain/mutable_buffer_initialised"};
  if (runs_long_tests()) names.insert(names.end(), {"ingot/v1", "current/shape_from_data"});
  for (const std::string& name : names) {
    SCOPED_TRACE(name);
    const ProgramCase test = frozen_case(name);
    const std::string path = test.model();
    const LoadOptions options{.device = device(), .data_files = test.data_files};
    const std::vector<Tensor> inputs = test.inputs();
    const auto first_call = [&] { return Program::load(path, options).method().run(inputs); };
    // A driver's compiler does not survive a failed allocation. An instance that holds the kernels keeps it
    // out.
    Method holder = Program::load(path, options).method();
    if (device() != Device::cpu()) holder.run(inputs);
    fail_each_allocation(first_call, bytes_of_each);
  }
}

TEST_P(Exhaustion, LeavesAMethodUsable) {
  const ProgramCase test = frozen_case("plain/external_weights");
  const Program program = load(test);
  const std::vector<Tensor> inputs = test.inputs();
  Method holder = program.method();
  const std::vector<std::string> expected = bytes_of_each(holder.run(inputs));
  bool has_failed = true;
  for (long position = 0; has_failed; position += 1 + position / (is_slow() ? 10 : 200)) {
    Method method = program.method();
    try {
      const FailingAllocation failing(position);
      method.run(inputs);
      has_failed = failing.has_failed();
    } catch (const Error&) {
      ASSERT_TRUE(bytes_of_each(method.run(inputs)) == expected) << "allocation " << position;
    }
  }
}

TEST_P(Exhaustion, WhileLoadingACheckpoint) {
  for (const char* name : {"sample.pt", "sample.safetensors"}) {
    SCOPED_TRACE(name);
    const std::string path = test_data_dir() + "/checkpoints/" + name;
    const checkpoint::LoadOptions options{.map_location = device()};
    fail_each_allocation([&] { return checkpoint::File::open(path).load_tensors(options); },
                         [](const std::map<std::string, Tensor>& tensors) {
                           std::vector<Tensor> values;
                           for (const auto& [key, tensor] : tensors) values.push_back(tensor);
                           return bytes_of_each(values);
                         });
  }
}

INGOT_INSTANTIATE_ON(Exhaustion, "cpu", "cuda", "vulkan");

}  // namespace
}  // namespace ingot::testing
