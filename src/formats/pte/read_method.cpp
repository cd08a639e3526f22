#include "formats/pte/read_method.h"

#include <algorithm>

#include "core/limits.h"
#include "formats/blob/sizes.h"
#include "formats/common/module_names.h"
#include "formats/pte/calling.h"
#include "formats/pte/delegates.h"
#include "formats/pte/variables.h"
#include "ops/calls.h"
#include "ops/lower.h"

namespace ingot::formats::pte {
namespace {

using Kind = Instruction::Kind;

bool is_number(const Value& value) { return number_dtype(value).has_value(); }

double as_double(const Value& number) {
  if (const auto* integer = std::get_if<int64_t>(&number)) return static_cast<double>(*integer);
  if (const auto* flag = std::get_if<bool>(&number)) return *flag ? 1 : 0;
  return std::get<double>(number);
}

/// A kernel call's arguments, less its out arguments and the return value that follows them.
struct Operands {
  std::vector<int64_t> arguments;
  std::vector<int64_t> results;
};

/// The return value repeats the out arguments, which is how they are told apart without a schema.
Operands split_operands(const Listing& listing, std::vector<int64_t> arguments, bool in_place) {
  if (arguments.empty()) fail("the call has no arguments: the file is damaged");
  const int64_t returned = arguments.back();
  arguments.pop_back();
  const auto* list = std::get_if<ValueList>(&listing.value(returned));
  std::vector<int64_t> results = list != nullptr ? list->items : std::vector{returned};
  if (in_place || arguments.empty() || is_number(listing.value(returned))) return {arguments, results};

  const auto* out_list = std::get_if<ValueList>(&listing.value(arguments.back()));
  if (list != nullptr && out_list != nullptr && *out_list == *list) {
    arguments.pop_back();
  } else if (arguments.size() >= results.size() &&
             std::equal(results.rbegin(), results.rend(), arguments.rbegin())) {
    arguments.resize(arguments.size() - results.size());
  }
  return {arguments, results};
}

class MethodReader {
 public:
  enum class Purpose : std::uint8_t { Run, Show };

  MethodReader(const File& file, const NamedWeights& weights, int method, Purpose purpose)
      : purpose_(purpose),
        file_(file),
        weights_(weights),
        listing_(file.listing(method)),
        allowance_(file.size()),
        variables_(file, weights, listing_, routine_.function, allowance_) {}

  MethodRoutine read() && {
    ops::Block body;
    variables_.declare_shared_states(body);
    declare_inputs(body);
    declare_sizes();
    declare_changing_numbers(body);
    find_loops();
    read_range(0, static_cast<int>(listing_.instructions.size()), body, 0);
    for (const int64_t output : listing_.outputs) {
      const Value& value = listing_.value(output);
      if (std::holds_alternative<std::monostate>(value)) continue;
      if (listing_.tensor(output) == nullptr && !is_number(value)) {
        fail_unsupported("it returns a string or a list, and Ingot returns only tensors and numbers");
      }
      routine_.function.outputs.push_back(variables_.read(output, body));
    }
    routine_.function.body = std::move(body);
    routine_.calling = calling_convention(listing_);
    name_calls_after_weights(routine_.function);
    return std::move(routine_);
  }

 private:
  void declare_inputs(ops::Block& body) {
    for (const int64_t input : listing_.inputs) {
      if (listing_.tensor(input) == nullptr && !is_number(listing_.value(input))) continue;
      if (is_number(listing_.value(input)) && !listing_.is_used[input]) {
        routine_.fixed_inputs[routine_.function.inputs.size()] = as_double(listing_.value(input));
      }
      routine_.function.inputs.push_back(variables_.target(input));
      variables_.written(input, body);
    }
  }

  void declare_sizes() {
    for (const Delegate& delegate : listing_.delegates) {
      if (delegate.method_sizes.empty()) continue;
      routine_.function.sizes = formats::blob::read_sizes(delegate.method_sizes, routine_.function);
      return;
    }
  }

