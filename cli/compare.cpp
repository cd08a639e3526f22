#include "tools/compare.h"

#include "support.h"

namespace ingot::cli {

int compare(const ModelOptions& model, const ToleranceOptions& tolerance) {
  const LoadOptions options = load_options(model);
  const Method method = Program::load(model.path, options).method(model.method);
  const std::vector<Tensor> inputs = given_or_default_inputs(model, method);
  const formats::Routine routine = tools::read_routine(model.path, method.name(), options);
  const tools::Comparison comparison = in_context(model.path + ": method " + method.name(), [&] {
    return tools::compare(routine, inputs,
                          {method.device(), options.precision, tolerance.relative, tolerance.absolute});
  });
  fmt::print("{}", tools::report(comparison, method.device()));
  return comparison.found_fault() ? kOutputsDiffer : kDone;
}

}  // namespace ingot::cli
