#include "support.h"

#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <sstream>

#include "ingot/progress.h"

namespace ingot::cli {

int guarded(const std::function<int()>& command) {
  const auto report = [](const char* message, int status) {
    std::fflush(stdout);
    // It may quote a file's names.
    std::istringstream lines(std::string("ingot: ") + message);
    for (std::string line; std::getline(lines, line);) std::fprintf(stderr, "%s\n", printable(line).c_str());
    return status;
  };
  show_progress();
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
  options.max_trips = model.max_trips.value_or(options.max_trips);
  options.seed = model.seed;
  // Commands open the program more than once.
  formats::keep_if_pipe(model.path);
  for (const std::string& path : model.data_files) formats::keep_if_pipe(path);
  if (!model.weights.empty()) options.weights = read_weights(model.weights);
  return options;
}

std::vector<Tensor> given_or_default_inputs(const ModelOptions& model, const Method& method) {
  return model.inputs.empty() ? tools::default_inputs(model.path, method) : read_inputs(model, method);
}

std::vector<Tensor> timing_inputs(const ModelOptions& model, const Method& method) {
  std::vector<Tensor> inputs = given_or_default_inputs(model, method);
  for (Tensor& input : inputs) input = input.to(method.device());
  return inputs;
}

std::string summary_of(const Tensor& tensor, std::int64_t limit) {
  const Tensor host = tensor.to(Device::cpu());
  std::vector<std::string> elements;
  for (int64_t i = 0; i < std::min(limit, host.element_count()); ++i) {
    const runtime::Number value = runtime::get_element(host, i);
    const auto as_integer = [](auto number) { return std::to_string(static_cast<int64_t>(number)); };
    const double* real = std::get_if<double>(&value);
    elements.push_back(real != nullptr ? fmt::format("{:g}", *real) : std::visit(as_integer, value));
  }
  if (host.element_count() > limit) elements.emplace_back("...");
  return fmt::format("{} = [{}]", to_string(TensorType{host.dtype(), host.shape()}), joined(elements));
}

void refuse_overwriting(const ModelOptions& model, const std::string& destination) {
  std::vector<std::string> sources{model.path, model.weights};
  sources.insert(sources.end(), model.data_files.begin(), model.data_files.end());
  for (const std::string& input : model.inputs) {
    sources.push_back(input);
    sources.push_back(input.substr(input.find('=') + 1));
  }
  for (const std::string& source : sources) {
    std::error_code absent;
    if (!std::filesystem::equivalent(os::native_path(source), os::native_path(destination), absent)) continue;
    fail("{}: this is the file being read; give the new file another name, so that the old one is kept",
         destination);
  }
}

}  // namespace ingot::cli
