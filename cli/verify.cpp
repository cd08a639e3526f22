#include <cstdio>

#include "support.h"

namespace ingot::cli {

int verify(const ModelOptions& model, const ToleranceOptions& given) {
  const LoadOptions options = load_options(model);
  const Program program = Program::load(model.path, options);
  std::vector<formats::pte::TestCase> cases = test_cases_of(model.path);
  if (cases.empty()) {
    fail("{}: it holds no test cases; verify needs a bundled program, and `ingot run` runs any other",
         model.path);
  }
  if (!model.method.empty()) {
    std::erase_if(cases, [&](const auto& test) { return test.method != model.method; });
    if (cases.empty()) fail("{}: it holds no test cases for a method \"{}\"", model.path, model.method);
  }

  int failures = 0;
  std::optional<Method> method;
  runtime::Tolerance tolerance;
  for (const formats::pte::TestCase& test : cases) {
    if (!method || method->name() != test.method) {
      method = program.method(test.method);
      tolerance = default_tolerance(model.path, test.method, options);
      tolerance = {given.relative.value_or(tolerance.relative), given.absolute.value_or(tolerance.absolute)};
    }
    method->reset_state();
    const auto difference = runtime::find_difference(method->run(test.inputs), test.expected, tolerance);
    if (!difference) continue;
    ++failures;
    fmt::print(stderr, "ingot: {}: method {}, test case {}: {}\n", model.path, test.method, test.index,
               *difference);
  }
  fmt::print("{} of {} test cases passed on {}\n", cases.size() - failures, cases.size(),
             program.device().name());
  return failures == 0 ? kDone : kOutputsDiffer;
}

}  // namespace ingot::cli