  /// A graph that was lowered whole met no partitioner, so only its blob declares the sizes.
  void adopt_sizes(ops::Function& callee, const Instruction& call) {
    ops::Function& method = routine_.function;
    if (!method.sizes.inputs.empty() || &call != listing_.instructions.data()) return;
    const std::span passed = std::span(call.arguments).first(callee.inputs.size());
    if (!std::equal(passed.begin(), passed.end(), listing_.inputs.begin(), listing_.inputs.end())) return;
    const auto are_alike = [&](ops::VariableId inner, ops::VariableId outer) {
      const ops::Variable& first = callee.variables[inner.index];
      const ops::Variable& second = method.variables[outer.index];
      return first.kind == second.kind && first.type.rank() == second.type.rank();
    };
    if (std::equal(callee.inputs.begin(), callee.inputs.end(), method.inputs.begin(), method.inputs.end(),
                   are_alike))
      method.sizes = std::move(callee.sizes);
  }

  /// A loop reads its counter before the instruction that changes it, so these cannot wait for their first
  /// write.
  void declare_changing_numbers(ops::Block& body) {
    for (const Instruction& instruction : listing_.instructions) {
      const bool has_result = instruction.kind == Kind::Kernel && !instruction.arguments.empty();
      if (!has_result && instruction.kind != Kind::Move) continue;
      const int64_t index = has_result ? instruction.arguments.back() : instruction.destination;
      if (!is_number(listing_.value(index)) || !variables_.is_literal(index)) continue;
      const ops::Argument first_value = variables_.read(index, body);
      body.push_back(make_call("ingot::assign", {first_value}, {variables_.target(index)}));
    }
  }

  void find_loops() {
    for (int at = 0; at < static_cast<int>(listing_.instructions.size()); ++at) {
      const Instruction& jump = listing_.instructions[at];
      if (jump.kind == Kind::JumpIfFalse && jump.destination <= at)
        loop_ends_[jump.destination].push_back(at);
    }
  }

  /// The backward jump of the outermost loop that starts at `start` and ends before `end`.
  std::optional<int> loop_end(int start, int end) const {
    const auto found = loop_ends_.find(start);
    if (found == loop_ends_.end()) return std::nullopt;
    const auto after = std::lower_bound(found->second.begin(), found->second.end(), end);
    return after == found->second.begin() ? std::nullopt : std::optional(*(after - 1));
  }

  void read_range(int at, int end, ops::Block& block, int depth) {
    if (depth > limits::kNesting)
      fail_unsupported("control flow is nested more than {} deep", limits::kNesting);
    while (at < end) {
      if (const std::optional<int> jump = loop_end(at, end)) {
        at = read_loop(at, *jump, block, depth);
      } else if (listing_.instructions[at].kind == Kind::JumpIfFalse) {
        at = read_branches(at, end, block, depth);
      } else {
        read_instruction(at++, block);
      }
    }
  }

  ops::VariableId add_flag() {
    return add_variable(routine_.function, {.kind = ops::Variable::Kind::Bool, .type = {DType::Bool, {}}});
  }

  int read_loop(int start, int jump, ops::Block& block, int depth) {
    const ops::VariableId again = add_flag();
    const auto set_again = [&](bool value) { return make_call("ingot::assign", {{value}}, {again}); };
    ops::Block body;
    read_range(start, jump, body, depth + 1);
    ops::Call test = make_call("ingot::if", {variables_.read(listing_.instructions[jump].subject, body)}, {});
    test.blocks = {{set_again(false)}, {set_again(true)}};
    body.push_back(std::move(test));

    block.push_back(set_again(true));
    block.push_back(make_call("ingot::do_while", {{again}}, {}));
    block.back().blocks.push_back(std::move(body));
    return jump + 1;
  }

  bool always_jumps(const Instruction& instruction) const {
    if (instruction.kind != Kind::JumpIfFalse) return false;
    const bool* condition = std::get_if<bool>(&listing_.value(instruction.subject));
    return condition != nullptr && !*condition && variables_.is_literal(instruction.subject);
  }

