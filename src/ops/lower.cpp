#include "ops/lower.h"

#include <algorithm>
#include <array>

#include "core/limits.h"
#include "ir/traits.h"
#include "ops/calls.h"
#include "ops/environment.h"
#include "ops/table.h"

namespace ingot::ops {
namespace {

bool is_control_call(const Call& call) {
  return is_assignment(call) || is_branch(call) || is_loop(call) || call.name == kAppendRow;
}

/// Whether the nodes from `first` on take longer than the host does to wait for a condition.
bool are_costly(const ir::Graph& graph, ir::NodeId first) {
  constexpr double kMostElements = 1 << 21;
  constexpr double kProductsPerElement = 32;
  const auto count_of = [&](ir::NodeId id) {
    return static_cast<double>(graph[id].type.element_count().typical());
  };
  double elements = 0;
  for (ir::NodeId id = first; id < graph.size(); ++id) {
    const ir::Node& node = graph[id];
    if (ir::is_view(node)) continue;
    for (const ir::NodeId operand : node.operands) {
      if (!graph[operand].is<ir::op::Full>())
        elements += node.is<ir::op::Gather>() ? count_of(id) : count_of(operand);
    }
    if (node.is<ir::op::MatMul, ir::op::Conv, ir::op::Attention>()) {
      const Sizes& right = graph[node.operands[1]].type.shape;
      const Size depth = node.is<ir::op::Conv>() ? element_count(Sizes(right.begin() + 1, right.end()))
                                                 : right[right.size() - (node.is<ir::op::MatMul>() ? 1 : 2)];
      elements += count_of(id) * static_cast<double>(depth.typical()) / kProductsPerElement;
    }
  }
  return elements > kMostElements;
}

const Table::Entry* entry_for(const Call& call, const Table& table = Table::instance()) {
  const std::string name = call.name.substr(0, call.name.size() - (is_in_place(call) ? 1 : 0));
  return table.find(name, call.overload);
}

bool has_complex_tensor(const Environment& environment, const std::vector<Argument>& arguments) {
  return std::any_of(arguments.begin(), arguments.end(), [&](const Argument& argument) {
    if (const auto* list = std::get_if<std::vector<Argument>>(&argument.value))
      return has_complex_tensor(environment, *list);
    const auto* id = std::get_if<VariableId>(&argument.value);
    return id != nullptr && is_complex(environment.declared_type(*id).dtype);
  });
}

Values invoke(const Table::Entry& entry, Context context) {
  try {
    return entry.invoke(entry.function, context);
  } catch (const Error& error) {
    throw Error(error.kind(), context.reading_position() + error.what());
  }
}

/// The results of a call, before they are converted to their declared dtypes.
Values results_of(Environment& environment, const Call& call) {
  const bool gives_complex = call.results.empty()
                                 ? has_complex_tensor(environment, call.arguments)
                                 : is_complex(environment.declared_type(call.results[0]).dtype);
  const Table::Entry* real = entry_for(call);
  if (!gives_complex && !has_complex_tensor(environment, call.arguments)) {
    if (real == nullptr) fail("it needs a complex tensor");
    return invoke(*real, {environment, call});
  }
  const Table::Entry* entry = entry_for(call, Table::complex());
  if (entry == nullptr) fail_unsupported("Ingot does not have it for complex numbers");
  if (!entry->data_arguments) return invoke(*entry, {environment, call});

  const auto part = [&](bool is_imaginary) {
    return invoke(*real, {environment, call, ComplexPart{is_imaginary, *entry->data_arguments}});
  };
  Values results = part(false);
  // A conversion to real numbers drops the imaginary part, except that to bool.
  if (!gives_complex && environment.declared_type(call.results[0]).dtype != DType::Bool) return results;
  const Values imaginary = part(true);
  const DType dtype = Context(environment, call).result_dtype();
  for (std::size_t i = 0; i < results.size(); ++i) {
    const Complex result = Complex{results[i], imaginary[i]}.to(dtype);
    results[i] = gives_complex ? result.parts() : result.real | result.imaginary;
  }
  return results;
}

std::string describe_call(const Call& call) {
  return call.name + (call.overload.empty() ? "" : "." + call.overload) +
         (call.origin.empty() ? "" : " (" + call.origin + ")");
}

/// Walks the calls of a function in order.
class Lowerer {
 public:
  Lowerer(Environment& environment, const LowerOptions& options)
      : environment_(environment), observer_(options.observer), has_regions_(options.has_regions) {}

