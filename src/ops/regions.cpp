#include "ops/regions.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "core/fail.h"
#include "core/limits.h"
#include "core/overloaded.h"
#include "ops/calls.h"

namespace ingot::ops {
namespace {

using VariableSet = std::set<std::int32_t>;

/// What some calls do to the variables.
struct Effects {
  /// Before they assign it.
  VariableSet read;
  VariableSet assigned;

  void add(const Call& call) {
    for_each_variable(call.arguments, [&](VariableId id) { note_read(id.index); });
    // Only a branch of assignments is left in a piece. What one side alone assigns keeps its value on the
    // other.
    std::vector<Effects> sides(call.blocks.empty() ? 0 : 2);
    for (std::size_t side = 0; side < std::min(sides.size(), call.blocks.size()); ++side) {
      for (const Call& inner : call.blocks[side]) sides[side].add(inner);
    }
    for (std::size_t side = 0; side < sides.size(); ++side) {
      for (const std::int32_t index : sides[side].read) note_read(index);
      for (const std::int32_t index : sides[side].assigned) {
        if (!sides[1 - side].assigned.contains(index)) note_read(index);
      }
    }
    for (const Effects& side : sides) assigned.insert(side.assigned.begin(), side.assigned.end());
    for (const VariableId id : overwritten_arguments(call)) assigned.insert(id.index);
    for (const VariableId id : call.results) assigned.insert(id.index);
  }

  void note_read(std::int32_t index) {
    if (!assigned.contains(index)) read.insert(index);
  }
};

bool is_region(const Call& call) {
  const auto only_assigns = [](const Block& block) {
    return std::all_of(block.begin(), block.end(), is_assignment);
  };
  return is_loop(call) ||
         (is_branch(call) && !std::all_of(call.blocks.begin(), call.blocks.end(), only_assigns));
}

/// Numbers the variables of one piece from 0.
class Renumbering {
 public:
  Renumbering(const std::vector<Variable>& whole, Function& piece) : whole_(whole), piece_(piece) {}

  void apply(VariableId& id) {
    if (id.index < 0 || id.index >= std::ssize(whole_)) fail("there is no value {}", id.index);
    const auto [entry, is_new] = numbers_.try_emplace(id.index, piece_.variables.size());
    if (is_new) piece_.variables.push_back(whole_[id.index]);
    id.index = entry->second;
  }
  void apply(Argument& argument) {
    if (auto* id = std::get_if<VariableId>(&argument.value)) apply(*id);
    if (auto* list = std::get_if<std::vector<Argument>>(&argument.value)) apply(*list);
  }
  void apply(Call& call) {
    apply(call.arguments);
    apply(call.results);
    apply(call.blocks);
  }
  template <class Item>
  void apply(std::vector<Item>& items) {
    for (Item& item : items) apply(item);
  }

 private:
  const std::vector<Variable>& whole_;
  Function& piece_;
  std::map<std::int32_t, std::int32_t> numbers_;
};

class Cutter {
 public:
  explicit Cutter(const Function& function) : function_(function), regions_{.variables = function.variables} {
    for (const VariableId id : function.inputs) changing_.insert(id.index);
  }

  Regions cut() && {
    add_calls(function_.body, regions_.steps, 0);
    if (!appends_.empty()) end_piece(regions_.steps);
    for_each_variable(function_.outputs, [&](VariableId id) { open_effects_.note_read(id.index); });
    close_piece();
    regions_.pieces.back().function.outputs = function_.outputs;
    // Every piece has the states to hand, and has the constants of its own.
    for (const VariableId id : function_.states) changing_.erase(id.index);
    for (Effects& effects : effects_)
      std::erase_if(effects.read, [&](std::int32_t index) { return !changing_.contains(index); });

    connect(regions_.steps, effects_.back().read);
    for (std::size_t piece = 0; piece < regions_.pieces.size(); ++piece) finish(piece);
    return std::move(regions_);
  }

 private:
  VariableId add_variable(Variable variable) {
    regions_.variables.push_back(std::move(variable));
    return {static_cast<std::int32_t>(regions_.variables.size() - 1)};
  }

  static Call assignment(Argument source, VariableId destination) {
    return {.name = "ingot::assign", .arguments = {std::move(source)}, .results = {destination}};
  }

  void add_call(Call call) {
    open_effects_.add(call);
    open_.push_back(std::move(call));
  }

  void close_piece() {
    changing_.insert(open_effects_.assigned.begin(), open_effects_.assigned.end());
    effects_.push_back(std::exchange(open_effects_, {}));
    regions_.pieces.emplace_back().function.body = std::exchange(open_, {});
  }

  void end_piece(Steps& steps) {
    if (!open_.empty()) {
      steps.emplace_back(step::Run{regions_.pieces.size()});
      close_piece();
    }
    for (const step::Append& append : std::exchange(appends_, {})) steps.emplace_back(append);
  }

  /// Ends the piece with a flag for the condition of `call`.
  VariableId end_with_flag(const Call& call, Steps& steps) {
    if (call.arguments.size() != 1)
      fail("{}: it takes one argument, not {}", call.name, call.arguments.size());
    const VariableId flag = add_variable({.kind = Variable::Kind::Bool, .type = {DType::Bool, {}}});
    add_after_appends({.name = "ingot::if",
                       .arguments = call.arguments,
                       .blocks = {{assignment({true}, flag)}, {assignment({false}, flag)}}},
                      steps);
    end_piece(steps);
    return flag;
  }

