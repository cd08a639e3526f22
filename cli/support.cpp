#include "support.h"

#include <algorithm>
#include <cstdio>

#include "core/scalar.h"
#include "formats/npy/npy.h"
#include "formats/pte/read_method.h"
#include "runtime/signature.h"

namespace ingot::cli {

namespace pte = formats::pte;

int guarded(const std::function<int()>& command) {
  const auto report = [](const char* message, int status) {
    std::fflush(stdout);
    std::fprintf(stderr, "ingot: %s\n", message);
    return status;
  };
  try {
    const int status = command();
    return std::fflush(stdout) == 0 ? status : report("cannot write to standard output", kBadInput);
  } catch (const Error& error) {
    return report(error.what(), error.kind() == ErrorKind::Device ? kDeviceFailure : kBadInput);
  } catch (const std::bad_alloc&) {
    return report("the host is out of memory", kDeviceFailure);
  } catch (const std::exception& error) {
    return report(error.what(), kBadInput);
  }
}

LoadOptions load_options(const ModelOptions& model) {
  LoadOptions options;
  options.precision = precision_from_name(model.precision);
  options.device = Device::open(model.device);
  options.data_files = model.data_files;
  if (!model.weights.empty()) options.weights = read_weights(model.weights);
  return options;
}

std::vector<Tensor> read_inputs(const ModelOptions& model, const Method& method) {
  std::vector<Tensor> inputs;
  inputs.reserve(model.inputs.size());
  for (const std::string& path : model.inputs) inputs.push_back(formats::npy::load(path));
  if (inputs.size() != method.inputs().size()) return inputs;  // for the method to refuse
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const TensorSpec& spec = method.inputs()[i];
    // NumPy has no bfloat16, so float32 stands for it.
    if (spec.dtype == DType::BFloat16 && inputs[i].dtype() == DType::Float32) {
      inputs[i] = runtime::converted(inputs[i], DType::BFloat16);
    }
    in_context(model.inputs[i], [&] { runtime::check_input(spec, inputs[i], i); });
  }
  return inputs;
}

std::vector<Tensor> timing_inputs(const ModelOptions& model, const Method& method) {
  std::vector<Tensor> inputs = read_inputs(model, method);
  if (inputs.empty()) {
    const std::vector<pte::TestCase> cases = test_cases_of(model.path);
    const auto found = std::find_if(cases.begin(), cases.end(),
                                    [&](const pte::TestCase& test) { return test.method == method.name(); });
    inputs = found != cases.end() ? found->inputs : runtime::sample_inputs(method.inputs());
  }
  for (Tensor& input : inputs) input = input.to(method.device());
  return inputs;
}

std::vector<pte::TestCase> test_cases_of(const std::string& path) {
  const formats::SharedBytes content = pte::map_file(path);
  if (!pte::is_bundle(content.bytes)) return {};
  return in_context(path, [&] { return pte::bundled_test_cases(content.bytes); });
}

runtime::Tolerance default_tolerance(const std::string& path, const std::string& method,
                                     const LoadOptions& options) {
  const pte::File file(pte::map_file(path));
  pte::NamedWeights weights(file);
  for (const std::string& data_file : options.data_files) weights.add_data_file(data_file);
  weights.add_given(options.weights);
  return runtime::tolerance_for(pte::read_method(file, weights, file.find_method(method)), options.precision);
}

std::string summary_of(const Tensor& tensor, std::int64_t limit) {
  const Tensor host = tensor.to(Device::cpu());
  std::vector<std::string> elements;
  for (int64_t i = 0; i < std::min(limit, host.element_count()); ++i) {
    const Scalar value =
        Scalar::load(host.dtype(), static_cast<const std::byte*>(host.data()) + i * size_of(host.dtype()));
    elements.push_back(value.is_float() ? fmt::format("{:g}", value.to_double())
                                        : std::to_string(value.to_int()));
  }
  if (host.element_count() > limit) elements.emplace_back("...");
  return fmt::format("{} = [{}]", to_string(TensorType{host.dtype(), host.shape()}), joined(elements));
}

std::string in_bytes(std::size_t count) {
  const auto size = static_cast<double>(count);
  if (size < 1e3) return fmt::format("{} B", count);
  if (size < 1e6) return fmt::format("{:.1f} kB", size / 1e3);
  return size < 1e9 ? fmt::format("{:.1f} MB", size / 1e6) : fmt::format("{:.2f} GB", size / 1e9);
}

std::string json_string(std::string_view text) {
  std::string quoted = "\"";
  for (const char character : text) {
    if (character == '"' || character == '\\') quoted += '\\';
    const auto code = static_cast<unsigned char>(character);
    quoted += code < ' ' ? fmt::format("\\u{:04x}", code) : std::string(1, character);
  }
  return quoted + '"';
}

std::string joined(const std::vector<std::string>& parts, std::string_view separator) {
  std::string text;
  for (std::size_t i = 0; i < parts.size(); ++i) text.append(i == 0 ? "" : separator).append(parts[i]);
  return text;
}

double quantile(std::vector<double> times, double share) {
  const auto rank = static_cast<std::ptrdiff_t>(share * static_cast<double>(times.size()));
  const auto at = times.begin() + std::min(rank, std::ssize(times) - 1);
  std::nth_element(times.begin(), at, times.end());
  return *at;
}

}  // namespace ingot::cli
