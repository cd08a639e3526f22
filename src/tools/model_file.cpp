#include "tools/model_file.h"

#include "formats/pte/read_method.h"
#include "ingot_internal/files.h"
#include "ingot_internal/inspection.h"
#include "runtime/checking.h"

namespace ingot::tools {

formats::Routine read_routine(const std::string& path, const std::string& method,
                              const LoadOptions& options) {
  const formats::SharedBytes content = formats::pte::map_file(path);
  return in_context(path, [&] {
    const formats::pte::File file(content);
    formats::pte::NamedWeights weights(file);
    for (const std::string& data_file : options.data_files) weights.add_data_file(data_file);
    weights.add_given(options.weights);
    return formats::pte::read_method(file, weights, file.find_method(method));
  });
}

std::vector<Tensor> default_inputs(const std::string& path, const Method& method) {
  for (const formats::pte::TestCase& test : formats::pte::test_cases_of(path)) {
    if (test.method == method.name()) return test.inputs;
  }
  return runtime::sample_inputs(method.inputs());
}

runtime::Tolerance default_tolerance(const std::string& path, const std::string& method,
                                     const LoadOptions& options) {
  return runtime::tolerance_for(read_routine(path, method, options), options.precision);
}

}  // namespace ingot::tools
