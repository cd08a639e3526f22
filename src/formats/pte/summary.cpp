#include "formats/pte/summary.h"

#include "formats/blob/blob.h"
#include "formats/pte/delegates.h"
#include "ops/lower.h"

namespace ingot::formats::pte {
namespace {

std::vector<TensorSpec> specs_of(const Listing& listing, const std::vector<int64_t>& indices) {
  std::vector<TensorSpec> specs;
  for (const int64_t index : indices) {
    const Value& value = listing.value(index);
    if (const TensorValue* tensor = listing.tensor(index)) {
      specs.push_back({tensor->type.dtype, tensor->type.shape, tensor->dynamic});
    } else if (const std::optional<DType> dtype = number_dtype(value)) {
      specs.push_back({.dtype = *dtype, .is_number = true});
    }
  }
  return specs;
}

void count_operators(const ops::Block& block, std::map<std::string, int>& counts) {
  for (const ops::Call& call : block) {
    if (call.name != "ingot::assign")
      ++counts[call.name + (call.overload.empty() ? "" : ".") + call.overload];
    for (const ops::Block& inner : call.blocks) count_operators(inner, counts);
  }
}

void summarize_delegate(const File& file, const NamedWeights& weights, const Listing& listing, int index,
                        MethodSummary& method) {
  const Delegate& delegate = listing.delegates[index];
  DelegateSummary& summary = method.delegates.emplace_back();
  summary.backend = delegate.backend;
  summary.is_mps = holds_mps_blob(file, delegate);
  summary.blob_bytes = file.blob(delegate).bytes.size();
  const auto note_weight = [&](const std::string& key, const ops::Variable& variable) {
    if (!weights.has_stored(key)) method.external_weights.insert(variable.name.empty() ? key : variable.name);
    return nullptr;
  };
  try {
    const Routine routine = holds_ingot_blob(file, delegate) ? blob::read(file.blob(delegate), note_weight)
                                                             : read_delegate(file, weights, delegate);
    count_operators(routine.function.body, summary.operators);
    if (summary.is_mps) check_mps_calls(listing, index, routine.function);
  } catch (const Error& error) {
    method.problems.insert(fmt::format("{}: {}", delegate.backend, error.what()));
  }
}

MethodSummary summarize_method(const File& file, const NamedWeights& weights, int index) {
  const Listing listing = file.listing(index);
  MethodSummary method;
  method.name = file.method_names()[index];
  method.inputs = specs_of(listing, listing.inputs);
  method.outputs = specs_of(listing, listing.outputs);
  for (const Value& value : listing.values) {
    const auto* tensor = std::get_if<TensorValue>(&value);
    if (tensor != nullptr && tensor->external) method.external_weights.insert(tensor->name);
  }
  for (const Instruction& instruction : listing.instructions) {
    if (instruction.kind != Instruction::Kind::Kernel) continue;
    const std::string& name = checked_at(listing.operators, instruction.subject, "operator");
    ++method.operators[name];
    const ops::Call call = make_call(name, {}, {});
    if (call.name != kAppendRow && !ops::is_known_operator(call)) {
      method.problems.insert("Ingot does not have the operator " + name);
    }
  }
  for (int i = 0; i < std::ssize(listing.delegates); ++i)
    summarize_delegate(file, weights, listing, i, method);
  return method;
}

}  // namespace

std::vector<MethodSummary> summarize(const File& whole) {
  const File file = whole.metered();
  const NamedWeights weights(file);
  std::vector<MethodSummary> methods(file.method_names().size());
  for (int i = 0; i < std::ssize(methods); ++i) methods[i] = summarize_method(file, weights, i);
  return methods;
}

}  // namespace ingot::formats::pte
