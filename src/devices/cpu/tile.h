#pragma once

#include <array>
#include <cstddef>

#include "core/types.h"

namespace ingot::cpu {

/// Rows of contiguous elements, called lanes. A pitch of 0 repeats one row.
struct Tile {
  std::byte* data = nullptr;
  int64_t pitch = 0;  // bytes from one row to the next

  template <class T>
  T* row(int64_t index) const {
    return reinterpret_cast<T*>(data + index * pitch);
  }
  int64_t float_pitch() const { return pitch / int64_t{sizeof(float)}; }
};

inline Tile float_tile(float* data, int64_t floats_per_row) {
  return {reinterpret_cast<std::byte*>(data), floats_per_row * int64_t{sizeof(float)}};
}

struct TileOperands {
  int64_t rows = 1;
  int64_t lanes = 1;
  Tile out;
  std::array<Tile, 3> in;
  /// Bit `i` is set if input `i` has one element a row, which stands for all lanes.
  unsigned broadcast = 0;
  std::array<float, 4> constants{};

  bool is_broadcast(std::size_t input) const { return (broadcast >> input & 1U) != 0; }
};

/// One operation on whole tiles. It touches no element beyond `lanes`.
using TileFunction = void (*)(const TileOperands& operands);

/// The type that a value is computed in: float32, float64, int32 or int64. A bool is 0 or 1.
constexpr DType working_type(DType dtype) {
  if (dtype == DType::Float64 || dtype == DType::Int64) return dtype;
  return is_float(dtype) ? DType::Float32 : DType::Int32;
}

/// Calls `visit` with a zero of the working type of `dtype`.
template <class Visit>
decltype(auto) visit_working_type(DType dtype, const Visit& visit) {
  switch (working_type(dtype)) {
    case DType::Float32: return visit(float{});
    case DType::Float64: return visit(double{});
    case DType::Int32: return visit(std::int32_t{});
    default: return visit(int64_t{});
  }
}

}  // namespace ingot::cpu
