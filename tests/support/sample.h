#pragma once

#include <cstdint>
#include <vector>

#include "ir/build.h"
#include "ir/interpreter.h"

namespace ingot::testing {

/// The same numbers from a seed on every platform, which the distributions of <random> do not promise.
class Random {
 public:
  explicit Random(std::uint64_t seed) : state_(seed) {}
  std::uint64_t bits();
  /// Both ends included.
  int64_t between(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(bits() % static_cast<std::uint64_t>(high - low + 1));
  }
  int below(int64_t count) { return static_cast<int>(between(0, count - 1)); }
  bool one_in(int count) { return below(count) == 0; }
  /// In [-1, 1).
  double signed_unit() { return static_cast<double>(bits() >> 11) * 0x1p-52 - 1; }
  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[below(static_cast<int64_t>(choices.size()))];
  }

 private:
  std::uint64_t state_;
};

/// How far a float may lie from the interpreter's. Integers, NaNs and infinities must match.
struct Tolerance {
  double absolute = 0;
  double relative = 0;
  /// As a share of the largest finite value expected in the tensor.
  double of_largest = 0;
};

/// For one operation on exact operands.
Tolerance rounded_once(DType dtype);
/// For sums and short chains, where cancellation leaves errors of the size of the terms.
Tolerance accumulated(DType dtype);

/// A graph together with the data to run it on.
class Sample {
 public:
  explicit Sample(std::uint64_t seed = 1) : random(seed) {}
  // Values point into the graph.
  Sample(const Sample&) = delete;
  Sample& operator=(const Sample&) = delete;

  /// Floats in [-scale, scale], integers in [-8, 8].
  ir::Array noise(DType dtype, const Shape& shape, double scale = 1);
  ir::Value input(ir::Array data);
  ir::Value input(DType dtype, const Shape& shape, double scale = 1) {
    return input(noise(dtype, shape, scale));
  }
  ir::Value input_of(DType dtype, const Shape& shape, const std::vector<Scalar>& values);
  /// An int64 input with values in [0, `extent`).
  ir::Value indices(const Shape& shape, int64_t extent);
  ir::Value weight(ir::Array data);
  ir::Value weight(DType dtype, const Shape& shape, double scale = 1) {
    return weight(noise(dtype, shape, scale));
  }
  ir::Value state(DType dtype, const Shape& shape);

  void expect(ir::Value output, Tolerance tolerance = {});
  void update(ir::Value state, ir::Value next, Tolerance tolerance = {});

  Random random;
  ir::Graph graph;
  std::vector<ir::Array> inputs;
  std::vector<ir::Array> states;
  std::vector<Tolerance> output_tolerances;
  std::vector<Tolerance> state_tolerances;
  /// The call must fail with BadInput.
  bool has_bad_index = false;
};

}  // namespace ingot::testing