  void lower_block(const Block& block) {
    for (const Call& call : block) lower_call(call, 0);
  }

  void lower_call(const Call& call, int depth) {
    ir::Graph& graph = environment_.graph();
    if (++calls_ + graph.size() > limits::kNodes) {
      fail_unsupported("the method unrolls to more than {} calls and primitives", limits::kNodes);
    }
    const auto [origin, is_new] = origins_.try_emplace(&call, static_cast<int>(graph.origins.size()));
    if (is_new) graph.origins.push_back(describe_call(call));
    visits_.resize(graph.origins.size());
    const int visit = visits_[origin->second]++;
    resume(call, visit);
    if (is_control_call(call)) {
      in_context(describe_call(call), [&] { lower_control(call, visit, depth); });
    } else {
      const ir::NodeId first_new = graph.size();
      lower_operator(call);
      count_tables(first_new);
    }
    graph.current_origin = -1;
    if (observer_) report_lowered(call);
  }

 private:
  void resume(const Call& call, int visit) {
    environment_.graph().current_origin = origins_.at(&call);
    environment_.begin_call(origins_.at(&call), visit);
  }

  void report_lowered(const Call& call) {
    std::vector<ir::NodeId> results;
    for (const VariableId id : call.results) {
      if (environment_.is_assigned(id)) results.push_back(environment_.read(id).value.id);
    }
    observer_(call, origins_.at(&call), results);
  }

  /// A weight that only the graph holds is a table, which an operator has just computed.
  void count_tables(ir::NodeId first) {
    const ir::Graph& graph = environment_.graph();
    for (ir::NodeId id = first; id < graph.size(); ++id) {
      const auto* constant = graph[id].as<ir::op::Constant>();
      if (constant != nullptr && constant->weight.use_count() == 1)
        table_bytes_ += graph[id].type.byte_count();
    }
    if (table_bytes_ > limits::kTableBytes) {
      fail_unsupported("its operators need more than {} bytes of tables", limits::kTableBytes);
    }
  }

  void lower_operator(const Call& call) {
    if (!is_known_operator(call)) {
      fail_unsupported("Ingot does not know the operator {}; docs/operators.md lists those it does",
                       describe_call(call));
    }
    try {
      const Values results = results_of(environment_, call);
      if (results.size() < call.results.size()) {
        fail("it gives {} results, but the program expects {}", results.size(), call.results.size());
      }
      if (is_in_place(call) && !results.empty()) Context(environment_, call).overwrite(0, results.front());
      for (std::size_t i = 0; i < call.results.size(); ++i) environment_.assign(call.results[i], results[i]);
    } catch (const Error& error) {
      throw Error(error.kind(), describe_call(call) + ": " + error.what());
    }
  }

  void lower_control(const Call& call, int visit, int depth) {
    if (call.name == kAppendRow) return append_row(call);
    if (depth >= limits::kNesting)
      fail_unsupported("control flow is nested more than {} deep", limits::kNesting);
    if (call.arguments.size() != 1) fail("it takes one argument, not {}", call.arguments.size());
    if (is_branch(call)) {
      lower_if(call, visit, depth);
    } else if (is_loop(call)) {
      lower_do_while(call, depth);
    } else {
      for (const VariableId result : call.results) {
        environment_.assign(result, environment_.read(call.arguments.front()).value);
      }
    }
  }

