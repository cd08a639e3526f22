#include "devices/cpu/simd/simd.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <numbers>
#include <utility>

#include "core/half.h"
#include "core/switches.h"
#include "devices/cpu/scalar_ops.h"
#include "devices/cpu/simd/dot_products.h"

// Highway compiles this file once for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "devices/cpu/simd/simd.cpp"
#include <hwy/foreach_target.h>
// This must follow it.

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace ingot::cpu::HWY_NAMESPACE {
namespace {

// Each part builds on those before it.
// clang-format off
#include "devices/cpu/simd/vectors.inc"
#include "devices/cpu/simd/math.inc"
#include "devices/cpu/simd/elementwise.inc"
#include "devices/cpu/simd/convert.inc"
#include "devices/cpu/simd/fused.inc"
#include "devices/cpu/simd/rounding.inc"
#include "devices/cpu/simd/fold.inc"
#include "devices/cpu/simd/taps.inc"
#include "devices/cpu/simd/sliding.inc"
#include "devices/cpu/simd/multiply.inc"
#include "devices/cpu/simd/quantized.inc"
#include "devices/cpu/simd/byte_products.inc"
#include "devices/cpu/simd/nibble_products.inc"
// clang-format on

Simd list_functions(bool with_dot_products) {
  const std::string name = HWY_TARGET == HWY_AVX3 ? "AVX-512" : hwy::TargetName(HWY_TARGET);
  return {.name = with_dot_products ? name + " with dot products" : name,
          .vector_width = kLanes,
          .panel_width = kPanelVectors * kLanes,
          .element_function = element_function,
          .conversion = conversion,
          .float_fold = float_fold,
          .float_dot = float_dot,
          .half_dot = half_dot,
          .tap_fold = tap_fold,
          .sliding_fold = sliding_fold,
          .quantized_functions = quantized_functions,
          .nibbles = nibble_functions(with_dot_products),
          .bytes = byte_functions(with_dot_products),
          .multiply_add = map_tile<multiply_add, float, float, float, float>,
          .scale = scale_function,
          .clamp = clamp_tile,
          .divide = divide_tile,
          .quantize = quantize_tile,
          .quantize_sum = quantize_sum,
          .dequantize = dequantizer,
          .copy_floats = copy_floats,
          .transpose = transpose,
          .multiply = multiply,
          .exponentiate = exponentiate};
}

}  // namespace

const Simd& functions() {
  static const Simd plain = list_functions(false);
  static const Simd best =
      list_functions(byte_functions(true).multiply != nullptr && has_dot_products(32 * kLanes));
  return is_disabled("dot_products") ? plain : best;
}

}  // namespace ingot::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ingot::cpu {

const Simd& select_simd() {
  struct Candidate {
    int64_t target;
    const char* name;
    const Simd& (*functions)();
  };
  const Candidate candidates[] = {{HWY_AVX3, "avx512", HWY_CHOOSE_AVX3(functions)},
                                  {HWY_AVX2, "avx2", HWY_CHOOSE_AVX2(functions)},
                                  {HWY_NEON, "neon", HWY_CHOOSE_NEON(functions)}};
  static const int64_t supported = hwy::SupportedTargets();
  for (const Candidate& candidate : candidates) {
    if (candidate.functions != nullptr && (supported & candidate.target) != 0 &&
        !is_disabled(candidate.name)) {
      return candidate.functions();
    }
  }
  return HWY_STATIC_DISPATCH(functions)();
}

}  // namespace ingot::cpu
#endif
