#include "support.h"

namespace ingot::cli {
namespace {

void write_outputs(const std::vector<Tensor>& outputs, const std::string& folder) {
  std::vector<formats::npy::NamedArray> arrays;
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    Tensor output = outputs[i].to(Device::cpu());
    if (output.dtype() == DType::BFloat16) {
      notice(fmt::format("output {} is bfloat16, which NumPy lacks; it is written as float32", i));
      output = runtime::converted(output, DType::Float32);
    }
    arrays.push_back({fmt::format("output{}", i), output});
  }
  formats::npy::save_arrays(folder, arrays);
}

}  // namespace

int run_model(const ModelOptions& model, const std::string& output_dir) {
  Method method = Program::load(model.path, load_options(model)).method(model.method);
  const std::vector<Tensor> inputs = read_inputs(model, method);
  const std::vector<Tensor> outputs = method.run(inputs);
  if (!output_dir.empty()) write_outputs(outputs, output_dir);
  for (std::size_t i = 0; i < outputs.size(); ++i)
    fmt::print("output {}: {}\n", i, summary_of(outputs[i], 8));
  return kDone;
}

}  // namespace ingot::cli
