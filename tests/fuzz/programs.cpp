// The targets whose inputs go on to be compiled and run.
#include <set>

#include "formats/blob/blob.h"
#include "formats/mps/read.h"
#include "formats/pte/bundle.h"
#include "formats/pte/delegates.h"
#include "formats/pte/migrate.h"
#include "formats/pte/read_method.h"
#include "fuzz/targets.h"
#include "fuzz/trial.h"
#include "runtime/checking.h"
#include "support/paths.h"
#include "support/scratch.h"
#include "tools/summary.h"

namespace ingot::fuzz {
namespace {

namespace pte = formats::pte;
using formats::Bytes;

void read_program(Bytes input) {
  constexpr int kMostMethods = 4;
  const pte::File file({input, nullptr});
  const pte::NamedWeights weights(file);
  const std::vector<tools::MethodSummary> methods = tools::summarize(file);
  bool can_migrate = false;
  for (int method = 0; method < std::min<int>(kMostMethods, methods.size()); ++method) {
    try_routine(pte::read_method(file, weights, method));
    for (const tools::DelegateSummary& delegate : methods[method].delegates)
      can_migrate |= delegate.is_mps || delegate.backend == pte::kXnnpackBackend;
  }
  if (can_migrate) pte::migrate({input, nullptr}, /*with_xnnpack=*/true);
}

void read_bundle(Bytes input) {
  const std::vector<pte::TestCase> cases = pte::bundled_test_cases(input);
  for (const pte::TestCase& test : cases) runtime::find_difference(test.inputs, test.expected, {});
  const pte::File file({input, nullptr});
  const std::string method = cases.empty() ? "" : cases.front().method;
  try_routine(pte::read_method(file, pte::NamedWeights(file), file.find_method(method)),
              [&] { return Program::load(input, nullptr, {.device = Device::cpu()}).method(method); });
  if (tools::summarize(file).front().delegates.size() > 0) pte::migrate({input, nullptr});
}

void read_data_file(Bytes input) {
  static const testing::ScratchFolder folder;
  const LoadOptions options{.device = Device::cpu(),
                            .data_files = {folder.write("model.ptd", formats::as_text(input))}};

  Method method =
      Program::load(testing::test_data_dir() + "/programs/plain/external_weights/model.pte", options)
          .method();
  method.run(runtime::sample_inputs(method.inputs()));
}

void read_mps_blob(Bytes input) { try_routine(formats::mps::read({input, nullptr})); }

void read_xnnpack_blob(Bytes input) {
  const formats::SharedBytes blob{input, nullptr};
  try_routine(
      formats::xnnpack::read(blob, formats::xnnpack::declared_parameters(blob), stand_in_weight).routine);
}

void read_ingot_blob(Bytes input) { try_routine(formats::blob::read({input, nullptr}, stand_in_weight)); }

Seeds program_seeds() {
  Seeds seeds = files_like("programs/*/*/model.pte");
  for (std::string& seed : files_like("programs/special/*.pte")) seeds.push_back(std::move(seed));
  return seeds;
}

/// Calls `visit` with each method of each seed program, and passes over those that are meant to be refused.
void for_each_seed_method(const std::function<void(const pte::File&, int method)>& visit) {
  for (const std::string& program : program_seeds()) {
    try {
      const pte::File file({std::as_bytes(std::span(program)), nullptr});
      for (int method = 0; method < std::ssize(file.method_names()); ++method) visit(file, method);
    } catch (const Error&) {
      continue;
    }
  }
}

Seeds blobs_of(std::string_view backend) {
  Seeds seeds;
  for_each_seed_method([&](const pte::File& file, int method) {
    for (const pte::Delegate& delegate : file.delegates(method)) {
      if (delegate.backend == backend) seeds.emplace_back(formats::as_text(file.blob(delegate).bytes));
    }
  });
  return seeds;
}

/// One call as a routine whose inputs are the variables that it reads.
formats::Routine isolate(const ops::Function& whole, ops::Call call) {
  formats::Routine routine;
  ops::Function& function = routine.function;
  const auto adopt = [&](ops::VariableId& id) {
    ops::Variable variable = whole.variables[id.index];
    variable.weight = nullptr;
    return id = formats::add_variable(function, std::move(variable));
  };
  const std::function<void(std::vector<ops::Argument>&)> adopt_inputs = [&](auto& arguments) {
    for (ops::Argument& argument : arguments) {
      if (auto* id = std::get_if<ops::VariableId>(&argument.value)) function.inputs.push_back(adopt(*id));
      if (auto* list = std::get_if<std::vector<ops::Argument>>(&argument.value)) adopt_inputs(*list);
    }
  };
  adopt_inputs(call.arguments);
  for (ops::VariableId& result : call.results) function.outputs.push_back({adopt(result)});
  function.body = {std::move(call)};
  return routine;
}

/// Each program as a blob, and each operator by itself, where a change is likelier to tell.
Seeds ingot_blob_seeds() {
  Seeds seeds;
  const auto add = [&](const formats::Routine& routine) {
    seeds.emplace_back(formats::as_text(formats::blob::write(routine, {})));
  };
  std::set<std::string> operators;
  for_each_seed_method([&](const pte::File& file, int method) {
    const formats::Routine routine = pte::read_method(file, pte::NamedWeights(file), method);
    for (const ops::Call& call : routine.function.body) {
      if (call.blocks.empty() && operators.insert(call.name + call.overload).second)
        add(isolate(routine.function, call));
    }
    add(routine);
  });
  return seeds;
}

}  // namespace

std::vector<Target> program_targets() {
  return {{"pte", read_program, program_seeds},
          {"ptd", read_data_file, [] { return files_like("programs/*/*/*.ptd"); }},
          {"mps", read_mps_blob, [] { return blobs_of(pte::kMpsBackend); }},
          {"xnnpack", read_xnnpack_blob, [] { return blobs_of(pte::kXnnpackBackend); }},
          {"blob", read_ingot_blob, ingot_blob_seeds},
          {"bundle", read_bundle, [] { return files_like("programs/bundled/*.bpte"); }}};
}

}  // namespace ingot::fuzz
