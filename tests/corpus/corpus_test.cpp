#include "support/corpus.h"

#include <gtest/gtest.h>

#include "core/backend.h"
#include "core/os.h"
#include "formats/pte/delegates.h"
#include "formats/pte/migrate.h"
#include "formats/pte/read_method.h"
#include "ingot/error.h"
#include "support/paths.h"

namespace ingot::testing {
namespace {

namespace pte = formats::pte;

class Corpus : public ::testing::TestWithParam<ProgramCase> {
 protected:
  static void expect_right(const std::vector<Tensor>& outputs) {
    EXPECT_EQ(runtime::find_difference(outputs, GetParam().expected(), GetParam().tolerance).value_or(""),
              "");
  }

  static void check_on(std::string_view kind) {
    for (const DeviceInfo& device : Device::list()) {
      if (!device.available || !device.name.starts_with(kind)) continue;
      const Device opened = Device::open(device.name);
      try {
        return check_on(opened);
      } catch (const Error& error) {
        // A device without float64 must refuse such a program, and say why.
        const bool blames_float64 =
            std::string_view(error.what()).find("needs float64") != std::string_view::npos;
        if (opened.backend().capabilities().has_float64 || !blames_float64) throw;
        GTEST_SKIP() << error.what();
      }
    }
    GTEST_SKIP() << "no " << kind << " device";
  }

  static void check_on(Device device) {
    const ProgramCase& test = GetParam();
    Method method =
        Program::load(test.model(), {.device = device, .data_files = test.data_files}).method(test.method);
    const std::vector<Tensor> inputs = test.inputs();
    expect_right(method.run(inputs));
    // A warm call takes another path, and finds the arena as the first one left it.
    method.reset_state();
    expect_right(method.run(inputs));
    const MethodStats stats = method.stats();
    EXPECT_LE(stats.arena_bytes, stats.peak_live_bytes * 13 / 10);
  }
};

TEST_P(Corpus, Interpreter) {
  expect_right(interpret_function(GetParam().read().function, GetParam().inputs()));
}
TEST_P(Corpus, Cpu) { check_on("cpu"); }
TEST_P(Corpus, Cuda) { check_on("cuda"); }
TEST_P(Corpus, Metal) { check_on("metal"); }
TEST_P(Corpus, Vulkan) { check_on("vulkan"); }

class ForeignCorpus : public Corpus {};

TEST_P(ForeignCorpus, Migrates) {
  const pte::File old_file(pte::map_file(GetParam().model()));
  const std::vector<std::byte> migrated =
      pte::migrate(pte::map_file(GetParam().model()), /*with_xnnpack=*/true);
  const pte::File file({migrated, nullptr});
  EXPECT_EQ(file.method_names(), old_file.method_names());
  const int method = file.find_method(GetParam().method);
  for (const pte::Delegate& delegate : file.delegates(method))
    EXPECT_EQ(delegate.backend, pte::kIngotBackend);
  const formats::Routine routine = pte::read_method(file, pte::NamedWeights(file), method);
  EXPECT_EQ(routine.precision, GetParam().read().precision);
  expect_right(interpret_function(routine.function, GetParam().inputs()));
}

std::vector<ProgramCase> foreign_cases() {
  std::vector<ProgramCase> cases = program_cases();
  std::erase_if(cases,
                [](const ProgramCase& test) { return !test.is_mps() && !test.name.starts_with("xnnpack_"); });
  return cases;
}

INSTANTIATE_TEST_SUITE_P(, Corpus, ::testing::ValuesIn(program_cases()), ::testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(, ForeignCorpus, ::testing::ValuesIn(foreign_cases()),
                         ::testing::PrintToStringParamName());

TEST(SharedCorpus, IsAmongTheCases) {
  const std::size_t shared = os::matching_paths(shared_dir() + "/programs/*/*/case.json").size();
  if (shared == 0) GTEST_SKIP() << "only the frozen cases ran: there is no corpus in " << shared_dir();
  EXPECT_GE(program_cases().size(), shared);
}

}  // namespace
}  // namespace ingot::testing