  int read_branches(int at, int end, ops::Block& block, int depth) {
    const Instruction& jump = listing_.instructions[at];
    const int else_start = jump.destination;
    if (else_start <= at || else_start > end) {
      fail_unsupported("the jump at instruction {} is part of neither a branch nor a loop", at);
    }
    const Instruction& last = listing_.instructions[else_start - 1];
    const bool has_else = else_start - 1 > at && always_jumps(last) && last.destination >= else_start &&
                          last.destination <= end;
    const int after = has_else ? last.destination : else_start;

    ops::Call call = make_call("ingot::if", {variables_.read(jump.subject, block)}, {});
    call.blocks.resize(2);
    read_range(at + 1, has_else ? else_start - 1 : else_start, call.blocks[0], depth + 1);
    read_range(else_start, after, call.blocks[1], depth + 1);
    block.push_back(std::move(call));
    return after;
  }

  void read_instruction(int at, ops::Block& block) {
    const Instruction& instruction = listing_.instructions[at];
    if (instruction.kind == Kind::Kernel) {
      const std::string& name = checked_at(listing_.operators, instruction.subject, "operator");
      in_context(name, [&] { read_kernel_call(name, instruction, block); });
    } else if (instruction.kind == Kind::Delegate) {
      const Delegate& delegate = checked_at(listing_.delegates, instruction.subject, "delegate");
      const std::string origin = fmt::format("delegate {} ({})", instruction.subject, delegate.backend);
      in_context(origin, [&] { read_delegate_call(delegate, instruction, origin, block); });
    } else if (instruction.kind == Kind::Move) {
      assign(instruction.subject, instruction.destination, block);
    }
  }

  void assign(int64_t source, int64_t destination, ops::Block& block) {
    const ops::Argument value = variables_.read(source, block);
    block.push_back(make_call("ingot::assign", {value}, {variables_.target(destination)}));
    variables_.written(destination, block);
  }

  void read_kernel_call(const std::string& name, const Instruction& instruction, ops::Block& block) {
    ops::Call call = make_call(name, {}, {});
    if (call.name == kAppendRow) return append_row(instruction.arguments, block);
    const bool in_place = ops::is_in_place(call);
    const Operands operands = split_operands(listing_, instruction.arguments, in_place);
    allowance_.spend(name.size() + operands.results.size() * sizeof(ops::VariableId));
    if (call.name == "aten::copy_" && fills_fresh_tensor(operands)) {
      assign(operands.arguments[1], operands.arguments[0], block);
      return assign(operands.arguments[0], operands.results[0], block);
    }
    if (purpose_ == Purpose::Run && !ops::is_known_operator(call)) {
      fail_unsupported(
          "Ingot does not have this operator; export the model with ingot.export(decompositions=...), or run "
          "the program "
          "in ExecuTorch with Ingot as a delegate");
    }
    for (const int64_t index : operands.arguments) call.arguments.push_back(variables_.read(index, block));
    for (const int64_t index : operands.results) call.results.push_back(variables_.target(index));
    if (call.name == "aten::as_strided_copy" && !operands.arguments.empty())
      put_in_memory_order(operands.arguments.front(), call.arguments.front(), block);
    call.origin = instruction.source_line;
    block.push_back(std::move(call));
    if (in_place && !operands.arguments.empty()) variables_.written(operands.arguments[0], block);
    for (const int64_t index : operands.results) variables_.written(index, block);
  }

  /// Strides address memory, and a tensor has none here but the row-major order of its dims.
  void put_in_memory_order(int64_t index, ops::Argument& argument, ops::Block& block) {
    const TensorValue* tensor = listing_.tensor(index);
    if (tensor == nullptr || std::is_sorted(tensor->dim_order.begin(), tensor->dim_order.end())) return;
    ops::Variable stored{.type = tensor->type, .dynamic = tensor->dynamic};
    for (int dim = 0; dim < stored.type.rank(); ++dim)
      stored.type.shape[dim] = tensor->type.shape[tensor->dim_order[dim]];
    const ops::VariableId result = add_variable(routine_.function, std::move(stored));
    block.push_back(make_call("aten::permute_copy", {argument, list_argument(tensor->dim_order)}, {result}));
    argument = {result};
  }

