#include "support.h"

namespace ingot::cli {

int compare(const ModelOptions& model, const ToleranceOptions& tolerance) {
  const LoadOptions options = load_options(model);
  const Method method = Program::load(model.path, options).method(model.method);
  const std::vector<Tensor> inputs = given_or_default_inputs(model, method);
  const tools::ComparisonReport report = tools::compare_with_interpreter(
      model.path, method, options, inputs, tolerance.relative, tolerance.absolute);
  fmt::print("{}", report.text);
  return report.found_fault ? kOutputsDiffer : kDone;
}

}  // namespace ingot::cli
