#pragma once

#include <array>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/capabilities.h"
#include "ir/graph.h"
#include "schedule/body.h"

namespace ingot::schedule {

/// A variable that a kind does not mention has extent 1. No extent is 0.
enum class KernelKind : std::uint8_t {
  /// Does the stores for each kRow.
  Map,
  /// For each kRow, evaluates the Reduce expressions over kColumn; one may depend on another. A store that
  /// depends on kColumn is done for each column, any other once. Norms, softmax, pools, depthwise
  /// convolutions and products with few rows all take this form.
  Reduce,
  /// Result is the float32 sum over kDepth of left(kBatch, kRow, kDepth) * right(kBatch, kColumn, kDepth),
  /// for operands of one dtype: float32 or half precision. Does the stores for each kBatch, kRow and kColumn.
  /// A convolution is one whose `left` is a masked load. Operands are usually contiguous along kDepth.
  Contraction,
  /// As ir::op::Attention, with query left(kBatch, kRow, kDepth), key right(kBatch, kKey, kDepth),
  /// values(kBatch, kKey, kColumn), and keep and bias of (kBatch, kRow, kKey). Float32 Result and stores as
  /// in a Contraction.
  Attention,
  /// Result is `combine` of left(kRow, kColumn) up to this column. Does the stores for each kRow and kColumn.
  Scan,
  /// Result is the column of left(kRow, kColumn) that sorts to this place, as ir::op::ArgSort. There is one
  /// store, of the Result alone, so its buffer can serve as working space.
  Sort,
  /// For each kRow, does the one store for each kColumn in order, folding its value into the buffer's with
  /// `combine`. Different rows never touch one element.
  Accumulate,
};

struct Store {
  BufferId buffer = -1;
  Index index;
  ExprId value = kNoExpr;  // has the buffer's dtype
  ExprId mask = kNoExpr;   // nothing is written if it is given and false
};

/// One loop nest. It never loads from a buffer that it stores to.
struct Kernel {
  KernelKind kind = KernelKind::Map;
  std::array<int64_t, kVariableCount> extents{1, 1, 1, 1, 1};
  Body body;
  std::vector<Store> stores;

  ExprId left = kNoExpr;
  ExprId right = kNoExpr;
  ExprId values = kNoExpr;
  ExprId keep = kNoExpr;
  ExprId bias = kNoExpr;
  ir::op::Attention attention{};
  /// An Attention over some of the keys, for up to four queries on a GPU. Its Result is not divided by the
  /// total of the weights, which is kTotalResult; both are relative to the highest score, kPeakResult.
  bool is_partial = false;
  ir::ReduceOp combine{};
  bool descending = false;

  /// Kernels of one stage are independent of each other; each stage follows the one before.
  int stage = 0;
  std::vector<int> origins;  // into Plan::origins

  Index variable(Variable id) const { return Index::variable(id, extents[id]); }
  /// The expressions that the stores use directly.
  std::vector<ExprId> store_roots() const;
  /// Those, and the operands above.
  std::vector<ExprId> roots() const;
  /// Sorted, without repeats.
  std::vector<BufferId> buffers_read() const;
  std::vector<BufferId> buffers_written() const;
};

struct Buffer {
  enum class Kind : std::uint8_t { Input, Output, State, Constant, Temporary };
  Kind kind = Kind::Temporary;
  /// The position among the bindings of its kind, or in Plan::constants.
  int slot = 0;
  /// Of a temporary, in the arena.
  std::size_t offset = 0;
  DType dtype = DType::Float32;
  int64_t element_count = 0;

  std::size_t byte_count() const { return static_cast<std::size_t>(element_count) * size_of(dtype); }
};

/// A graph as kernels over buffers, for one set of input shapes.
struct Plan {
  std::vector<TensorType> inputs;
  std::vector<TensorType> outputs;
  std::vector<TensorType> states;
  std::vector<std::shared_ptr<const ir::Weight>> constants;
  std::vector<Buffer> buffers;
  /// In order of stage. Their bodies hold nothing unused.
  std::vector<Kernel> kernels;
  std::size_t arena_bytes = 0;
  /// The most bytes of temporaries alive at once: the least any arena could be.
  std::size_t peak_live_bytes = 0;
  std::vector<std::string> origins;
};

/// Fuses a graph that passes::optimize returned, and plans its memory.
Plan make_plan(const ir::Graph& graph, const Capabilities& device);

std::string to_string(const Kernel& kernel);
std::string to_string(const Plan& plan);

}  // namespace ingot::schedule
