#include "runtime/symbols.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <tuple>

#include "ir/traits.h"

namespace ingot::runtime {
namespace {

/// A symbol has been pinned, so the lowering is to start again.
struct Restart {
  std::set<int> pinned;
};

/// Nothing for an expression that is not a sum of products of whole numbers and these symbols.
std::optional<Size> size_of(const ops::SizeExpression& expression,
                            const std::vector<std::optional<Size>>& symbols) {
  using Kind = ops::SizeTerm::Kind;
  constexpr double kLargest = 1 << 30;
  std::vector<Size> stack;
  for (const ops::SizeTerm& term : expression) {
    if (term.kind == Kind::Symbol && symbols[term.symbol]) {
      stack.push_back(*symbols[term.symbol]);
    } else if (term.kind == Kind::Number && std::fabs(term.number) < kLargest &&
               term.number == std::floor(term.number)) {
      stack.emplace_back(static_cast<int64_t>(term.number));
    } else if (term.kind == Kind::Add || term.kind == Kind::Subtract || term.kind == Kind::Multiply) {
      const Size right = stack.back();
      stack.pop_back();
      Size& left = stack.back();
      left = term.kind == Kind::Add        ? left + right
             : term.kind == Kind::Subtract ? left - right
                                           : left * right;
    } else {
      return std::nullopt;
    }
    if (std::fabs(static_cast<double>(stack.back().traced())) >= kLargest) return std::nullopt;
  }
  return stack.back();
}

/// A device without float64 can only have Python's float arithmetic on sizes done beforehand.
void pin_sizes_behind_float64(const ir::Graph& graph) {
  const std::vector<bool> live = ir::live_nodes(graph);
  const std::vector<bool> is_static = ir::static_nodes(graph);
  std::vector<bool> is_needed(graph.size());
  for (ir::NodeId id = graph.size(); id-- > 0;) {
    const ir::Node& node = graph[id];
    if (!is_needed[id] && !(live[id] && is_static[id] && node.type.dtype == DType::Float64)) continue;
    for (const ir::NodeId operand : node.operands) is_needed[operand] = true;
    if (const auto* extent = node.as<ir::op::Extent>()) std::ignore = int64_t{extent->value};
    std::ignore = Shape(node.type.shape);
  }
}

/// Gives `node` and changes no state.
ir::Graph prefix_of(ir::Graph graph, ir::NodeId node) {
  graph.outputs = {node};
  graph.next_states.clear();
  for (int i = 0; i < static_cast<int>(graph.states.size()); ++i)
    graph.next_states.push_back(graph.add(ir::op::State{i}, {}, graph.states[i]));
  return graph;
}

}  // namespace

SymbolRange range_around(int64_t value, SymbolRange limits) {
  if (value <= 1 || value > kMaxElements || value < limits.lowest || value > limits.highest)
    return {value, value};
  SymbolRange range{2, 4};
  while (range.highest < value)
    range = {range.highest + 1, range.highest * (range.highest == 4 ? 8 : range.highest < 2048 ? 4 : 2)};
  return {std::max(range.lowest, limits.lowest), std::min(range.highest, limits.highest)};
}

CallSymbols::CallSymbols(const ops::Function& function, std::span<const TensorType> inputs,
                         std::set<int> pinned)
    : pinned_(std::move(pinned)), inputs_(inputs.begin(), inputs.end()) {
  if (inputs.size() != function.inputs.size()) return;
  function.sizes.inputs.empty() ? assume(function) : declare(function);
}

Size CallSymbols::add(const SymbolSource& source, int64_t value, SymbolRange limits) {
  if (pinned_.contains(static_cast<int>(sources_.size()))) limits = {value, value};
  sources_.push_back(source);
  return trace_->add_symbol(value, range_around(value, limits));
}

void CallSymbols::declare(const ops::Function& function) {
  const auto bound_of = [&](std::size_t input, std::size_t dim) {
    const Shape& bounds = function.variables[function.inputs[input].index].type.shape;
    return dim < bounds.size() ? bounds[dim] : 0;
  };
  std::vector<std::optional<Size>> symbols;
  for (const ops::Symbol& symbol : function.sizes.symbols) {
    const Sizes& shape = inputs_[symbol.input].shape;
    symbols.emplace_back();
    // The value of a number stays on the device.
    if (symbol.dim >= std::ssize(shape) || symbol.scale < 1) continue;
    const auto symbol_for = [&](int64_t extent) { return (extent - symbol.offset) / symbol.scale; };
    symbols.back() =
        add({symbol.input, symbol.dim, symbol.scale, symbol.offset}, symbol_for(shape[symbol.dim]),
            {symbol.min, std::min(symbol.max, symbol_for(bound_of(symbol.input, symbol.dim)))});
  }
  for (int input = 0; input < std::ssize(inputs_); ++input) {
    const std::vector<ops::SizeExpression>& declared = function.sizes.inputs[input].dims;
    for (int dim = 0; dim < std::min(inputs_[input].rank(), static_cast<int>(declared.size())); ++dim) {
      Size& extent = inputs_[input].shape[dim];
      const std::optional<Size> formula = size_of(declared[dim], symbols);
      extent = formula && formula->traced() == extent ? *formula
                                                      : add({input, dim}, extent, {0, bound_of(input, dim)});
    }
  }
}

/// With only upper bounds to go by, a dim at its bound is taken for a fixed one, and equal dims with equal
/// bounds for the same. A call that proves otherwise gets a plan of its own.
void CallSymbols::assume(const ops::Function& function) {
  std::map<std::pair<int64_t, int64_t>, Size> by_extent_and_bound;
  for (int input = 0; input < std::ssize(inputs_); ++input) {
    const ops::Variable& variable = function.variables[function.inputs[input].index];
    if (!variable.dynamic || variable.type.rank() != inputs_[input].rank()) continue;
    for (int dim = 0; dim < variable.type.rank(); ++dim) {
      Size& extent = inputs_[input].shape[dim];
      const int64_t bound = variable.type.shape[dim];
      if (extent >= bound) continue;
      const auto [entry, is_new] = by_extent_and_bound.try_emplace({extent, bound});
      if (is_new) entry->second = add({input, dim}, extent, {0, bound - 1});
      extent = entry->second;
    }
  }
}

Size CallSymbols::add_answer(const Answer& answer, DType dtype) {
  const SymbolRange limits =
      is_float(dtype) ? SymbolRange{answer.bits, answer.bits} : SymbolRange{0, kMaxElements};
  return add({.question = answer.question}, answer.bits, limits);
}

std::set<int> CallSymbols::pinned() const {
  std::set<int> all = pinned_;
  for (int symbol = 0; symbol < std::ssize(sources_); ++symbol) {
    if (trace_->is_pinned(symbol)) all.insert(symbol);
  }
  return all;
}

LoweredCall lower_for_range(const ops::Function& function, std::span<const TensorType> inputs,
                            const Capabilities& device, const Prober& prober, ops::LowerOptions options,
                            const std::function<void()>& on_start) {
  // Each start lowers all over again. Past these, a pinned symbol stays a symbol with a guard.
  constexpr int kMostRestarts = 3;
  std::set<int> pinned;
  for (int restarts = 0;; ++restarts) {
    CallSymbols symbols(function, inputs, pinned);
    const auto restart_if_pinned = [&](const ir::Graph& graph) {
      if (restarts == kMostRestarts) return;
      if (!device.has_float64) pin_sizes_behind_float64(graph);
      if (symbols.pinned() != pinned) throw Restart{symbols.pinned()};
    };
    options.probe = [&](const ir::Graph& graph, ir::NodeId node, ops::Question question) {
      ir::Graph prefix = prefix_of(graph, node);
      restart_if_pinned(prefix);
      return symbols.add_answer({question, prober(symbols, std::move(prefix), question)},
                                graph[node].type.dtype);
    };
    try {
      if (on_start) on_start();
      ir::Graph graph = ops::lower(function, symbols.inputs(), options);
      restart_if_pinned(graph);
      return {std::move(symbols), std::move(graph)};
    } catch (Restart& restart) {
      pinned = std::move(restart.pinned);
    }
  }
}

}  // namespace ingot::runtime
