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

}  // namespace

bool holds_ingot_blob(const File& file, const Delegate& delegate) {
  return delegate.backend == kIngotBackend ||
         (delegate.backend == kMpsBackend && blob::is_blob(file.blob(delegate).bytes));
}

bool holds_mps_blob(const File& file, const Delegate& delegate) {
  return delegate.backend == kMpsBackend && !holds_ingot_blob(file, delegate);
}

Routine read_mps_delegate(const File& file, const Delegate& delegate) {
  return mps::read(file.blob(delegate), [&] { return layout_from_context(file.metered()); });
}

Routine read_delegate(const File& file, const NamedWeights& weights, const Delegate& delegate) {
  if (holds_mps_blob(file, delegate)) return read_mps_delegate(file, delegate);
  if (!holds_ingot_blob(file, delegate)) {
    fail_unsupported(
        "only that backend can read this part of the program; export the model for Ingot or without a "
        "delegate, "
        "or run it in ExecuTorch with both backends linked");
  }
  return blob::read(file.blob(delegate), [&](const std::string& key, const ops::Variable& variable) {
    auto given = weights.given(variable.name, variable.type, variable.type.shape);
    return given ? given : weights.stored(key, variable.name, variable.type);
  });
}

void check_mps_call(const Listing& listing, const Instruction& call, const ops::Function& blob) {
  mps::check_argument_count(blob, call.arguments.size());
  for (std::size_t i = 0; i < call.arguments.size(); ++i) {
    const TensorValue* tensor = listing.tensor(call.arguments[i]);
    if (tensor == nullptr) fail_unsupported("argument {} is not a tensor, as the MPS format requires", i);
    mps::check_argument(blob, i, tensor->type, tensor->dynamic);
  }
}

void check_mps_calls(const Listing& listing, int delegate, const ops::Function& blob) {
  for (const Instruction& call : listing.instructions) {
    if (call.kind == Instruction::Kind::Delegate && call.subject == delegate)
      check_mps_call(listing, call, blob);
  }
}

}  // namespace ingot::formats::pte
