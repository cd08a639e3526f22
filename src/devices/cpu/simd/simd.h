#pragma once

#include <span>
#include <string>

#include "devices/cpu/tile.h"
#include "ir/element_op.h"

namespace ingot::cpu {

/// out (+)= left * right for one panel of columns. Pitches count floats. Rows of `right` and `out` are read
/// and written in whole vectors.
struct PanelProduct {
  int64_t rows;
  int64_t columns;  // at most Simd::panel_width
  int64_t depth;
  const float* left;  // [rows, depth]
  int64_t left_pitch;
  const float* right;  // [depth, columns]
  int64_t right_pitch;
  float* out;  // [rows, columns]
  int64_t out_pitch;
  bool accumulate = false;
  /// Memory to bring into the cache meanwhile.
  const float* upcoming = nullptr;
  int64_t upcoming_count = 0;
  /// And single cache lines, as many as there is time for.
  std::span<const std::byte* const> lines;
};

/// out[row, lane] = the fold over the taps of values[row * row_stride + lane], times weights[lane] if
/// weighted.
struct TapFold {
  struct Tap {
    const float* values;
    const float* weights;
  };
  int64_t rows;
  int64_t lanes;
  std::span<const Tap> taps;
  int64_t row_stride;
  float* out;
  int64_t out_pitch;
};
using TapFunction = void (*)(const TapFold& work);

/// The weighted sum of a TapFold whose taps come in lines of neighbouring pixels, and whose rows are one or
/// two pixels apart.
struct SlidingFold {
  /// Divides the usual widths of images.
  static constexpr int64_t kRowsAtOnce = 7;
  int64_t rows;
  int64_t lanes;
  /// The first tap of each.
  std::span<const TapFold::Tap> lines;
  int64_t pixel_stride;
  int64_t weight_stride;
  /// The pixels of a line that may be read.
  int64_t first_pixel;
  int64_t end_pixel;
  float* out;
  int64_t out_pitch;
};
using SlidingFunction = void (*)(const SlidingFold& work);

/// What follows a scale and an offset in the same pass.
enum class Activation : std::uint8_t { None, Clamp, Silu, HardSwish, Gelu };

/// A weight is (its bits as a signed number, after `flip`) + offset - zero point, times the scale.
struct QuantizedFormat {
  int bits = 8;  // or 4
  bool high_first = false;
  std::int8_t flip = 0;  // of a whole byte
  int offset = 0;
  int64_t group_size = 0;  // even, and at least 4
  DType scale_dtype = DType::Float32;
  int64_t scale_bytes = 4;
  TileFunction widen_scales = nullptr;  // null for float32
};

struct QuantizedRow {
  const QuantizedFormat* format;
  const std::int8_t* bytes;
  const std::byte* scales;
  const std::int8_t* zeros;  // may be null
};

/// Positions and counts are multiples of two vectors.
struct QuantizedFunctions {
  /// Puts a vector into the order that `dot` reads it in.
  void (*arrange)(const QuantizedFormat& format, float* vector, int64_t count);
  float (*dot)(const QuantizedRow& row, const float* vector, int64_t count);
  void (*dequantize)(const QuantizedRow& row, int64_t first, int64_t count, float* out);
};

/// Some consecutive activations of a row, as steps of their own scale.
struct RoundedGroup {
  static constexpr int64_t kSize = 32;
  std::int8_t steps[kSize];
  float scale;
  /// Their sum, times what the weights have added to their unsigned nibbles.
  float bias;
};

/// Sixteen columns of 4-bit weights. For each RoundedGroup there are four times a word for each column, and
/// then their scales. A word has four weights in the low halves of its bytes, and the next four in the high.
struct NibblePanel {
  static constexpr int64_t kColumns = 16;
  static constexpr int64_t kWeightBytes = kColumns * RoundedGroup::kSize / 2;
  /// Other scales than float16 are kept as float32.
  static constexpr int64_t group_bytes(bool has_half_scales) {
    return kWeightBytes + kColumns * (has_half_scales ? 2 : 4);
  }
};

/// out = left * right for one NibblePanel.
struct NibbleProduct {
  int64_t rows;
  int64_t groups;
  const RoundedGroup* left;  // [rows, groups]
  const std::byte* right;
  bool has_half_scales;
  float* out;
  int64_t out_pitch;
};

/// Some groups of a NibblePanel as floats, with a row for each depth.
struct NibbleUnpacking {
  int64_t groups;
  int64_t columns;  // whole vectors
  const std::byte* panel;
  bool has_half_scales;
  float weight_offset;
  float* out;
  int64_t out_pitch;
};

/// Null where there are no products of bytes.
struct NibbleFunctions {
  void (*round)(const float* values, int64_t groups, float weight_offset, RoundedGroup* out);
  void (*multiply)(const NibbleProduct& product);
  void (*unpack)(const NibbleUnpacking& work);
};

/// out = (left - zeros) * scales * right for one panel of columns. A word is four bytes along the depth.
struct ByteProduct {
  int64_t rows;
  int64_t columns;  // at most Simd::panel_width
  int64_t words;
  const std::int32_t* left;  // [rows, words], or twice as many if they are spread
  int64_t left_pitch;
  const float* zeros;   // [rows]
  const float* scales;  // [rows]
  /// [words, panel_width], and then as floats the sum of each column, and the scale of each.
  const std::int32_t* right;
  float* out;
  int64_t out_pitch;
  /// Memory to bring into the cache meanwhile.
  const std::int32_t* upcoming;
  int64_t upcoming_count;
};

/// Null where floats are as quick. The lanes of these tiles are words.
struct ByteFunctions {
  /// Whether the left bytes of a product are signed, as the right ones always are.
  bool takes_signed;
  TileFunction flip_signs;
  /// Makes two words of each for a product that needs them; else null.
  TileFunction spread;
  void (*multiply)(const ByteProduct& product);
};

/// Which way a fold runs over a tile. Both combine into the elements that `out` already has.
enum class FoldAxis : std::uint8_t { Lanes, Rows };

/// The vector code for one instruction set. Lookups give null for what has no vector form.
struct Simd {
  std::string name;
  int64_t vector_width;  // in floats
  int64_t panel_width;

