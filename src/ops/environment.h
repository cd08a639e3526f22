#pragma once

#include <exception>
#include <map>
#include <optional>
#include <unordered_map>

#include "ops/lower.h"
#include "ops/promotion.h"

namespace ingot::ops {

/// A shape depends on a run-time number that cannot be asked for at this point.
class NumberNotKnown : public std::exception {};

/// The variables of a function while it is lowered, and the graph that their values live in.
class Environment {
 public:
  /// With `standalone`, a variable that nothing has assigned is an input of its declared type.
  Environment(const Function& function, Probe probe, bool standalone);

  ir::Graph& graph() { return graph_; }
  const Variable& declaration(VariableId id) const;
  /// For a number, the type of the 0-dim tensor that it travels as.
  TensorType declared_type(VariableId id) const;
  bool is_assigned(VariableId id) const { return values_.contains(id.index); }
  Operand read(VariableId id);
  /// A literal or a variable.
  Operand read(const Argument& argument);
  /// Converts a tensor to the variable's dtype, and checks its shape.
  void assign(VariableId id, ir::Value value);

  /// The value of a one-element node, from the probe if need be. Inside a branch that may not be taken, the
  /// value may be meaningless, and this throws NumberNotKnown.
  Scalar known(ir::Value number);
  /// The same for an integer, without pinning it.
  Size known_size(ir::Value number);
  /// Tells the probe's questions apart.
  void begin_call(int origin, int visit) { question_ = {origin, visit}; }
  /// A 0-dim int64 that differs for every use and every run of the graph.
  ir::Value random_key();

  using Assignments = std::map<std::int32_t, ir::Value>;
  /// Calls `lower` as a branch that runs only where `condition` holds. Its assignments are returned and
  /// undone.
  Assignments try_branch(ir::Value condition, const std::function<void()>& lower);
  /// The 0-dim bool that says whether the present branch is taken, if that is decided at run time.
  std::optional<ir::Value> predicate() const { return predicate_; }

 private:
  /// As Probe.
  Size known_bits(ir::Value number);

  const Function& function_;
  Probe probe_;
  bool standalone_;
  ir::Graph graph_;
  std::unordered_map<std::int32_t, ir::Value> values_;
  std::unordered_map<ir::NodeId, Size> known_;
  Question question_;

  std::optional<ir::Value> predicate_;
  /// What the variables that the present branch has assigned held before it.
  std::map<std::int32_t, std::optional<ir::Value>> shadowed_;

  std::optional<ir::Value> run_count_;
  int64_t random_uses_ = 0;
};

/// Throws unless `shape` is the declared one or, for a dynamic variable, within it.
void check_shape(const Variable& variable, const Sizes& shape);

}  // namespace ingot::ops
