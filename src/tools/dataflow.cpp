#include "tools/dataflow.h"

#include <algorithm>
#include <numeric>

#include "formats/common/bytes.h"
#include "ops/calls.h"

namespace ingot::tools {
namespace {

class FlowReader {
 public:
  explicit FlowReader(const formats::pte::MethodRoutine& routine)
      : routine_(routine), function_(routine.function), sources_(function_.variables.size()) {
    for (std::size_t i = 0; i < sources_.size(); ++i) {
      if (function_.variables[i].weight) sources_[i].weight = &function_.variables[i];
    }
  }

  std::vector<FlowStep> read() && {
    add_sources(FlowStep::Kind::Input, function_.inputs);
    const int first_buffer = static_cast<int>(steps_.size());
    add_sources(FlowStep::Kind::Buffer, function_.states);
    add_calls(function_.body, 0);
    for (int i = 0; i < std::ssize(function_.states); ++i) {
      const bool is_changed = source_of(function_.states[i]).steps != std::vector{first_buffer + i};
      if (is_changed) add_result(FlowStep::Kind::Update, i, {function_.states[i]});
    }
    for (int i = 0; i < std::ssize(function_.outputs); ++i)
      add_result(FlowStep::Kind::Output, i, function_.outputs[i]);
    return std::move(steps_);
  }

 private:
  /// What a variable holds: a weight or the result of a step or, after a branch, of one of several.
  struct Source {
    const ops::Variable* weight = nullptr;
    std::vector<int> steps;
  };

  Source& source_of(ops::VariableId id) { return formats::checked_at(sources_, id.index, "value"); }
  const ops::Variable* variable(ops::VariableId id) const {
    return &formats::checked_at(function_.variables, id.index, "value");
  }

  void assign(ops::VariableId id, Source source, int depth) {
    constexpr std::size_t kMostAlternatives = 4;
    for (const int earlier : source_of(id).steps) {
      if (depth > 0 && source.steps.size() < kMostAlternatives) source.steps.push_back(earlier);
    }
    source_of(id) = std::move(source);
  }

  int add(FlowStep step, const std::vector<ops::Argument>& arguments) {
    ops::for_each_variable(arguments, [&](ops::VariableId id) {
      const Source& source = source_of(id);
      if (source.weight != nullptr) step.weights.push_back(source.weight);
      step.operands.insert(step.operands.end(), source.steps.begin(), source.steps.end());
    });
    std::sort(step.operands.begin(), step.operands.end());
    step.operands.erase(std::unique(step.operands.begin(), step.operands.end()), step.operands.end());
    for (const int operand : step.operands) step.depends_on_inputs |= steps_[operand].depends_on_inputs;
    steps_.push_back(std::move(step));
    return static_cast<int>(steps_.size()) - 1;
  }

  void add_sources(FlowStep::Kind kind, const std::vector<ops::VariableId>& ids) {
    for (int i = 0; i < std::ssize(ids); ++i) {
      const int step =
          add({.kind = kind, .position = i, .results = {variable(ids[i])}, .depends_on_inputs = true}, {});
      assign(ids[i], {.steps = {step}}, 0);
    }
  }

  void add_result(FlowStep::Kind kind, int position, const ops::Argument& value) {
    FlowStep step{.kind = kind, .position = position};
    if (const auto* id = std::get_if<ops::VariableId>(&value.value)) step.results = {variable(*id)};
    add(std::move(step), {value});
  }

  int delegate_of(const ops::Call& call) const {
    std::int32_t index = call.results.empty() ? -1 : call.results.front().index;
    if (index < 0) ops::for_each_variable(call.arguments, [&](ops::VariableId id) { index = id.index; });
    const auto& delegates = routine_.delegates;
    const auto found = std::partition_point(delegates.begin(), delegates.end(), [&](const auto& delegate) {
      return delegate.end_variable <= index;
    });
    return found != delegates.end() && found->first_variable <= index
               ? static_cast<int>(found - delegates.begin())
               : -1;
  }

  void add_calls(const ops::Block& block, int depth) {
    for (const ops::Call& call : block) {
      Source source;
      if (call.name == "ingot::assign") {
        ops::for_each_variable(call.arguments, [&](ops::VariableId id) { source = source_of(id); });
      } else {
        FlowStep step{.call = &call,
                      .delegate = delegate_of(call),
                      .depth = depth,
                      .depends_on_inputs = !call.blocks.empty()};
        for (const ops::VariableId id : call.results) step.results.push_back(variable(id));
        source.steps = {add(std::move(step), call.arguments)};
      }
      const auto* changed = ops::is_in_place(call) && !call.arguments.empty()
                                ? std::get_if<ops::VariableId>(&call.arguments.front().value)
                                : nullptr;
      if (changed != nullptr) assign(*changed, source, depth);
      for (const ops::VariableId id : call.results) assign(id, source, depth);
      for (const ops::Block& inner : call.blocks) add_calls(inner, depth + 1);
    }
  }

  const formats::pte::MethodRoutine& routine_;
  const ops::Function& function_;
  std::vector<Source> sources_;
  std::vector<FlowStep> steps_;
};

/// For each step, the step that it is to stand beside: itself, unless it is free to move.
std::vector<int> anchors_of(const std::vector<FlowStep>& steps) {
  const int count = static_cast<int>(steps.size());
  std::vector<int> anchors(count);
  std::vector<int> first_use(count, count);
  for (int i = count; i-- > 0;) {
    const FlowStep& step = steps[i];
    const bool is_result = step.kind == FlowStep::Kind::Output || step.kind == FlowStep::Kind::Update;
    const bool can_wait = step.kind == FlowStep::Kind::Buffer ||
                          (step.call != nullptr && !step.depends_on_inputs && step.depth == 0);
    anchors[i] = can_wait && first_use[i] < count ? first_use[i] : i;
    if (is_result && !step.operands.empty() && steps[step.operands.back()].call != nullptr &&
        steps[step.operands.back()].depends_on_inputs && step.operands.size() == 1) {
      anchors[i] = step.operands.back();
    }
    for (const int operand : step.operands) first_use[operand] = std::min(first_use[operand], anchors[i]);
  }
  return anchors;
}

}  // namespace

std::vector<FlowStep> dataflow_of(const formats::pte::MethodRoutine& routine) {
  std::vector<FlowStep> steps = FlowReader(routine).read();
  const std::vector<int> anchors = anchors_of(steps);
  std::vector<int> order(steps.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), [&](int a, int b) { return anchors[a] < anchors[b]; });

  std::vector<int> new_place(steps.size());
  std::vector<FlowStep> sorted;
  for (const int old_place : order) {
    new_place[old_place] = static_cast<int>(sorted.size());
    for (int& operand : sorted.emplace_back(std::move(steps[old_place])).operands)
      operand = new_place[operand];
  }
  return sorted;
}

}  // namespace ingot::tools
