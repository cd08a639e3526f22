#include "gpu/code/builder.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "core/fail.h"
#include "gpu/code/signature.h"

namespace ingot::gpu {
namespace {

using Rule = Signature::Slot::Rule;

bool is_position(Type type) { return type == Type::Int || type == Type::Index; }

[[noreturn]] void fail_types(Op op) {
  fail_device("a generated kernel has a wrong operand for its operation {}; please report this",
              static_cast<int>(op));
}

std::optional<int64_t> evaluate(Op op, int64_t a, int64_t b) {
  switch (op) {
    case Op::Add: return a + b;
    case Op::Subtract: return a - b;
    case Op::Multiply: return a * b;
    case Op::Divide: return a / b;
    case Op::Remainder: return a % b;
    case Op::Equal: return a == b;
    case Op::NotEqual: return a != b;
    case Op::Less: return a < b;
    case Op::LessEqual: return a <= b;
    case Op::BitXor: return a ^ b;
    case Op::And: return a != 0 && b != 0;
    default: return std::nullopt;
  }
}

/// Drops what a tiling with a count of 1 or an offset of 0 makes trivial.
std::optional<Value> simplified(Op op, Value a, Value b) {
  const std::optional<int64_t> left = a.known();
  const std::optional<int64_t> right = b.known();
  if (left && right) {
    if (const std::optional<int64_t> result = evaluate(op, *left, *right)) return Value(*result);
  }
  const bool adds = op == Op::Add || op == Op::Subtract;
  if ((adds && right == 0) || ((op == Op::Multiply || op == Op::Divide) && right == 1)) return a;
  if ((op == Op::Add && left == 0) || (op == Op::Multiply && left == 1)) return b;
  if ((op == Op::Multiply && (left == 0 || right == 0)) || (op == Op::Remainder && right == 1))
    return Value(0);
  return std::nullopt;
}

}  // namespace

Type Value::type() const {
  return builder_ == nullptr ? Type::Int : builder_->code_[static_cast<NodeId>(payload_)].type;
}

std::optional<int64_t> Value::known() const {
  if (builder_ == nullptr) return payload_;
  const Node& node = builder_->code_[static_cast<NodeId>(payload_)];
  return node.op == Op::Literal && !is_real(node.type) ? std::optional(node.immediate) : std::nullopt;
}

Value Value::combine(Op op, Value a, Value b) {
  if ((op == Op::ShiftLeft || op == Op::ShiftRight) && b.known() == 0) return a;
  if (op != Op::Element && is_position(a.type()) && is_position(b.type())) {
    if (const std::optional<Value> simpler = simplified(op, a, b)) return *simpler;
  }
  Builder* const builder = a.builder_ != nullptr ? a.builder_ : b.builder_;
  if (builder == nullptr) fail_types(op);
  return builder->make(op, {a, b});
}

Value Builder::add(const Node& node) {
  code_.nodes.push_back(node);
  return {this, static_cast<NodeId>(code_.nodes.size() - 1)};
}

Value Builder::as(Type type, Value value) {
  if (value.builder_ == nullptr)
    return is_real(type) ? real(static_cast<double>(value.payload_), type) : integer(type, value.payload_);
  return is_position(type) && is_position(value.type()) ? convert(type, value) : value;
}

Value Builder::make(Op op, std::initializer_list<Value> operands, Immediate immediate, Type type) {
  const Signature signature = signature_of(op);
  // A target keeps its type; in arithmetic an Index wins over an Int.
  const bool widens = signature.result.type != Type::Void || signature.result.rule == Rule::Common;
  std::optional<Type> common;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    const Value operand = operands.begin()[i];
    if (signature.operands.at(i).rule != Rule::Common || operand.builder_ == nullptr) continue;
    if (!common || (widens && common == Type::Int && operand.type() == Type::Index)) common = operand.type();
  }
  const auto type_of = [&](const Signature::Slot& slot, Type free) {
    return slot.rule == Rule::Exactly  ? slot.type
           : slot.rule == Rule::Common ? common.value_or(Type::Int)
                                       : free;
  };
  Node node{op, type_of(signature.result, type), {}, immediate.value};
  node.operands.fill(kNoNode);
  for (std::size_t i = 0; i < operands.size(); ++i) {
    const Type wanted = type_of(signature.operands[i], operands.begin()[i].type());
    const Value operand = as(wanted, operands.begin()[i]);
    if (signature.operands[i].rule == Rule::Absent || operand.type() != wanted) fail_types(op);
    node.operands[i] = static_cast<NodeId>(operand.payload_);
  }
  return add(node);
}

void Builder::emit(Op op, std::initializer_list<Value> operands, Immediate immediate) {
  const Value statement = make(op, operands, immediate);
  if (statement.type() != Type::Void) fail_types(op);
  code_.statements.push_back(static_cast<NodeId>(statement.payload_));
}

Value Builder::integer(Type type, int64_t value) { return make(Op::Literal, {}, value, type); }

Value Builder::real(double value, Type type) {
  return make(Op::Literal, {}, std::bit_cast<int64_t>(value), type);
}

