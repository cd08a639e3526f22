#include "tools/model_file.h"

#include "formats/pte/read_method.h"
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

std::vector<formats::pte::TestCase> test_cases_of(const std::string& path) {
  const formats::SharedBytes content = formats::pte::map_file(path);
  if (!formats::pte::is_bundle(content.bytes)) return {};
  return in_context(path, [&] { return formats::pte::bundled_test_cases(content.bytes); });
}

std::vector<Tensor> default_inputs(const std::string& path, const Method& method) {
  for (const formats::pte::TestCase& test : test_cases_of(path)) {
    if (test.method == method.name()) return test.inputs;
  }
  return runtime::sample_inputs(method.inputs());
}

}  // namespace ingot::tools
