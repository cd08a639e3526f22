// The MPS backend's runner, with its flags, on Ingot.
#include <charconv>
#include <cstdio>
#include <map>

#include "support.h"

namespace ingot::cli {
namespace {

constexpr std::string_view kRunnerUsage = R"(Usage: mps_executor_runner --model_path MODEL [flags]
  --bundled_program   take the inputs from the bundled program, and check the outputs
  --testset_idx N     which of its test cases (0)
  --num_runs N        how many timed runs (1)
  --skip_warmup       leave out the untimed first run
  --device D          auto, cpu, cuda[:N], metal or vulkan[:N] (auto)
  --profile           print the time of each kernel, and write an ETDump
  --etdump_path F     write that ETDump, with the time of each run and kernel, to F (etdump.etdp)
  --dump_outputs      record the outputs in it
  --dump_intermediate_outputs   and the results of every operator
  --debug_output_path F         where their elements go (debug_output.bin)
  --debug_buffer_size N         the most bytes that those may take (no limit)
)";

/// Flags as gflags spells them: one dash or two, `=value` or the next word, and `--noswitch`.
class RunnerFlags {
 public:
  explicit RunnerFlags(std::span<const std::string> words) {
    for (std::size_t i = 0; i < words.size(); ++i) {
      std::string_view word = words[i];
      if (!word.starts_with('-')) fail("unexpected argument '{}'\n{}", word, kRunnerUsage);
      word.remove_prefix(word.starts_with("--") ? 2 : 1);
      const std::size_t equals = word.find('=');
      const std::string name(word.substr(0, equals));
      const bool has_value = equals != std::string_view::npos;
      if (switches_.contains(name)) {
        switches_[name] = !has_value || truth_of(word.substr(equals + 1));
      } else if (name.starts_with("no") && switches_.contains(name.substr(2))) {
        switches_[name.substr(2)] = false;
      } else if (!values_.contains(name)) {
        fail("unknown flag --{}\n{}", name, kRunnerUsage);
      } else if (has_value || i + 1 < words.size()) {
        values_[name] = has_value ? word.substr(equals + 1) : std::string_view(words[++i]);
      } else {
        fail("--{} needs a value", name);
      }
    }
  }

  bool is_on(const std::string& name) const { return switches_.at(name); }
  const std::string& text(const std::string& name) const { return values_.at(name); }
  int number(const std::string& name, int least) const {
    const std::string& digits = text(name);
    int value = 0;
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value);
    if (error != std::errc{} || *end != '\0' || value < least) {
      fail("--{} needs a whole number of at least {}, not '{}'", name, least, digits);
    }
    return value;
  }

 private:
  static bool truth_of(std::string_view word) {
    if (word.empty() || std::string_view("1tTyY0fFnN").find(word[0]) == std::string_view::npos) {
      fail("'{}' is neither true nor false", word);
    }
    return std::string_view("1tTyY").find(word[0]) != std::string_view::npos;
  }

  std::map<std::string, bool> switches_{{"bundled_program", false},
                                        {"skip_warmup", false},
                                        {"profile", false},
                                        {"dump_outputs", false},
                                        {"print_output", false},
                                        {"dump_intermediate_outputs", false},
                                        {"help", false}};
  std::map<std::string, std::string> values_{
      {"model_path", "model.ff"}, {"testset_idx", "0"},    {"num_runs", "1"},
      {"device", "auto"},         {"etdump_path", ""},     {"debug_output_path", "debug_output.bin"},
      {"debug_buffer_size", ""},  {"prof_result_path", ""}};
};

formats::pte::TestCase chosen_test_case(const std::string& path, const std::string& method, int index) {
  const std::vector<formats::pte::TestCase> cases = test_cases_of(path);
  if (cases.empty()) fail("{}: it holds no test cases; leave out --bundled_program", path);
  for (const formats::pte::TestCase& test : cases) {
    if (test.method == method && test.index == index) return test;
  }
  fail("{}: method {} has no test case {}", path, method, index);
}

std::vector<Tensor> all_ones(const std::vector<TensorSpec>& specs) {
  std::vector<TensorSpec> as_integers = specs;
  for (TensorSpec& spec : as_integers) {
    if (!spec.fixed_value) spec.dtype = DType::UInt8;
  }
  std::vector<Tensor> inputs = runtime::sample_inputs(as_integers, 1);
  for (std::size_t i = 0; i < inputs.size(); ++i) inputs[i] = runtime::converted(inputs[i], specs[i].dtype);
  return inputs;
}

