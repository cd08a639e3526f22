#pragma once

#include <initializer_list>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "codegen/context.h"
#include "codegen/source.h"
#include "schedule/quantized.h"

namespace ingot::codegen {

using schedule::ExprId;
using schedule::Index;
using schedule::kNoExpr;

/// Writes a kernel's scalar program as statements.
///
/// A kernel writer asks for the program at each point that one thread handles, with the variables replaced by
/// that thread's indices. The copies share one Body, so whatever two points have in common is computed once,
/// and loads and stores that turn out adjacent and aligned become one vector access.
class Emitter {
 public:
  using Point = std::initializer_list<std::pair<schedule::Variable, Index>>;

  Emitter(const Context& context, const schedule::Kernel& kernel, Source& source);

  const Context& context() const { return context_; }
  const schedule::Kernel& kernel() const { return kernel_; }
  Source& source() { return source_; }
  schedule::Body& body() { return body_; }

  /// Copies from the kernel's body at this point. Its loads read nothing where `mask` is false.
  schedule::Substitution at(Point point, ExprId mask = kNoExpr);
  /// The kernel's stores at that point, with the Result, if it has one, being `result`.
  std::vector<schedule::Store> stores_at(Point point, ExprId result, ExprId mask = kNoExpr);
  /// Likewise, with a value for each schedule::ResultPart.
  std::vector<schedule::Store> stores_at(Point point, std::span<const ExprId> results, ExprId mask = kNoExpr);
  schedule::Store store_at(schedule::Substitution& point, const schedule::Store& store, ExprId mask);

  /// An expression that stands for a variable of the source. `is_early` promises that it is set already and
  /// does not depend on what earlier kernels wrote.
  ExprId named(DType dtype, std::string name, bool is_early = false);
  /// Declares an index from source text whose value lies in [0, extent).
  Index declare_index(const std::string& text, int64_t extent);
  /// An index that stays below `extent`, and the condition under which it is the one that was asked for.
  struct Guarded {
    Index index;
    ExprId valid = kNoExpr;
  };
  Guarded clamp(const Index& index, int64_t extent);

  /// Whether `index` is below the extent of `variable`.
  ExprId is_inside(const Index& index, schedule::Variable variable);

  /// Opens `for (index_t i = 0; i < count; ++i)` and returns i.
  Index open_loop(int64_t count);
  /// What is evaluated inside a block is forgotten when it closes.
  void open(std::string_view header);
  void close(std::string_view trailer = "");

  void evaluate(std::span<const ExprId> roots);
  /// Evaluates it if need be.
  std::string value(ExprId id);
  std::string index(const Index& index);
  void store(std::span<const schedule::Store> stores);

  /// Starts the loads of `roots` that may precede await_inputs().
  void start_early_loads(std::span<const ExprId> roots);
  /// Starts the loads of `roots` whose address depends on no value still to come.
  void start_loads(std::span<const ExprId> roots);
  /// Hints at the loads of `roots` from constants and states whose address is known before await_inputs().
  void prefetch(std::span<const ExprId> roots);
  bool is_early(ExprId id);

  /// The address of `lanes` and the condition for reading it, if they are one aligned vector load.
  struct VectorLoad {
    std::string address;
    std::string mask;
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
  /// What has been written for an expression in the open blocks.
  struct Written {
    std::string value;
    std::string unpack;  // of a load that has been started
    std::string word;    // likewise, for a byte: a uint that holds it from `first_bit` on
    std::string index;   // of a Position, as index_t
    std::string inside;  // of a Position, whether it is below a varying extent
    int first_bit = 0;   // 0 or 8, so that the byte lies within a float's mantissa
  };

  std::vector<Vector> group(std::span<const Access> accesses);
  std::vector<std::vector<ExprId>> load_vectors(const std::vector<ExprId>& exprs);
  std::vector<ExprId> unwritten(std::span<const ExprId> roots);
  Readiness readiness(ExprId id);
  Readiness address_readiness(ExprId load);
  void start_load(const std::vector<ExprId>& lanes);
  std::string address(schedule::BufferId buffer, const Index& element);
  std::string terms_text(const Index& index);
  std::string literal(const schedule::Expr& expr);
  std::string steps_text(const schedule::Steps& steps);
  std::string formula(ExprId id);
  Written& written(ExprId id);
  void remember(ExprId id, std::string Written::*field, std::string text);

  const Context& context_;
  const schedule::Kernel& kernel_;
  Source& source_;
  schedule::Body body_;
  /// Caps vectors at what stays aligned when sizes change.
  int64_t widest_vector_ = 16;
  std::vector<std::pair<std::string, bool>> names_;
  std::map<std::string, std::size_t> slot_of_name_;
  std::vector<Readiness> readiness_;
  std::vector<Written> written_;
  std::vector<std::vector<std::pair<ExprId, std::string Written::*>>> blocks_{1};
};

/// The expressions that stores use directly.
std::vector<ExprId> roots_of(std::span<const schedule::Store> stores);

}  // namespace ingot::codegen
