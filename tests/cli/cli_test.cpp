#include <gmock/gmock.h>
#include <sys/wait.h>

#include <cstdlib>

#include "core/fail.h"
#include "core/os.h"
#include "formats/npy/npy.h"
#include "ingot/checkpoint.h"
#include "runtime/constants.h"
#include "support/corpus.h"
#include "support/scratch.h"

namespace ingot::testing {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

class Cli : public ::testing::Test {
 protected:
  struct Outcome {
    int status;
    std::string out;
    std::string err;
  };

  Outcome start(const std::string& program, const std::vector<std::string>& arguments,
                const std::string& environment = "") const {
    std::string line =
        fmt::format("cd '{}' && {} '{}/{}'", folder.path(), environment, INGOT_PROGRAMS_DIR, program);
    for (const std::string& argument : arguments) line += " '" + argument + "'";
    const int status = std::system((line + fmt::format(" >'{0}/out' 2>'{0}/err'", logs.path())).c_str());
    return {WEXITSTATUS(status), file_content(logs.path("out")), file_content(logs.path("err"))};
  }
  Outcome ingot(const std::vector<std::string>& arguments) const { return start("ingot", arguments); }
  Outcome old_runner(std::vector<std::string> arguments) const {
    arguments.emplace_back("--device=cpu");
    return start("mps_executor_runner", arguments);
  }

  Outcome run_case(const ProgramCase& test, const std::string& model,
                   std::vector<std::string> more = {}) const {
    more.insert(more.begin(), "run");
    for (std::size_t i = 0; i < test.inputs().size(); ++i) {
      more.insert(more.end(), {"--input", fmt::format("{}/input{}.npy", test.folder, i)});
    }
    more.insert(more.end(), {model, "--device", "cpu", "--output-dir", "results/new"});
    return ingot(more);
  }

  void expect_outputs_of(const ProgramCase& test) const {
    std::vector<Tensor> outputs;
    for (const std::string& path : os::matching_paths(folder.path("results/new/*"))) {
      outputs.push_back(formats::npy::load(path));
    }
    EXPECT_EQ(runtime::find_difference(outputs, test.expected(), test.tolerance), std::nullopt);
  }

  static void expect_failure(const Outcome& outcome, int status, const std::string& reason) {
    EXPECT_EQ(outcome.status, status) << outcome.err;
    EXPECT_THAT(outcome.err, HasSubstr(reason));
  }