  /// The host appends after the piece, so a call that uses the stack must begin another.
  void add_after_appends(const Call& call, Steps& steps) {
    Effects effects;
    effects.add(call);
    const auto is_used = [&](const step::Append& append) {
      return effects.read.contains(append.stack.index) || effects.assigned.contains(append.stack.index);
    };
    if (std::any_of(appends_.begin(), appends_.end(), is_used)) end_piece(steps);
    add_call(call);
  }

  void add_append(const Call& call, Steps& steps) {
    const bool is_whole = call.arguments.size() == 2 && call.results.size() == 1;
    const VariableId stack = is_whole ? call.results[0] : VariableId{-1};
    if (stack.index < 0 || stack.index >= std::ssize(function_.variables) ||
        function_.variables[stack.index].type.rank() == 0 ||
        std::count(function_.states.begin(), function_.states.end(), stack) > 0)
      fail("{}: the call is damaged", call.name);
    const auto* given = std::get_if<VariableId>(&call.arguments[0].value);
    const bool is_dynamic = given == nullptr || given->index < 0 ||
                            given->index >= std::ssize(function_.variables) ||
                            function_.variables[given->index].dynamic;
    TensorType type = function_.variables[stack.index].type;
    type.shape.erase(type.shape.begin());
    const step::Append append{add_variable({.type = type, .dynamic = is_dynamic}),
                              add_variable({.kind = Variable::Kind::Int, .type = {DType::Int64, {}}}), stack};
    add_after_appends(assignment(call.arguments[0], append.row), steps);
    add_call(assignment(call.arguments[1], append.position));
    changing_.insert(stack.index);
    appends_.push_back(append);
  }

  void add_block(const Call& call, std::size_t block, Steps& steps, int depth) {
    if (block < call.blocks.size()) add_calls(call.blocks[block], steps, depth + 1);
  }

  void add_calls(const Block& block, Steps& steps, int depth) {
    if (depth > limits::kNesting)
      fail_unsupported("control flow is nested more than {} deep", limits::kNesting);
    for (const Call& call : block) {
      if (call.name == kAppendRow) {
        add_append(call, steps);
      } else if (!is_region(call)) {
        add_after_appends(call, steps);
      } else if (is_loop(call)) {
        end_piece(steps);
        step::Loop loop;
        add_block(call, 0, loop.body, depth);
        loop.flag = end_with_flag(call, loop.body);
        steps.emplace_back(std::move(loop));
      } else {
        step::Branch branch{end_with_flag(call, steps)};
        add_block(call, 0, branch.taken, depth);
        end_piece(branch.taken);
        add_block(call, 1, branch.otherwise, depth);
        end_piece(branch.otherwise);
        steps.emplace_back(std::move(branch));
      }
    }
  }

  /// All that the steps may read. What they assign first is harmless to keep.
  void add_reads(const Steps& steps, VariableSet& reads) const {
    for (const Step& step : steps) {
      if (const auto* run = std::get_if<step::Run>(&step))
        reads.insert(effects_[run->piece].read.begin(), effects_[run->piece].read.end());
      if (const auto* append = std::get_if<step::Append>(&step)) reads.insert(append->stack.index);
      if (const auto* loop = std::get_if<step::Loop>(&step)) add_reads(loop->body, reads);
      if (const auto* branch = std::get_if<step::Branch>(&step)) {
        add_reads(branch->taken, reads);
        add_reads(branch->otherwise, reads);
      }
    }
  }

  /// Makes outputs of what each piece assigns and a later step reads. `live` is what is read after the steps;
  /// returns what is read from their start on.
  VariableSet connect(const Steps& steps, VariableSet live) {
    const Overloaded visit{[&](const step::Run& run) {
                             for (const std::int32_t index : effects_[run.piece].assigned) {
                               if (live.erase(index) > 0)
                                 regions_.pieces[run.piece].outputs.push_back({index});
                             }
                             live.insert(effects_[run.piece].read.begin(), effects_[run.piece].read.end());
                           },
                           [&](const step::Branch& branch) {
                             VariableSet otherwise = connect(branch.otherwise, live);
                             live = connect(branch.taken, std::move(live));
                             live.merge(otherwise);
                             live.insert(branch.flag.index);
                           },
                           [&](const step::Loop& loop) {
                             add_reads(loop.body, live);
                             live.insert(loop.flag.index);
                             live = connect(loop.body, std::move(live));
                           },
                           [&](const step::Append& append) {
                             live.insert({append.row.index, append.position.index, append.stack.index});
                           }};
    for (auto step = steps.rbegin(); step != steps.rend(); ++step) visit_step(visit, *step);
    return live;
  }

  void finish(std::size_t index) {
    Piece& piece = regions_.pieces[index];
    Function& function = piece.function;
    for (const std::int32_t variable : effects_[index].read) piece.inputs.push_back({variable});
    function.inputs = piece.inputs;
    function.states = function_.states;
    for (const VariableId id : piece.outputs) function.outputs.emplace_back().value.emplace<VariableId>(id);
    Renumbering renumbering(regions_.variables, function);
    renumbering.apply(function.inputs);
    renumbering.apply(function.states);
    renumbering.apply(function.body);
    renumbering.apply(function.outputs);
  }

  const Function& function_;
  Regions regions_;
  /// One for each piece.
  std::vector<Effects> effects_;
  /// The variables that have another value than their weight at some time.
  VariableSet changing_;
  /// The piece in the making, and the appends that follow it.
  Block open_;
  Effects open_effects_;
  std::vector<step::Append> appends_;
};

}  // namespace

Regions cut_into_regions(const Function& function) { return Cutter(function).cut(); }

}  // namespace ingot::ops
