#include <deque>

#include "core/os.h"
#include "formats/npy/npy.h"
#include "support.h"

namespace ingot::cli {
namespace {

/// No file takes its name until all are written.
void write_outputs(const std::vector<Tensor>& outputs, const std::string& folder) {
  os::create_directories(folder);
  std::deque<os::AtomicFile> files;
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    Tensor output = outputs[i].to(Device::cpu());
    if (output.dtype() == DType::BFloat16) {
      notice(fmt::format("output {} is bfloat16, which NumPy lacks; it is written as float32", i));
      output = runtime::converted(output, DType::Float32);
    }
    const std::string header = formats::npy::header(output.dtype(), output.shape());
    os::AtomicFile& file = files.emplace_back(fmt::format("{}/output{}.npy", folder, i));
    file.write(std::as_bytes(std::span(header.data(), header.size())));
    file.write({static_cast<const std::byte*>(output.data()), output.byte_count()});
  }
  for (os::AtomicFile& file : files) file.commit();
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