  ScratchFolder folder;
  ScratchFolder logs;
  const ProgramCase cnn = frozen_case("mps/v1.4.1_cnn");
};

TEST_F(Cli, RunWritesTheOutputs) {
  const ProgramCase test = frozen_case("mps/compare_tensors");
  EXPECT_EQ(run_case(test, test.model()).status, 0);
  expect_outputs_of(test);
}

TEST_F(Cli, RunTakesWeightsFromADataFileOrACheckpoint) {
  const ProgramCase test = frozen_case("plain/external_weights");
  expect_failure(run_case(test, test.model()), 2, "--data");
  EXPECT_EQ(run_case(test, test.model(), {"--data", test.data_files[0]}).status, 0);
  expect_outputs_of(test);

  std::map<std::string, Tensor> weights;
  const formats::Routine routine = test.read();
  for (const ops::Variable& variable : routine.function.variables) {
    if (!variable.name.empty()) weights[variable.name] = runtime::host_tensor(variable.weight);
  }
  checkpoint::save(weights, folder.path("weights.pt"));
  EXPECT_EQ(run_case(test, test.model(), {"--weights", "weights.pt"}).status, 0);
  expect_outputs_of(test);
}

TEST_F(Cli, BadInputIsNamedAndLeavesNoFile) {
  const std::string whole = file_content(cnn.model());
  std::string unknown = file_content(frozen_case("plain/cond_true").model());
  unknown.replace(unknown.find("aten::"), 4, "my\033c");
  const std::string wrong_input = frozen_program("mps/clamp/input0.npy");

  expect_failure(run_case(cnn, "absent.pte"), 2, "absent.pte");
  expect_failure(run_case(cnn, logs.write("cut.pte", whole.substr(0, whole.size() / 2))), 2, "truncated");
  expect_failure(run_case(cnn, logs.write("empty.pte", "")), 2, "empty.pte: the file is empty");
  expect_failure(run_case(cnn, logs.write("unknown.pte", unknown)), 2, "my\\x1bc::");
  expect_failure(run_case(cnn, frozen_program("special/beside_unknown.pte")), 2, "UnknownBackend");
  expect_failure(run_case(cnn, cnn.model(), {"--input", wrong_input}), 2, "but was given 2");
  expect_failure(run_case(cnn, cnn.model(), {"--precision", "fp7"}), 2, "fp7");
  expect_failure(ingot({"run", cnn.model(), "--input", wrong_input}), 2, wrong_input + ": input 0 is");
  expect_failure(ingot({"run", cnn.model(), "--device", "abacus"}), 2, "abacus");
  expect_failure(ingot({"run", cnn.model(), "--device", "cuda:99"}), 3, "cuda");
  expect_failure(ingot({"run"}), 2, "MODEL");
  expect_failure(ingot({}), 2, "Usage");
  EXPECT_THAT(folder.names(), ElementsAre());
}

TEST_F(Cli, VerifyChecksEveryTestCase) {
  const auto verify = [&](const std::string& name, const std::string& flag = "--precision=default") {
    return ingot({"verify", frozen_program("bundled/" + name + ".bpte"), "--device", "cpu", flag});
  };
  for (const char* name : {"mps_backend_partitioner", "mps_mlp_float16", "plain_two_test_sets"}) {
    EXPECT_EQ(verify(name).status, 0) << name;
  }
  EXPECT_THAT(verify("mps_three_test_sets").out, HasSubstr("3 of 3"));
  const Outcome wrong = verify("wrong_expected");
  expect_failure(wrong, 1, "output 0 differs in 1 of");
  EXPECT_THAT(wrong.err, AllOf(HasSubstr("most at ["), HasSubstr("off by 1 ")));
  EXPECT_EQ(verify("wrong_expected", "--atol=1.5").status, 0);
  expect_failure(ingot({"verify", cnn.model()}), 2, "no test cases");
}

TEST_F(Cli, BenchAndProfileNeedNoInputs) {
  const std::string llama = frozen_case("mps/llama_kv_cache_fp16").model();
  const Outcome bench = ingot({"bench", llama, "--device", "cpu", "--runs", "2", "--json"});
  for (const char* key : {"median_us", "p99_us", "load_ms", "kernels", "device_bytes"}) {
    EXPECT_THAT(bench.out, ::testing::ContainsRegex(fmt::format("\"{}\": [0-9.]*[1-9]", key)));
  }
  EXPECT_THAT(ingot({"profile", cnn.model(), "--device", "cpu", "--runs", "1"}).out,
              AllOf(HasSubstr("GB/s"), HasSubstr("convolution")));
}

TEST_F(Cli, ProfileNamesModulesAfterWeightsAndNeverWritesOverItsInput) {
  const ProgramCase test = frozen_case("plain/external_weights");
  folder.write("model.pte", file_content(test.model()));
  const auto profile = [&](const std::string& trace) {
    return ingot({"profile", "model.pte", "--data", test.data_files[0], "--device=cpu", "--runs=1", "--json",
                  "--trace", trace});
  };
  EXPECT_THAT(profile("trace.json").out, ::testing::ContainsRegex(R"("modules": \["[a-z0-9])"));
  expect_failure(profile("./model.pte"), 2, "the file being read");
  expect_failure(profile("absent/trace.json"), 2, "absent/trace.json");
  EXPECT_THAT(folder.names(), ElementsAre("model.pte", "trace.json"));
}

TEST_F(Cli, CompareGivesItsVerdictInTheStatus) {
  const Outcome agreed = ingot({"compare", cnn.model(), "--device=cpu"});
  EXPECT_EQ(agreed.status, 0);
  EXPECT_THAT(agreed.out, HasSubstr("cpu agrees with the interpreter"));
  const Outcome rounded =
      ingot({"compare", cnn.model(), "--device=cpu", "--precision=bf16", "--rtol=1e-5", "--atol=1e-5"});
  EXPECT_EQ(rounded.status, 1);
  EXPECT_THAT(rounded.out, ::testing::ContainsRegex("first departs .* at #[0-9]+ aten::convolution"));
  // The generated inputs are partly negative.
  const Outcome nan = ingot({"compare", frozen_case("mps/unary_exp_log").model(), "--device=cpu"});
  EXPECT_EQ(nan.status, 1);
  EXPECT_THAT(nan.out, HasSubstr("the first NaN is made by"));
  expect_failure(ingot({"compare", cnn.model(), "--input", frozen_program("mps/clamp/input0.npy")}), 2,
                 "input 0 is");
}

TEST_F(Cli, InspectDrawsOnlyPrograms) {
  EXPECT_THAT(ingot({"inspect", cnn.model(), "--html", "--device=cpu"}).out,
              AllOf(::testing::StartsWith("<!DOCTYPE html>"), HasSubstr(R"("name":"aten::convolution")")));
  expect_failure(ingot({"inspect", cnn.model(), "--html", "--json"}), 2, "excludes");
  expect_failure(ingot({"inspect", logs.write("weights.pt", "PK"), "--html"}), 2, "--html draws programs");
  expect_failure(ingot({"inspect", logs.write("empty.pte", ""), "--html"}), 2, "the file is empty");
}

TEST_F(Cli, InspectDescribesWhatItCannotRunToo) {
  const std::string mixed = frozen_program("special/beside_unknown.pte");
  EXPECT_THAT(ingot({"inspect", mixed}).out,
              AllOf(HasSubstr("method forward(float32[4, 6]) -> (float32[4, 6])"), HasSubstr("aten::tan"),
                    HasSubstr("cannot run: UnknownBackend"), HasSubstr("ingot migrate")));
  EXPECT_THAT(ingot({"inspect", mixed, "--json"}).out, HasSubstr(R"("aten::tan": 1})"));
  EXPECT_THAT(ingot({"inspect", frozen_case("plain/external_weights").model()}).out,
              AllOf(HasSubstr("--data"), Not(HasSubstr("migrate"))));
}

TEST_F(Cli, DevicesListsEveryKind) {
  EXPECT_THAT(ingot({"devices"}).out, AllOf(HasSubstr("cpu"), HasSubstr("cuda"), HasSubstr("vulkan")));
}

TEST_F(Cli, MigrateWritesAProgramThatRunsWithoutANotice) {
  EXPECT_EQ(ingot({"migrate", cnn.model(), "new.pte", "--device", "cpu"}).status, 0);
  EXPECT_EQ(run_case(cnn, "new.pte").err, "");
  expect_outputs_of(cnn);

  const Outcome mixed =
      ingot({"migrate", frozen_program("special/beside_unknown.pte"), "mixed.pte", "--device=cpu"});
  EXPECT_EQ(mixed.status, 0);
  EXPECT_THAT(mixed.err, HasSubstr("delegate by delegate"));
}

TEST_F(Cli, MigrateLosesNothing) {
  const std::string whole = file_content(cnn.model());
  folder.write("old.pte", whole);
  expect_failure(ingot({"migrate", "old.pte", "./old.pte"}), 2, "the file being read");
  expect_failure(ingot({"migrate", frozen_case("plain/cond_true").model(), "old.pte"}), 2, "no MPS delegate");
  expect_failure(ingot({"migrate", frozen_case("ingot/v1").model(), "old.pte"}), 2, "already migrated");
  expect_failure(ingot({"migrate", "old.pte", "absent/new.pte", "--device=cpu"}), 2, "absent/new.pte");
  EXPECT_THAT(folder.names(), ElementsAre("old.pte"));
  EXPECT_EQ(file_content(folder.path("old.pte")), whole);
}

TEST_F(Cli, TheMpsNoticeComesOnceAndCanBeTurnedOff) {
  const ProgramCase test = frozen_case("mps/many_delegates");
  EXPECT_EQ(run_case(test, test.model()).err,
            "ingot: the MPSBackend delegate is deprecated since Ingot 0.1; such files keep running, and "
            "`ingot migrate OLD.pte NEW.pte` converts them\n");
  EXPECT_EQ(
      start("ingot", {"bench", test.model(), "--runs=1", "--device=cpu"}, "INGOT_DEPRECATION_WARNINGS=0").err,
      "");
}

TEST_F(Cli, TheOldRunnerDumpsWhereItIsTold) {
  const std::vector<std::string> dump{"--model_path", cnn.model(), "--dump_outputs", "--etdump_path=a.etdp",
                                      "--debug_output_path=b.bin"};
  std::vector<std::string> cramped = dump;
  cramped.emplace_back("--debug_buffer_size=4");
  expect_failure(old_runner(cramped), 2, "raise --debug_buffer_size");
  EXPECT_THAT(folder.names(), ElementsAre());
  EXPECT_EQ(old_runner(dump).status, 0);
  EXPECT_EQ(file_content(folder.path("a.etdp")).substr(8, 4), "ED00");
  EXPECT_EQ(file_content(folder.path("b.bin")).size(), cnn.expected()[0].byte_count());
}

TEST_F(Cli, TheOldRunnerTakesItsOldFlags) {
  const std::string bundle = frozen_program("bundled/mps_three_test_sets.bpte");
  const Outcome checked =
      old_runner({"--model_path", bundle, "--bundled_program", "-testset_idx=2", "--num_runs", "2"});
  EXPECT_EQ(checked.status, 0);
  EXPECT_THAT(checked.out, AllOf(HasSubstr("Output 0: float32"), HasSubstr("verified")));
  EXPECT_THAT(checked.err, HasSubstr("mps_executor_runner is deprecated since Ingot 0.1; use `ingot run`"));

  const Outcome on_ones = old_runner({"--model_path=" + bundle, "--nobundled_program", "--skip_warmup=true"});
  EXPECT_EQ(on_ones.status, 0);
  EXPECT_THAT(on_ones.out, Not(HasSubstr("verified")));
  EXPECT_THAT(folder.names(), ElementsAre());

  expect_failure(
      old_runner({"--model_path", frozen_program("bundled/wrong_expected.bpte"), "--bundled_program"}), 1,
      "differs");
  expect_failure(old_runner({"--model_path", bundle, "--bundled_program", "--testset_idx=3"}), 2,
                 "no test case 3");
  expect_failure(old_runner({"stray"}), 2, "stray");
  expect_failure(start("mps_executor_runner", {}), 2, "Usage");
}

}  // namespace
}  // namespace ingot::testing
