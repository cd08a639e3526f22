#pragma once

#include <initializer_list>
#include <optional>
#include <string_view>
#include <vector>

#include "core/fail.h"
#include "ops/complex.h"
#include "ops/dims.h"
#include "ops/promotion.h"

namespace ingot::ops {

struct Argument;
struct Call;
class Environment;

/// As a parameter of an operator: one argument that does not bear on the result.
struct Unused {};
/// As its last parameter: any number of those, such as layout, device and memory format.
struct UnusedRest {};

/// Makes an operator on real tensors compute one part of its result on complex ones.
struct ComplexPart {
  bool is_imaginary = false;
  /// A bit for each argument whose elements go into the result. If it is real, its imaginary part is zero.
  unsigned data_arguments = 0;
};

/// One call while it is lowered: its arguments, and what the program declares about its results.
class Context {
 public:
  Context(Environment& environment, const Call& call, std::optional<ComplexPart> part = {})
      : environment_(environment), call_(call), part_(part) {}

  ir::Graph& graph() const;
  std::size_t result_count() const;
  /// For a dynamic result, the shape is a bound. For a complex one, the dtype is that of its parts.
  TensorType declared(int result = 0) const;
  DType result_dtype() const { return declared().dtype; }
  /// The first result's shape, unless it is dynamic.
  std::optional<Shape> fixed_shape() const;

  /// The dtype to compute in, for a result of the operands' promoted type. A declared result of a wider type
  /// or another category wins: it stands for conversions that the exporter left out.
  DType common_dtype(std::initializer_list<Operand> operands) const;
  /// The same, for an operator that gives floats for integers.
  DType float_dtype(std::initializer_list<Operand> operands) const;
  /// `x` in that dtype, or in float32 instead of half precision.
  Value wide_float(Value x) const { return widened(cast(x, float_dtype({{x}}))); }

  /// The value of a one-element node. If only a run can tell, the graph will hold for that value alone.
  Scalar known(Value number) const;
  /// The same for an integer, which may then be another in the next call.
  Size known_size(Value number) const;
  Value random_key() const;
  /// As in ir/build.h, except that no index is out of range in a branch that is not taken.
  Value gather(Value data, std::vector<Value> indices) const;
  Value scatter(Value base, Value updates, std::vector<Value> indices,
                std::optional<ReduceOp> combine = {}) const;
  /// Gives a new value to the variable that is this argument; see overwritten_arguments.
  void overwrite(int argument, Value value) const;

  /// Reads the next argument. One that is left out reads as None.
  template <class T>
  T next() {
    T value{};
    read(next_argument(), value);
    return value;
  }
  /// Throws if arguments are left over.
  void finish_reading();
  /// "argument N: " while arguments are being read.
  std::string reading_position() const;

 private:
  const Argument& next_argument();
  bool is_complex_variable(const Argument& argument) const;
  /// Whether the argument being read counts as zero unless it is complex.
  bool reads_imaginary_data() const;
  static bool is_none(const Argument& argument);
  /// A lone value counts as a list of one.
  static std::vector<const Argument*> items_of(const Argument& argument);

  void read(const Argument& argument, Operand& value) const;
  void read(const Argument& argument, Value& value) const;
  void read(const Argument& argument, Complex& value) const;
  void read(const Argument& argument, Scalar& value) const;
  void read(const Argument& argument, int64_t& value) const;
  void read(const Argument& argument, Size& value) const;
  void read(const Argument& argument, double& value) const;
  void read(const Argument& argument, bool& value) const;
  void read(const Argument& argument, DType& value) const;
  static void read(const Argument& argument, std::string_view& value);
  static void read(const Argument& /*argument*/, Unused& /*value*/) {}
  void read(const Argument& argument, UnusedRest& value);
  template <class T>
  void read(const Argument& argument, std::optional<T>& value) {
    if (!is_none(argument)) read(argument, value.emplace());
  }
  template <class T>
  void read(const Argument& argument, std::vector<T>& values) {
    for (const Argument* item : items_of(argument)) read(*item, values.emplace_back());
  }

  Environment& environment_;
  const Call& call_;
  std::optional<ComplexPart> part_;
  std::size_t arguments_read_ = 0;
  bool reading_ = true;
};

}  // namespace ingot::ops
