#include "tools/summary.h"

#include "formats/blob/blob.h"
#include "formats/pte/bundle.h"
#include "formats/pte/calling.h"
#include "formats/pte/delegates.h"
#include "ops/lower.h"

namespace ingot::tools {
namespace {

namespace pte = formats::pte;

std::vector<TensorSpec> specs_of(const pte::Listing& listing, const std::vector<int64_t>& indices) {
  std::vector<TensorSpec> specs;
  for (const int64_t index : indices) {
    const pte::Value& value = listing.value(index);
    if (const pte::TensorValue* tensor = listing.tensor(index)) {
      specs.push_back({tensor->type.dtype, tensor->type.shape, tensor->dynamic});
    } else if (const std::optional<DType> dtype = pte::number_dtype(value)) {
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

void summarize_delegate(const pte::File& file, const pte::NamedWeights& weights, const pte::Listing& listing,
                        int index, const pte::Calls& calls, formats::Allowance& allowance,
                        MethodSummary& method) {
  const pte::Delegate& delegate = listing.delegates[index];
  DelegateSummary& summary = method.delegates.emplace_back();
  summary.backend = delegate.backend;
  summary.is_mps = pte::holds_mps_blob(file, delegate);
  summary.blob_bytes = file.blob(delegate).bytes.size();
  const auto note_weight = [&](const std::string& key, const ops::Variable& variable) {
    if (!weights.has_stored(key)) method.external_weights.insert(variable.name.empty() ? key : variable.name);
    return nullptr;
  };
  try {
    for (const pte::Instruction* call : calls) {
      const formats::Routine routine = pte::read_delegate(file, listing, *call, note_weight);
      allowance.spend(formats::footprint(routine.function));
      if (call == calls.front()) count_operators(routine.function.body, summary.operators);
    }
  } catch (const Error& error) {
    method.problems.insert(fmt::format("{}: {}", delegate.backend, error.what()));
  }
}

MethodSummary summarize_method(const pte::File& file, const pte::NamedWeights& weights, int index) {
  const pte::Listing listing = file.listing(index);
  MethodSummary method;
  method.name = file.method_names()[index];
  method.inputs = specs_of(listing, listing.inputs);
  method.outputs = specs_of(listing, listing.outputs);
  const CallingConvention calling = pte::calling_convention(listing);
  for (std::size_t i = 0; i < calling.input_names.size(); ++i) method.inputs[i].name = calling.input_names[i];
  for (std::size_t i = 0; i < calling.output_names.size(); ++i)
    method.outputs[i].name = calling.output_names[i];
  for (const pte::Value& value : listing.values) {
    const auto* tensor = std::get_if<pte::TensorValue>(&value);
    if (tensor != nullptr && tensor->external) method.external_weights.insert(tensor->name);
  }
  for (const pte::Instruction& instruction : listing.instructions) {
    if (instruction.kind != pte::Instruction::Kind::Kernel) continue;
    const std::string& name = formats::checked_at(listing.operators, instruction.subject, "operator");
    ++method.operators[name];
    const ops::Call call = formats::make_call(name, {}, {});
    if (call.name != pte::kAppendRow && !ops::is_known_operator(call)) {
      method.problems.insert("Ingot does not have the operator " + name);
    }
  }
  const std::vector<pte::Calls> calls = pte::calls_by_delegate(listing);
  formats::Allowance allowance(file.size());
  for (int i = 0; i < std::ssize(listing.delegates); ++i)
    summarize_delegate(file, weights, listing, i, calls[i], allowance, method);
  return method;
}

}  // namespace

std::vector<MethodSummary> summarize(const pte::File& whole) {
  const pte::File file = whole.metered();
  const pte::NamedWeights weights(file);
  std::vector<MethodSummary> methods(file.method_names().size());
  for (int i = 0; i < std::ssize(methods); ++i) methods[i] = summarize_method(file, weights, i);
  return methods;
}

ProgramSummary summarize_program(const std::string& path) {
  const formats::SharedBytes content = pte::map_file(path);
  return {content.bytes.size(), pte::is_bundle(content.bytes),
          in_context(path, [&] { return summarize(pte::File(content)); })};
}

}  // namespace ingot::tools