  TileFunction (*element_function)(ir::ElementOp op, DType working);
  /// Between a stored type and its working type, or between two working types.
  TileFunction (*conversion)(DType from, DType to);
  TileFunction (*float_fold)(ir::ReduceOp op, FoldAxis axis);
  /// Sums the products of two inputs.
  TileFunction (*float_dot)(FoldAxis axis);
  /// Likewise along the lanes, with the first input in half precision.
  TileFunction (*half_dot)(DType stored);
  /// Only a sum may be weighted, and there is no product.
  TapFunction (*tap_fold)(ir::ReduceOp op, bool is_weighted);
  SlidingFunction (*sliding_fold)(int64_t taps_in_line, int64_t stride);
  /// A plain format has no flip, offset or zero points.
  QuantizedFunctions (*quantized_functions)(int bits, bool is_plain);
  NibbleFunctions nibbles;
  ByteFunctions bytes;
  TileFunction multiply_add;
  /// Input 0, which is not broadcast, times input 1 plus input 2, which are the same for all rows.
  TileFunction (*scale)(Activation then);
  /// To between the constants, here and as an activation.
  TileFunction clamp;
  /// The constants are the divisor and its reciprocal.
  TileFunction divide;
  /// The low bytes of round(input 0 * input 1) + input 2, which is whole, limited to between the constants.
  TileFunction quantize;
  /// The same for the sum of inputs 0 and 1. The factor and the zero point are two more constants.
  TileFunction quantize_sum;
  /// (input 0 - input 2) * input 1, where input 0 is bytes of this type.
  TileFunction (*dequantize)(DType stored);
  /// Does not broadcast.
  TileFunction copy_floats;
  /// For 4-byte elements. The counts are those of `out`.
  TileFunction transpose;

  void (*multiply)(const PanelProduct& product);
  /// Replaces each value with exp(value - `reference`) and returns their sum.
  float (*exponentiate)(float* values, int64_t count, float reference);
};

/// The best that this processor runs and INGOT_DISABLE allows.
const Simd& select_simd();

}  // namespace ingot::cpu
