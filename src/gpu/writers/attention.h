#pragma once

#include "gpu/writers/variants.h"

namespace ingot::gpu {

/// A workgroup for each query, or for a few that share their keys, as in decoding. It reads no key or value
/// that the bias masks out. It needs subgroups.
std::vector<Variant> query_attention_variants(const Context& context, const schedule::Kernel& kernel);

/// Tiles of queries against tiles of keys, on matrix units. Empty if nothing fits the device.
std::vector<Variant> tiled_attention_variants(const Context& context, const schedule::Kernel& kernel);

/// The same on warpgroups that the copy engine feeds. Empty if the device or the operands do not allow it.
std::vector<Variant> streamed_attention_variants(const Context& context, const schedule::Kernel& kernel);

// All keep a running softmax, from these parts.

inline Value maximum(Builder& code, Value a, Value b) {
  return code.make(Op::Binary, {a, b}, ir::ElementOp::Max);
}

/// Scales and masks the product of a query and a key.
inline Value score_of(Emitter& emitter, Value product, ExprId keep, ExprId bias) {
  Builder& code = emitter.code();
  const Value scale = code.real(emitter.kernel().as<schedule::Attention>().options.scale);
  const Value kept = code.select(emitter.value(keep), product * scale, 0);
  return kept + emitter.value(bias);
}

/// What to subtract from scores whose highest is `peak`. While all are masked that is 0, to avoid a NaN.
inline Value shift_for(Builder& code, Value peak) {
  return code.let("shift", code.select(peak == minus_infinity(code), 0, peak));
}

inline Value weight_of(Builder& code, Value score, Value shift) {
  return code.make(Op::SoftmaxExp, {score - shift});
}

/// `result`, or the 0 that some attentions give for a query whose weights have a `total` of 0.
inline Value unless_all_masked(Emitter& emitter, Value total, Value result) {
  const bool gives_zero = emitter.kernel().as<schedule::Attention>().options.zero_masked_rows;
  return gives_zero ? emitter.code().select(total == 0, 0, result) : result;
}

}  // namespace ingot::gpu