  void append_row(const Call& call) {
    if (call.arguments.size() != 2 || call.results.size() != 1) fail("it takes a row and a position");
    const Value row = unsqueeze(environment_.read(call.arguments[0]).value, 0);
    const VariableId stack = call.results[0];
    const bool is_first = environment_.known_size(environment_.read(call.arguments[1]).value) == 0;
    environment_.assign(stack, is_first ? row : concat(std::array{environment_.read(stack).value, row}, 0));
  }

  /// A block that is left out is empty.
  void lower_nested(const Call& call, std::size_t block, int depth) {
    if (block >= call.blocks.size()) return;
    for (const Call& inner : call.blocks[block]) lower_call(inner, depth + 1);
  }

  Value condition_of(const Call& call) {
    const Value flags = as_bool(environment_.read(call.arguments.front()).value);
    return reshape(reduce(ReduceOp::Min, flags, dim_range(0, flags.rank())), {});
  }

  void lower_if(const Call& call, int visit, int depth) {
    const Value condition = condition_of(call);
    if (!uniform_value(condition) && lower_both_branches(call, condition, depth)) return;
    resume(call, visit);
    lower_nested(call, environment_.known(condition).to_bool() ? 0 : 1, depth);
  }

  /// Changes no variable and returns false if a shape depends on the branch.
  bool lower_both_branches(const Call& call, Value condition, int depth) {
    Environment::Assignments taken;
    Environment::Assignments other;
    const ir::NodeId first_new = environment_.graph().size();
    try {
      taken = environment_.try_branch(condition, [&] { lower_nested(call, 0, depth); });
      other = environment_.try_branch(~condition, [&] { lower_nested(call, 1, depth); });
    } catch (const NumberNotKnown&) {
      return false;
    }
    if (has_regions_ && are_costly(environment_.graph(), first_new)) throw NeedsRegions();
    environment_.graph().current_origin = origins_[&call];
    complete_branch(taken, other);
    complete_branch(other, taken);
    for (const auto& [index, value] : taken) {
      if (value.type() != other[index].type()) return false;
    }
    for (const auto& [index, value] : taken)
      environment_.assign({index}, where(condition, value, other[index]));
    return true;
  }

  /// A variable that only the other branch assigns keeps its old value, or is local to that branch.
  void complete_branch(Environment::Assignments& branch, const Environment::Assignments& other) {
    for (const auto& [index, value] : other) {
      const bool has_value = environment_.is_assigned({index}) || environment_.declaration({index}).weight;
      branch.try_emplace(index, has_value ? environment_.read(VariableId{index}).value : value);
    }
  }

  void lower_do_while(const Call& call, int depth) {
    constexpr int kMostTripsWorthUnrolling = 64;
    const std::vector<ValueType>& inputs = environment_.graph().inputs;
    // The number of trips may well be one of those sizes.
    if (has_regions_ && !std::all_of(inputs.begin(), inputs.end(),
                                     [](const ValueType& type) { return are_constant(type.shape); }))
      throw NeedsRegions();
    for (int trip = 1; trip <= limits::kUnrolledTrips; ++trip) {
      ++calls_;
      lower_nested(call, 0, depth);
      const Value again = condition_of(call);
      if (has_regions_ && !uniform_value(again)) throw NeedsRegions();
      resume(call, visits_[origins_.at(&call)]++);
      if (!environment_.known(again).to_bool()) return;
      if (has_regions_ && (trip == kMostTripsWorthUnrolling || calls_ > limits::kNodes / 64))
        throw NeedsRegions();
    }
    fail_unsupported("loops are unrolled here, and this one runs more than {} times", limits::kUnrolledTrips);
  }

