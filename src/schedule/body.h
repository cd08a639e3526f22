#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <unordered_map>
#include <vector>

#include "ir/element_op.h"
#include "schedule/index.h"

namespace ingot::schedule {

using ExprId = std::int32_t;
using BufferId = std::int32_t;
inline constexpr ExprId kNoExpr = -1;

/// The loop variables. What each stands for is told in kernel.h. Ids from kVariableCount up to
/// kMaxVariables are free for devices, when they split a loop.
enum Variable : int { kBatch, kRow, kColumn, kDepth, kKey, kVariableCount };
inline constexpr int kMaxVariables = 16;

/// The `extent` of a Result; see Attention::is_partial and Sort.
enum ResultPart : int { kMainResult, kPeakResult, kTotalResult, kOrderResult = 1 };

/// One scalar operation. A half-precision value is held as float32 and rounded only by a Cast or a store.
struct Expr {
  enum class Kind : std::uint8_t {
    Literal,   // `literal`
    Position,  // `index`, as int64. Without terms, it is a size that varies
    InRange,   // whether 0 <= `index` < `extent`
    Load,      // element `index` of `buffer`; 0 without a read if operands[0] is given and false
    Apply,     // `op` on the operands
    Cast,      // operands[0] as `dtype`
    Checked,   // int64 operands[0] if in [0, `extent`); else 0, and the call fails
    Reduce,    // `reduction` of operands[0] over every kColumn
    Result,    // what the kernel's own algorithm produced at this point; see kernel.h
  };
  Kind kind = Kind::Literal;
  DType dtype = DType::Float32;
  ir::ElementOp op{};
  ir::ReduceOp reduction{};
  std::array<ExprId, 3> operands{kNoExpr, kNoExpr, kNoExpr};
  Scalar literal;
  Index index;
  Size extent;
  BufferId buffer = -1;

  bool operator==(const Expr&) const = default;
  /// The operands, and the computed atoms of the index.
  void for_each_dependency(const std::function<void(ExprId)>& visit) const;
};

/// The scalar program of a kernel. Each expression follows those it depends on, and equal ones exist once.
class Body {
 public:
  const Expr& operator[](ExprId id) const { return exprs_[id]; }
  ExprId size() const { return static_cast<ExprId>(exprs_.size()); }
  /// Bit `v` is set for each variable that the value depends on. A Reduce does not depend on kColumn, and a
  /// Result depends on kBatch, kRow and kColumn.
  std::uint32_t variables(ExprId id) const { return variables_[id]; }
  std::uint32_t variables(const Index& index) const;
  /// Marks `roots`, less any kNoExpr, and all that they depend on.
  std::vector<bool> reachable(const std::vector<ExprId>& roots) const;

  /// Folds what is known already. Invalidates references to expressions.
  ExprId add(Expr expr);
  ExprId literal(DType dtype, Scalar value);
  ExprId position(Index index);
  ExprId in_range(Index index, Size extent);
  ExprId load(BufferId buffer, DType dtype, Index index, ExprId mask = kNoExpr);
  ExprId apply(ir::ElementOp op, ExprId first, ExprId second = kNoExpr, ExprId third = kNoExpr);
  ExprId cast(ExprId value, DType dtype);
  ExprId checked(ExprId value, Size extent);
  ExprId reduce(ir::ReduceOp op, ExprId value);
  ExprId result(DType dtype, ResultPart part = kMainResult);
  /// The conjunction of two masks, where kNoExpr means true.
  ExprId both(ExprId first, ExprId second);

 private:
  ExprId intern(Expr expr);
  std::vector<Expr> exprs_;
  std::vector<std::uint32_t> variables_;
  std::unordered_multimap<std::size_t, ExprId> by_hash_;
};

/// Copies expressions to another body with variables replaced by indices. Fusion is built on it, and so is
/// vectorisation: after `row = 8 * outer + lane`, Index::stride_of(lane) tells which loads are contiguous.
class Substitution {
 public:
  Substitution(const Body& source, Body& target);

  /// Variables that are not bound stay as they are. Bind before the first copy.
  Substitution& bind(int variable, Index value);
  /// Makes `replacement`, of the target, stand for `original`.
  void replace(ExprId original, ExprId replacement) { copies_[original] = replacement; }
  /// If given, sizes become the constants that they are at these values.
  std::optional<SizeValues> sizes;
  /// Asked for each load, with its index already in the target's terms: a stand-in, or kNoExpr for none.
  std::function<ExprId(const Expr& load)> on_load;

  /// Passes kNoExpr through.
  ExprId operator()(ExprId id);
  Index operator()(const Index& index);

 private:
  const Body& source_;
  Body& target_;
  std::array<std::optional<Index>, kMaxVariables> bound_;
  std::vector<ExprId> copies_;
};

}  // namespace ingot::schedule