struct TimedRuns {
  std::vector<Tensor> outputs;
  std::vector<double> microseconds;
};

/// Every run starts from the first state, so that the outputs do not depend on how many there were.
TimedRuns timed_runs(Method& method, const std::vector<Tensor>& inputs, int count, bool warm_up) {
  TimedRuns runs;
  if (warm_up) method.run(inputs, runs.outputs);
  for (int run = 0; run < count; ++run) {
    method.reset_state();
    const Stopwatch call;
    method.run(inputs, runs.outputs);
    runs.microseconds.push_back(call.microseconds());
  }
  fmt::print("Model executed successfully on {}: median {:.3f} ms of {} runs.\n", method.device().name(),
             quantile(runs.microseconds, 0.5) / 1e3, count);
  return runs;
}

void write_etdump(const RunnerFlags& flags, Method& method, const std::vector<Tensor>& inputs,
                  const TimedRuns& runs) {
  const bool with_intermediates = flags.is_on("dump_intermediate_outputs");
  const bool with_values = with_intermediates || flags.is_on("dump_outputs");
  if (!with_values && !flags.is_on("profile") && flags.text("etdump_path").empty()) return;
  const std::string& model = flags.text("model_path");
  const std::string path = flags.text("etdump_path").empty() ? "etdump.etdp" : flags.text("etdump_path");
  refuse_overwriting({.path = model}, path);
  if (with_values) refuse_overwriting({.path = model}, flags.text("debug_output_path"));

  tools::EtDumpOptions options{.call_microseconds = runs.microseconds,
                               .with_intermediates = with_intermediates};
  if (with_values) options.outputs = runs.outputs;
  const tools::EtDump dump = tools::make_etdump(model, method, inputs, options);
  if (!flags.text("debug_buffer_size").empty() &&
      std::ssize(dump.debug_buffer) > flags.number("debug_buffer_size", 0)) {
    fail("the tensors to dump take {} bytes; raise --debug_buffer_size, or leave it out",
         dump.debug_buffer.size());
  }
  if (with_values) write_file(flags.text("debug_output_path"), dump.debug_buffer);
  write_file(path, dump.record);
  if (flags.is_on("profile")) fmt::print("{}", tools::profile_table(dump.last_profile));
  fmt::print("ETDump written to {}.\n", path);
}

int run_as_old_runner(std::span<const std::string> words) {
  if (words.empty()) fail("no flags were given\n{}", kRunnerUsage);
  const RunnerFlags flags(words);
  if (flags.is_on("help")) {
    fmt::print("{}", kRunnerUsage);
    return kDone;
  }
  warn_deprecated(Deprecated::MpsExecutorRunner);
  const std::string& path = flags.text("model_path");
  const LoadOptions options = load_options({.path = path, .device = flags.text("device")});
  const Program program = Program::load(path, options);
  Method method = program.method(program.method_names().front());
  std::optional<formats::pte::TestCase> test;
  if (flags.is_on("bundled_program"))
    test = chosen_test_case(path, method.name(), flags.number("testset_idx", 0));

  const std::vector<Tensor> inputs = test ? test->inputs : all_ones(method.inputs());
  const TimedRuns runs = timed_runs(method, inputs, flags.number("num_runs", 1), !flags.is_on("skip_warmup"));
  write_etdump(flags, method, inputs, runs);
  const std::vector<Tensor>& outputs = runs.outputs;
  for (std::size_t i = 0; i < outputs.size(); ++i)
    fmt::print("Output {}: {}\n", i, summary_of(outputs[i], 100));
  if (!test) return kDone;
  const runtime::Tolerance tolerance = default_tolerance(path, method.name(), options);
  if (const auto difference = runtime::find_difference(outputs, test->expected, tolerance)) {
    fmt::print(stderr, "ingot: {}: test case {}: {}\n", path, test->index, *difference);
    return kOutputsDiffer;
  }
  fmt::print("Model verified successfully.\n");
  return kDone;
}

}  // namespace
}  // namespace ingot::cli

int main(int argc, char** argv) {
  return ingot::cli::guarded([&] {
    const std::vector<std::string> words = ingot::os::arguments(argc, argv);
    return ingot::cli::run_as_old_runner(std::span(words).subspan(1));
  });
}