  /// A scan starts its carry so. Reading that destination would make it a state.
  bool fills_fresh_tensor(const Operands& copy) const {
    if (copy.arguments.size() < 2 || copy.results.size() != 1 || variables_.holds_value(copy.arguments[0])) {
      return false;
    }
    const TensorValue* source = listing_.tensor(copy.arguments[1]);
    return source != nullptr && source->type.shape == listing_.tensor(copy.arguments[0])->type.shape;
  }

  /// The stack grows with each row, and has no value before the first.
  void append_row(const std::vector<int64_t>& arguments, ops::Block& block) {
    if (arguments.size() != 3 || listing_.tensor(arguments[0]) == nullptr) fail("the call is damaged");
    const ops::VariableId stack = variables_.target(arguments[0]);
    routine_.function.variables[stack.index].dynamic = true;
    const ops::Argument row = variables_.read(arguments[1], block);
    const ops::Argument position = variables_.read(arguments[2], block);
    block.push_back(make_call(ops::kAppendRow, {row, position}, {stack}));
    variables_.written(arguments[0], block);
  }

  /// Only its backend knows which arguments are results. Those at the end that have no value yet must be.
  Routine opaque_delegate(const Delegate& delegate, const std::vector<int64_t>& arguments) {
    std::size_t input_count = arguments.size();
    while (input_count > 0 && !variables_.holds_value(arguments[input_count - 1])) --input_count;
    Routine routine;
    ops::Call& call = routine.function.body.emplace_back(ops::Call{.name = delegate.backend});
    for (std::size_t i = 0; i < arguments.size(); ++i) {
      const TensorValue* tensor = listing_.tensor(arguments[i]);
      const ops::VariableId id =
          add_variable(routine.function, {.type = tensor != nullptr ? tensor->type : TensorType{}});
      (i < input_count ? routine.function.inputs : call.results).push_back(id);
      (i < input_count ? call.arguments : routine.function.outputs).emplace_back().value = id;
    }
    return routine;
  }

  void read_delegate_call(const Delegate& delegate, const Instruction& call, const std::string& origin,
                          ops::Block& block) {
    Routine callee = !is_readable(delegate) && purpose_ == Purpose::Show
                         ? opaque_delegate(delegate, call.arguments)
                         : read_delegate(file_, listing_, call, weight_finder(weights_));
    allowance_.spend(footprint(callee.function));
    const std::size_t input_count = callee.function.inputs.size();
    if (call.arguments.size() != input_count + callee.function.outputs.size()) {
      fail("it has {} inputs and {} outputs but is called with {} arguments: the file is damaged",
           input_count, callee.function.outputs.size(), call.arguments.size());
    }
    adopt_sizes(callee.function, call);
    const std::span indices(call.arguments);
    std::vector<ops::Argument> arguments;
    std::vector<ops::VariableId> results;
    for (const int64_t index : indices.first(input_count)) arguments.push_back(variables_.read(index, block));
    for (const int64_t index : indices.subspan(input_count)) results.push_back(variables_.target(index));
    const auto next_variable = [&] { return static_cast<std::int32_t>(routine_.function.variables.size()); };
    const std::int32_t first_variable = next_variable();
    inline_routine(routine_, block, std::move(callee), arguments, results, origin);
    routine_.delegates.push_back({call.subject, first_variable, next_variable()});
    for (const int64_t index : indices.subspan(input_count)) variables_.written(index, block);
  }

  Purpose purpose_;
  const File& file_;
  const NamedWeights& weights_;
  Listing listing_;
  MethodRoutine routine_;
  Allowance allowance_;
  Variables variables_;
  /// The backward jumps to each instruction, ascending.
  std::map<int, std::vector<int>> loop_ends_;
};

}  // namespace

MethodRoutine read_method(const File& file, const NamedWeights& weights, int method) {
  return MethodReader(file, weights, method, MethodReader::Purpose::Run).read();
}

MethodRoutine outline_method(const File& file, const NamedWeights& weights, int method) {
  return MethodReader(file, weights, method, MethodReader::Purpose::Show).read();
}

}  // namespace ingot::formats::pte
