#include <algorithm>
#include <filesystem>

#include "support.h"

namespace ingot::cli {
namespace {

using tools::DelegateSummary;
using tools::MethodSummary;
using OperatorCounts = std::map<std::string, int>;

template <class Items, class Format>
std::string each_joined(const Items& items, const Format& format, std::string_view separator = ", ") {
  std::vector<std::string> parts;
  parts.reserve(items.size());
  for (const auto& item : items) parts.push_back(format(item));
  return joined(parts, separator);
}

std::string spec_as_json(const TensorSpec& spec) {
  return fmt::format(R"({{"dtype": "{}", "shape": {}, "dynamic": {}, "number": {}{}}})", name_of(spec.dtype),
                     to_string(spec.shape), spec.dynamic, spec.is_number,
                     spec.name.empty() ? "" : R"(, "name": )" + json_string(spec.name));
}

std::string spec_as_text(const TensorSpec& spec) {
  return (spec.name.empty() ? "" : printable(spec.name) + ": ") + runtime::describe(spec);
}

std::string counts_as_json(const OperatorCounts& counts) {
  const auto entry = [](const auto& count) {
    return fmt::format("{}: {}", json_string(count.first), count.second);
  };
  return '{' + each_joined(counts, entry) + '}';
}

std::string delegate_as_json(const DelegateSummary& delegate) {
  return fmt::format(R"({{"backend": {}, "blob_bytes": {}, "operators": {}}})", json_string(delegate.backend),
                     delegate.blob_bytes, counts_as_json(delegate.operators));
}

std::string method_as_json(const MethodSummary& method) {
  return fmt::format(
      R"(  {{"name": {}, "inputs": [{}], "outputs": [{}], "operators": {}, "delegates": [{}], )"
      R"("external_weights": [{}], "problems": [{}]}})",
      json_string(method.name), each_joined(method.inputs, spec_as_json),
      each_joined(method.outputs, spec_as_json), counts_as_json(method.operators),
      each_joined(method.delegates, delegate_as_json), each_joined(method.external_weights, json_string),
      each_joined(method.problems, json_string));
}

void print_counts(const OperatorCounts& counts) {
  for (const auto& [name, count] : counts) fmt::print("  {:>6}  {}\n", count, printable(name));
}

void print_method(const MethodSummary& method) {
  fmt::print("\nmethod {}({}) -> ({})\n", printable(method.name), each_joined(method.inputs, spec_as_text),
             each_joined(method.outputs, spec_as_text));
  for (const DelegateSummary& delegate : method.delegates) {
    fmt::print("  delegate {}, {}\n", printable(delegate.backend), in_bytes(delegate.blob_bytes));
    print_counts(delegate.operators);
  }
  if (!method.operators.empty()) fmt::print("  kernel calls\n");
  print_counts(method.operators);
  if (!method.external_weights.empty()) {
    fmt::print("  {} weights, such as {}, come from --data or --weights\n", method.external_weights.size(),
               printable(*method.external_weights.begin()));
  }
  for (const std::string& problem : method.problems) fmt::print("  cannot run: {}\n", printable(problem));
}

bool has_mps_delegate(const MethodSummary& method) {
  return std::any_of(method.delegates.begin(), method.delegates.end(),
                     [](const DelegateSummary& delegate) { return delegate.is_mps; });
}

void inspect_program(const std::string& path, bool json) {
  const auto [bytes, bundled, methods] = tools::summarize_program(path);
  const std::size_t test_cases = test_cases_of(path).size();
  std::vector<std::string> notes;
  if (std::any_of(methods.begin(), methods.end(), has_mps_delegate)) {
    notes.push_back(deprecation_message(Deprecated::MpsDelegate));
  }
  if (json) {
    fmt::print(
        "{{\"format\": \"{}\", \"bytes\": {}, \"test_cases\": {}, \"notes\": [{}], \"methods\": [\n{}\n]}}\n",
        bundled ? "bundled-program" : "program", bytes, test_cases, each_joined(notes, json_string),
        each_joined(methods, method_as_json, ",\n"));
    return;
  }
  fmt::print("{}: ExecuTorch program, {}{}\n", path, in_bytes(bytes),
             bundled ? fmt::format(", bundled with {} test cases", test_cases) : "");
  for (const MethodSummary& method : methods) print_method(method);
  for (const std::string& note : notes) fmt::print("\nnote: {}\n", note);
}

/// Content decides. The suffix only chooses which reader explains a damaged file.
bool is_meant_as_program(const std::string& path) {
  std::error_code absent;
  if (std::filesystem::is_directory(os::native_path(path), absent)) return false;
  formats::keep_if_pipe(path);
  return formats::pte::is_program_file(path) || has_suffix(path, ".pte") || has_suffix(path, ".bpte") ||
         has_suffix(path, ".ptd");
}

}  // namespace

int inspect(const std::string& path, bool json) {
  if (is_meant_as_program(path)) {
    inspect_program(path, json);
  } else {
    inspect_checkpoint(path, json);
  }
  return kDone;
}

int inspect_as_page(const ModelOptions& model) {
  if (!is_meant_as_program(model.path)) {
    fail("{}: --html draws programs, and this is none; without the flag, a checkpoint is listed", model.path);
  }
  fmt::print("{}", tools::html_page(model.path, Device::open(model.device)));
  return kDone;
}

}  // namespace ingot::cli
