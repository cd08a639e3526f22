#include "formats/pte/delegates.h"

#include <algorithm>

#include "formats/blob/blob.h"
#include "formats/mps/read.h"

namespace ingot::formats::pte {
namespace {

/// One release wrote the whole file, so the rest of it may settle what one blob leaves open.
std::optional<mps::Layout> layout_from_context(const File& file) {
  bool has_newer_habits = false;
  for (int method = 0; method < static_cast<int>(file.method_names().size()); ++method) {
    const Listing listing = file.listing(method);
    for (const Delegate& delegate : listing.delegates) {
      if (!holds_mps_blob(file, delegate)) continue;
      if (const auto layout = mps::evident_layout(file.blob(delegate))) return layout;
      has_newer_habits |= delegate.in_segment;
    }
    has_newer_habits |= std::any_of(listing.operators.begin(), listing.operators.end(), [](const auto& name) {
      return name.starts_with("executorch_prim::et_view");
    });
  }
  return has_newer_habits ? std::optional(mps::Layout::V03) : std::nullopt;
}

void check_mps_call(const Listing& listing, const Instruction& call, const ops::Function& blob) {
  mps::check_argument_count(blob, call.arguments.size());
  for (std::size_t i = 0; i < call.arguments.size(); ++i) {
    const TensorValue* tensor = listing.tensor(call.arguments[i]);
    if (tensor == nullptr) fail_unsupported("argument {} is not a tensor, as the MPS format requires", i);
    mps::check_argument(blob, i, tensor->type, tensor->dynamic);
  }
}

xnnpack::Parameter xnnpack_parameter(const Value& value) {
  using enum ops::Variable::Kind;
  if (const auto* tensor = std::get_if<TensorValue>(&value))
    return {{.type = tensor->type, .dynamic = tensor->dynamic}, tensor->dim_order};
  const std::optional<DType> dtype = number_dtype(value);
  if (!dtype) fail_unsupported("an argument is neither a tensor nor a number");
  return {{.kind = dtype == DType::Int64 ? Int : dtype == DType::Bool ? Bool : Double, .type = {*dtype, {}}}};
}

}  // namespace

bool holds_ingot_blob(const File& file, const Delegate& delegate) {
  return delegate.backend == kIngotBackend ||
         (delegate.backend == kMpsBackend && blob::is_blob(file.blob(delegate).bytes));
}

bool holds_mps_blob(const File& file, const Delegate& delegate) {
  return delegate.backend == kMpsBackend && !holds_ingot_blob(file, delegate);
}

bool is_readable(const Delegate& delegate) {
  return delegate.backend == kIngotBackend || delegate.backend == kMpsBackend ||
         delegate.backend == kXnnpackBackend;
}

std::vector<Calls> calls_by_delegate(const Listing& listing) {
  std::vector<Calls> calls(listing.delegates.size());
  for (const Instruction& call : listing.instructions) {
    if (call.kind == Instruction::Kind::Delegate)
      checked_at(calls, call.subject, "delegate").push_back(&call);
  }
  return calls;
}

blob::FindWeight weight_finder(const NamedWeights& weights) {
  return [&weights](const std::string& key, const ops::Variable& variable) {
    auto given = weights.given(variable.name, variable.type, variable.type.shape);
    return given ? given : weights.stored(key, variable.name, blob::stored_type(variable));
  };
}

xnnpack::Graph read_xnnpack_delegate(const File& file, const Listing& listing, const Instruction& call,
                                     const blob::FindWeight& find_weight) {
  std::vector<xnnpack::Parameter> parameters;
  parameters.reserve(call.arguments.size());
  for (const int64_t index : call.arguments) parameters.push_back(xnnpack_parameter(listing.value(index)));
  return xnnpack::read(file.blob(checked_at(listing.delegates, call.subject, "delegate")), parameters,
                       find_weight);
}

Routine read_delegate(const File& file, const Listing& listing, const Instruction& call,
                      const blob::FindWeight& find_weight) {
  const Delegate& delegate = checked_at(listing.delegates, call.subject, "delegate");
  if (!is_readable(delegate)) {
    fail_unsupported(
        "only that backend can read this part of the program; export the model for Ingot, for XNNPACK or "
        "without a delegate, or run it in ExecuTorch with both backends linked");
  }
  if (holds_ingot_blob(file, delegate)) return blob::read(file.blob(delegate), find_weight);
  if (delegate.backend == kXnnpackBackend)
    return read_xnnpack_delegate(file, listing, call, find_weight).routine;
  Routine routine = mps::read(file.blob(delegate), [&] { return layout_from_context(file.metered()); });
  check_mps_call(listing, call, routine.function);
  return routine;
}

}  // namespace ingot::formats::pte