  Environment& environment_;
  CallObserver observer_;
  bool has_regions_;
  std::unordered_map<const Call*, int> origins_;
  /// How often each origin has been lowered.
  std::vector<int> visits_;
  int64_t calls_ = 0;
  std::size_t table_bytes_ = 0;
};

void bind_function_input(Environment& environment, VariableId id, const ValueType& given) {
  const TensorType declared = environment.declared_type(id);
  if (given.dtype != declared.dtype) fail("it is {}, not {}", name_of(given.dtype), name_of(declared.dtype));
  const Variable& variable = environment.declaration(id);
  if (variable.kind == Variable::Kind::Tensor) check_shape(variable, given.shape);
  environment.assign(id, input(environment.graph(), given));
}

Value function_output(Environment& environment, const Argument& output) {
  if (std::holds_alternative<std::monostate>(output.value))
    return full(environment.graph(), {DType::Float32, {0}}, 0);
  const Value value = environment.read(output).value;
  const auto* id = std::get_if<VariableId>(&output.value);
  if (id != nullptr && is_complex(environment.declared_type(*id).dtype) && !is_complex(value.dtype()))
    fail_unsupported(
        "it is complex, and Ingot has complex numbers only inside a model; return torch.view_as_real of it");
  return id == nullptr ? value : cast(value, environment.declared_type(*id).dtype);
}

}  // namespace

ir::Graph lower(const Function& function, std::span<const ValueType> inputs, const LowerOptions& options) {
  if (inputs.size() != function.inputs.size()) {
    fail("the method takes {} inputs, not {}", function.inputs.size(), inputs.size());
  }
  Environment environment(function, options.probe, /*standalone=*/false);
  ir::Graph& graph = environment.graph();
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    in_context(fmt::format("input {}", i),
               [&] { bind_function_input(environment, function.inputs[i], inputs[i]); });
  }
  for (const VariableId id : function.states)
    environment.assign(id, state(graph, environment.declared_type(id)));

  Lowerer(environment, options).lower_block(function.body);

  for (std::size_t i = 0; i < function.outputs.size(); ++i) {
    in_context(fmt::format("output {}", i),
               [&] { graph.outputs.push_back(function_output(environment, function.outputs[i]).id); });
  }
  for (std::size_t i = 0; i < function.states.size(); ++i) {
    const Value next = environment.read(function.states[i]).value;
    if (next.type() != ValueType(graph.states[i])) {
      fail_unsupported("a buffer changes from {} to {}", to_string(graph.states[i]), to_string(next.type()));
    }
    graph.next_states[i] = reshape(next, graph.states[i].shape).id;
  }
  return std::move(graph);
}

std::vector<Shape> result_shapes(const Function& function, const Call& call) {
  Environment environment(function, {}, /*standalone=*/true);
  std::vector<Shape> shapes;
  for (const Value result : results_of(environment, call)) shapes.push_back(result.shape());
  return shapes;
}

Origin split_origin(std::string_view origin) {
  const std::size_t open = origin.find(" (");
  if (open == std::string_view::npos || !origin.ends_with(')')) return {origin, {}};
  return {origin.substr(0, open), origin.substr(open + 2, origin.size() - open - 3)};
}

std::vector<OperatorName> operator_names() {
  std::vector<OperatorName> names;
  for (const auto& [name, entry] : Table::instance().entries())
    names.push_back({name, std::string(entry.family)});
  for (const auto& [name, entry] : Table::complex().entries()) {
    if (!Table::instance().entries().contains(name)) names.push_back({name, std::string(entry.family)});
  }
  std::sort(names.begin(), names.end(), [](const auto& a, const auto& b) { return a.name < b.name; });
  return names;
}

bool is_known_operator(const Call& call) {
  return is_control_call(call) || entry_for(call) != nullptr || entry_for(call, Table::complex()) != nullptr;
}

std::optional<std::string> why_unsupported(const Function& function, const Call& call) {
  Environment environment(function, {}, /*standalone=*/true);
  try {
    Lowerer(environment, {}).lower_call(call, 0);
  } catch (const Error& error) {
    return error.what();
  } catch (const NumberNotKnown&) {
    // Nothing was wrong up to a number that only a run can give.
    return std::nullopt;
  }
  return std::nullopt;
}

}  // namespace ingot::ops
