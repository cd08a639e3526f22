#pragma once

#include <concepts>
#include <functional>
#include <initializer_list>
#include <optional>
#include <span>

#include "gpu/code/code.h"

namespace ingot::gpu {

class Builder;

/// An expression, with the operators of the machine's arithmetic. A plain number takes the type that its
/// place asks for, and an Int and an Index convert to each other.
class Value {
 public:
  Value() = default;
  template <std::integral Number>
  Value(Number number) : payload_(number) {}  // NOLINT(google-explicit-constructor)

  Type type() const;
  /// Its value, if it is an integer or a bool that is known already.
  std::optional<int64_t> known() const;

  Value operator[](Value index) const { return combine(Op::Element, *this, index); }
  friend Value operator+(Value a, Value b) { return combine(Op::Add, a, b); }
  friend Value operator-(Value a, Value b) { return combine(Op::Subtract, a, b); }
  friend Value operator*(Value a, Value b) { return combine(Op::Multiply, a, b); }
  friend Value operator/(Value a, Value b) { return combine(Op::Divide, a, b); }
  friend Value operator%(Value a, Value b) { return combine(Op::Remainder, a, b); }
  friend Value operator&(Value a, Value b) { return combine(Op::BitAnd, a, b); }
  friend Value operator|(Value a, Value b) { return combine(Op::BitOr, a, b); }
  friend Value operator^(Value a, Value b) { return combine(Op::BitXor, a, b); }
  friend Value operator<<(Value a, Value b) { return combine(Op::ShiftLeft, a, b); }
  friend Value operator>>(Value a, Value b) { return combine(Op::ShiftRight, a, b); }
  friend Value operator&&(Value a, Value b) { return combine(Op::And, a, b); }
  friend Value operator||(Value a, Value b) { return combine(Op::Or, a, b); }
  friend Value operator==(Value a, Value b) { return combine(Op::Equal, a, b); }
  friend Value operator!=(Value a, Value b) { return combine(Op::NotEqual, a, b); }
  friend Value operator<(Value a, Value b) { return combine(Op::Less, a, b); }
  friend Value operator<=(Value a, Value b) { return combine(Op::LessEqual, a, b); }
  friend Value operator>(Value a, Value b) { return combine(Op::Less, b, a); }
  friend Value operator>=(Value a, Value b) { return combine(Op::LessEqual, b, a); }

 private:
  friend class Builder;
  Value(Builder* builder, NodeId id) : builder_(builder), payload_(id) {}
  static Value combine(Op op, Value a, Value b);

  /// Null for a plain number.
  Builder* builder_ = nullptr;
  /// The node, or the number.
  int64_t payload_ = 0;
};

/// An Op's immediate: a number, or one of the enumerations that code.h names.
struct Immediate {
  template <class T>
  Immediate(T given) : value(static_cast<int64_t>(given)) {}  // NOLINT(google-explicit-constructor)
  int64_t value;
};

/// Appends to a Code, and checks the types of all that it is given.
class Builder {
 public:
  using Block = std::function<void()>;
  using LoopBody = std::function<void(Value counter)>;
  using BlockId = std::size_t;

  explicit Builder(Code& code) : code_(code) {}
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;

  const Code& code() const { return code_; }

  /// An expression. `type` is needed only where the Op's signature leaves it free.
  Value make(Op op, std::initializer_list<Value> operands = {}, Immediate immediate = 0,
             Type type = Type::Void);
  /// A statement.
  void emit(Op op, std::initializer_list<Value> operands = {}, Immediate immediate = 0);

  Value integer(Type type, int64_t value);
  Value real(double value, Type type = Type::Float);
  /// An Index. Nothing is simplified with its value.
  Value size(Size value);
  Value buffer(BufferUse use);
  /// Sets the view's buffer.
  Value view(BufferUse use, BufferView<Size> view);
  Value thread() { return make(Op::Thread); }
  Value select(Value condition, Value if_true, Value if_false);
  Value convert(Type type, Value value);
  Value reinterpret(Type type, Value value) { return make(Op::Reinterpret, {value}, 0, type); }
  void widen_indices() { code_.has_wide_indices = true; }

  /// Evaluates `value` here, once.
  Value let(std::string_view name, Value value);
  Value variable(std::string_view name, Value first);
  /// A variable that may be mentioned before `declare` puts it into the code.
  Value reserve(std::string_view name, Type type, Variable::Kind kind = Variable::Kind::Mutable);
  void declare(Value variable, Value first) { emit(Op::Declare, {variable, first}); }
  /// Without a value. A `count` of 0 gives a single variable.
  Value registers(std::string_view name, Type type, int64_t count = 0);
  Value shared_array(std::string_view name, Type type, int64_t count);
  /// Later shared arrays may lie over the earlier ones.
  void reuse_shared_memory() { shared_bytes_ = 0; }
  void assign(Value target, Value value) { emit(Op::Assign, {target, value}); }

  void when(Value condition, const Block& then, const Block& otherwise = {});
  void scope(const Block& body);
  /// Counts from `first` in `step`s while below `end`.
  void loop(Value first, Value end, Value step, const LoopBody& body, Unrolling unrolling = Unrolling::Any);
  void unrolled(int64_t count, const LoopBody& body);
  using Formula = std::function<Value(Value counter)>;
  void loop_while(Value first, const Formula& condition, const Formula& next, const LoopBody& body,
                  Unrolling unrolling = Unrolling::Any);

  /// Takes the statements that `body` writes, for `append` to put somewhere.
  std::vector<NodeId> capture(const Block& body);
  void append(std::span<const NodeId> statements);

  /// What is declared in a block can be used for as long as that is open.
  BlockId current_block() const { return current_block_; }
  bool is_open(BlockId block) const { return open_blocks_[block]; }

 private:
  friend class Value;
  Value add(const Node& node);
  Value as(Type type, Value value);
  Value new_variable(const Variable& variable);
  void in_new_block(const Block& body);

  Code& code_;
  std::vector<bool> open_blocks_{true};
  BlockId current_block_ = 0;
  int64_t shared_bytes_ = 0;
};

}  // namespace ingot::gpu