Value Builder::size(Size value) {
  if (value.lowest() < INT32_MIN || value.highest() > INT32_MAX) widen_indices();
  std::vector<Size>& sizes = code_.sizes;
  // An argument is passed once, however often it is used.
  const auto known = value.is_constant() ? sizes.end()
                                         : std::find_if(sizes.begin(), sizes.end(),
                                                        [&](Size other) { return is_same(other, value); });
  const auto slot = known - sizes.begin();
  if (known == sizes.end()) sizes.push_back(value);
  return make(Op::Size, {}, slot);
}

Value Builder::buffer(BufferUse use) {
  std::vector<BufferUse>& buffers = code_.buffers;
  const auto is_same = [&](const BufferUse& other) { return other.id == use.id; };
  const auto slot = std::find_if(buffers.begin(), buffers.end(), is_same) - buffers.begin();
  if (slot == std::ssize(buffers)) buffers.push_back(use);
  return make(Op::Buffer, {}, slot);
}

Value Builder::view(BufferUse use, BufferView<Size> view) {
  view.buffer = code_[static_cast<NodeId>(buffer(use).payload_)].immediate;
  code_.views.push_back(std::move(view));
  return make(Op::View, {}, code_.views.size() - 1);
}

Value Builder::select(Value condition, Value if_true, Value if_false) {
  const std::optional<int64_t> known = condition.known();
  if (!known) return make(Op::Select, {condition, if_true, if_false});
  return *known != 0 ? as(if_true.builder_ != nullptr ? if_true.type() : if_false.type(), if_true)
                     : as(if_false.builder_ != nullptr ? if_false.type() : if_true.type(), if_false);
}

Value Builder::convert(Type type, Value value) {
  if (value.builder_ == nullptr) return as(type, value);
  return value.type() == type ? value : make(Op::Convert, {value}, 0, type);
}

Value Builder::new_variable(const Variable& variable) {
  code_.variables.push_back(variable);
  return make(Op::Variable, {}, code_.variables.size() - 1, variable.type);
}

Value Builder::reserve(std::string_view name, Type type, Variable::Kind kind) {
  return new_variable({name, type, kind});
}

Value Builder::let(std::string_view name, Value value) {
  if (value.builder_ == nullptr) return value;
  const Value constant = reserve(name, value.type(), Variable::Kind::Constant);
  declare(constant, value);
  return constant;
}

Value Builder::variable(std::string_view name, Value first) {
  const Value declared = reserve(name, first.type());
  declare(declared, first);
  return declared;
}

Value Builder::registers(std::string_view name, Type type, int64_t count) {
  const Value declared = new_variable({name, type, Variable::Kind::Mutable, count});
  emit(Op::Declare, {declared});
  return declared;
}

Value Builder::shared_array(std::string_view name, Type type, int64_t count) {
  const int64_t offset = std::exchange(shared_bytes_, shared_bytes_ + round_up(count * bytes_of(type), 16));
  return new_variable({name, type, Variable::Kind::Shared, count, offset});
}

void Builder::in_new_block(const Block& body) {
  const BlockId outer = std::exchange(current_block_, open_blocks_.size());
  open_blocks_.push_back(true);
  body();
  open_blocks_[std::exchange(current_block_, outer)] = false;
}

void Builder::when(Value condition, const Block& then, const Block& otherwise) {
  if (const std::optional<int64_t> known = condition.known()) {
    if (const Block& taken = *known != 0 ? then : otherwise) taken();
    return;
  }
  emit(Op::If, {condition});
  const std::size_t start = code_.statements.size();
  in_new_block(then);
  if (otherwise) {
    emit(Op::Else);
    in_new_block(otherwise);
  }
  code_.statements.size() == start ? code_.statements.pop_back() : emit(Op::End);
}

void Builder::scope(const Block& body) {
  emit(Op::Scope);
  in_new_block(body);
  emit(Op::End);
}

void Builder::loop_while(Value first, const Formula& condition, const Formula& next, const LoopBody& body,
                         Unrolling unrolling) {
  const Value counter = reserve("i", first.type());
  emit(Op::For, {counter, first, condition(counter), next(counter)}, unrolling);
  in_new_block([&] { body(counter); });
  emit(Op::End);
}

void Builder::loop(Value first, Value end, Value step, const LoopBody& body, Unrolling unrolling) {
  loop_while(
      end.type() == Type::Index ? convert(Type::Index, first) : first,
      [&](Value counter) { return counter < end; }, [&](Value counter) { return counter + step; }, body,
      unrolling);
}

void Builder::unrolled(int64_t count, const LoopBody& body) {
  count == 1 ? body(0) : loop(0, count, 1, body, Unrolling::Whole);
}

std::vector<NodeId> Builder::capture(const Block& body) {
  std::vector<NodeId> outer = std::exchange(code_.statements, {});
  in_new_block(body);
  return std::exchange(code_.statements, std::move(outer));
}

void Builder::append(std::span<const NodeId> statements) {
  code_.statements.insert(code_.statements.end(), statements.begin(), statements.end());
}

}  // namespace ingot::gpu
