#pragma once

#include <initializer_list>
#include <optional>
#include <span>
#include <vector>

#include "gpu/code/scalars.h"
#include "gpu/writers/activations.h"
#include "gpu/writers/context.h"

namespace ingot::gpu {

using schedule::ExprId;
using schedule::Index;
using schedule::kBatch;
using schedule::kColumn;
using schedule::kDepth;
using schedule::kKey;
using schedule::kNoExpr;
using schedule::kRow;

/// Writes a kernel's scalar program as statements.
///
/// A kernel writer asks for the program at each point that one thread handles, with the variables replaced by
/// that thread's indices. The copies share one Body, so whatever two points have in common is computed once,
/// and loads and stores that turn out adjacent and aligned become one vector access.
class Emitter {
 public:
  using Point = std::initializer_list<std::pair<schedule::Variable, Index>>;

  /// `workgroup` counts from the first one that works on this kernel.
  Emitter(const Context& context, const schedule::Kernel& kernel, Builder& code, Value workgroup);

  const Context& context() const { return context_; }
  const schedule::Kernel& kernel() const { return kernel_; }
  Builder& code() { return code_; }
  schedule::Body& body() { return body_; }
  Value workgroup() const { return workgroup_; }

  /// Copies from the kernel's body at this point. Where `mask` is false, its loads read nothing
  /// and its indices are not checked.
  schedule::Substitution at(Point point, ExprId mask = kNoExpr);
  /// The kernel's stores at that point, with the Result, if it has one, being `result`.
  std::vector<schedule::Store> stores_at(Point point, ExprId result, ExprId mask = kNoExpr);
  /// Likewise, with a value for each schedule::ResultPart.
  std::vector<schedule::Store> stores_at(Point point, std::span<const ExprId> results, ExprId mask = kNoExpr);
  schedule::Store store_at(schedule::Substitution& point, const schedule::Store& store, ExprId mask);

  /// An expression of the body that stands for a variable of the code. `is_early` promises that it is set
  /// already and does not depend on what earlier kernels wrote.
  ExprId expr_for(DType dtype, Value variable, bool is_early = false);
  /// An index for a value that lies in [0, extent).
  Index declare_index(Value value, Size extent);
  /// An index that stays below `extent`, and the condition under which it is the one that was asked for.
  struct Guarded {
    Index index;
    ExprId valid = kNoExpr;
  };
  Guarded clamp(const Index& index, Size extent);

  /// Whether `index` is below the extent of `variable`.
  ExprId is_inside(const Index& index, schedule::Variable variable);
  /// Counts from 0.
  void loop(Size count, const std::function<void(const Index& counter)>& body);

  /// What is evaluated inside a block of the code is forgotten when that closes.
  void evaluate(std::span<const ExprId> roots);
  /// Evaluates it if need be. kNoExpr, as a mask, is true.
  Value value(ExprId id);
  std::vector<Value> values(std::span<const ExprId> ids);
  Value index(const Index& index);
  void store(std::span<const schedule::Store> stores);

  /// Starts the loads of `roots` that need not wait for the previous kernel.
  void start_early_loads(std::span<const ExprId> roots);
  /// Starts the loads of `roots` whose address depends on no value still to come.
  void start_loads(std::span<const ExprId> roots);
  /// Hints at the loads of `roots` from constants and states whose address needs no wait.
  void prefetch(std::span<const ExprId> roots);

  /// The address of `lanes` and the condition for reading it, if they are one aligned vector load.
  struct VectorLoad {
    Value address;
    Value mask;
    /// The same, but one that can be read whatever the mask. Not every buffer has one.
    std::optional<Value> safe_address;
  };
  std::optional<VectorLoad> as_vector_load(std::span<const ExprId> lanes);

 private:
  /// Adjacent elements of one buffer under one mask; `members` index the list that was grouped.
  struct Vector {
    std::vector<std::size_t> members;
  };
  struct Access {
    schedule::BufferId buffer;
    Index index;
    ExprId mask;
  };
  enum class Readiness : std::uint8_t { Early, AfterAwait, Later };
  struct StandIn {
    Value variable;
    bool is_early;
  };
  /// Something that was declared in a block of the code.
  template <class T>
  struct Scoped {
    T content{};
    std::optional<Builder::BlockId> block;
  };
  /// A load that has been started: one lane of some words.
  struct Loaded {
    Value words;
    int lane;
  };
  /// What has been written for an expression.
  struct Written {
    Scoped<Value> value;
    Scoped<Loaded> loaded;
    Scoped<Value> index;  // of a Position, as an Index
  };

  template <class T>
  bool is_visible(const Scoped<T>& scoped) const {
    return scoped.block && code_.is_open(*scoped.block);
  }
  Written& written(ExprId id);
  std::vector<Vector> group(std::span<const Access> accesses);
  std::vector<std::vector<ExprId>> load_vectors(const std::vector<ExprId>& exprs);
  std::vector<ExprId> unwritten(std::span<const ExprId> roots);
  Readiness readiness(ExprId id);
  Readiness address_readiness(ExprId load);
  void start_load(const std::vector<ExprId>& lanes);
  Value address(schedule::BufferId buffer, const Index& element);
  Value sum_of_terms(const Index& index);
  Value literal_of(const schedule::Expr& expr);
  Value quantized_steps(const schedule::Steps& steps);
  void hide_literals(const schedule::Expr& comparison, std::span<Value> operands);
  std::optional<Activation> as_quick_activation(ExprId id) const;
  Value formula(ExprId id);

  const Context& context_;
  const schedule::Kernel& kernel_;
  Builder& code_;
  Value workgroup_;
  bool stores_only_halves_;
  schedule::Body body_;
  /// By the `extent` of the Result that stands for each.
  std::vector<StandIn> stand_ins_;
  std::vector<Readiness> readiness_;
  std::vector<Written> written_;
};

/// The expressions that stores use directly.
std::vector<ExprId> roots_of(std::span<const schedule::Store> stores);

}  // namespace ingot::gpu
