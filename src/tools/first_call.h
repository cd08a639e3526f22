#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/sizes/trace.h"
#include "ingot_internal/exporting.h"
#include "ir/interpreter.h"

namespace ingot::tools {

/// The first call of a function as primitives, with the values that it starts from. Numbers that decide a
/// shape come from the interpreter.
struct FirstCall {
  struct Operator {
    int origin;  // into Graph::origins
    std::vector<ir::NodeId> results;
  };

  /// Its sizes are symbols, as they would be in a method on `device`.
  FirstCall(const ops::Function& function, std::span<const Tensor> arguments, Device device);

  /// As "#12 aten::tanh (encoder.act)". The page of `ingot inspect --html` has the same numbers.
  std::string describe(int origin) const;

  std::shared_ptr<const SizeTrace> trace;
  ir::Graph graph;
  std::vector<ir::Array> inputs;
  std::vector<ir::Array> states;
  /// In the order of the calls, with a loop's once for each turn.
  std::vector<Operator> operators;
  /// The numbers that decided a shape.
  std::vector<ir::NodeId> probed;
};

ir::Array as_array(const Tensor& tensor);
/// Views the array's bytes, which must outlive it.
Tensor as_tensor(const ir::Array& array);
Tensor into_tensor(ir::Array array);

}  // namespace ingot::tools
