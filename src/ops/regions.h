#pragma once

#include <variant>
#include <vector>

#include "ingot_internal/function.h"

// A function cut up at its loops and branches, for the host to drive. Each piece is then compiled once,
// however often it runs.
namespace ingot::ops {

struct Step;
using Steps = std::vector<Step>;

/// Straight-line calls, as a function of their own. It has all the states of the whole.
struct Piece {
  Function function;
  /// Which of Regions::variables its inputs come from, and its outputs go to.
  std::vector<VariableId> inputs;
  std::vector<VariableId> outputs;
};

namespace step {

struct Run {
  /// Into Regions::pieces.
  std::size_t piece;
};
/// The flags are 0-dim bools.
struct Branch {
  VariableId flag;
  Steps taken;
  Steps otherwise;
};
/// Runs its body, and again for as long as `flag` is then true.
struct Loop {
  VariableId flag;
  Steps body;
};
/// As kAppendRow.
struct Append {
  VariableId row;
  VariableId position;
  VariableId stack;
};

}  // namespace step

struct Step : std::variant<step::Run, step::Branch, step::Loop, step::Append> {
  using variant::variant;
};

template <class Visitor>
void visit_step(const Visitor& visitor, const Step& step) {
  std::visit(visitor, static_cast<const Step::variant&>(step));
}

struct Regions {
  /// The function's, and some more.
  std::vector<Variable> variables;
  /// The last one comes after all steps, and its outputs are the function's.
  std::vector<Piece> pieces;
  Steps steps;
};

Regions cut_into_regions(const Function& function);

}  // namespace ingot::ops
