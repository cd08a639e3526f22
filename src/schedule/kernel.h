#pragma once

#include <array>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "ir/graph.h"
#include "schedule/body.h"
#include "schedule/quantized.h"

// The kinds of kernel. A loop variable that a kind does not mention has extent 1, and no extent is 0.
namespace ingot::schedule {

/// Does the stores for each kRow.
struct Map {
  bool operator==(const Map&) const = default;
};

/// For each kRow, evaluates the Reduce expressions over kColumn; one may depend on another. A store that
/// depends on kColumn is done for each column, any other once. Norms, softmax, pools, depthwise convolutions
/// and products with few rows all take this form.
struct Reduction {
  bool operator==(const Reduction&) const = default;
};

/// Result is the float32 sum over kDepth of `left` times `right`, which have one dtype: float32 or half
/// precision. Does the stores for each kBatch, kRow and kColumn. A convolution is one whose `left` is a
/// masked load. Operands are usually contiguous along kDepth.
struct Contraction {
  ExprId left = kNoExpr;   // of kBatch, kRow and kDepth
  ExprId right = kNoExpr;  // of kBatch, kColumn and kDepth
  /// As ir::op::MatMul has it.
  bool reads_bytes = false;
  bool operator==(const Contraction&) const = default;
};

/// As ir::op::Attention, with a float32 Result and stores as in a Contraction.
struct Attention {
  ExprId queries = kNoExpr;  // of kBatch, kRow and kDepth
  ExprId keys = kNoExpr;     // of kBatch, kKey and kDepth
  ExprId values = kNoExpr;   // of kBatch, kKey and kColumn
  ExprId keep = kNoExpr;     // of kBatch, kRow and kKey
  ExprId bias = kNoExpr;     // likewise
  /// Of kBatch and kRow, if the node has them.
  struct Spans {
    ExprId first = kNoExpr;
    ExprId unbiased_end = kNoExpr;
    ExprId end = kNoExpr;
    bool operator==(const Spans&) const = default;
  } spans;
  ir::op::Attention options{};
  /// It covers only some of the keys, for up to four queries on a GPU. Its Result is then not divided by the
  /// total of the weights, which is kTotalResult; both are relative to the highest score, kPeakResult.
  bool is_partial = false;
  bool operator==(const Attention&) const = default;
};

/// Result is `combine` of the terms up to this column. Does the stores for each kRow and kColumn.
struct Scan {
  ExprId term = kNoExpr;  // of kRow and kColumn
  ir::ReduceOp combine{};
  bool operator==(const Scan&) const = default;
};

/// Adjacent bits of an order; see Sort.
struct OrderBits {
  int first = 0;
  int count = 0;
  /// The highest of them is a sign.
  bool is_signed = false;
  bool operator==(const OrderBits&) const = default;
};

/// Result is the column whose key sorts to this place, as ir::op::ArgSort. On the CPU there is one store, of
/// the Result alone. On a GPU a row fits in shared memory, and kOrderResult is that key as an integer of
/// `order_dtype` that ascends along the sorted row. An integer key in ascending order stays as it is.
struct Sort {
  ExprId key = kNoExpr;  // of kRow and kColumn
  bool descending = false;
  /// On a GPU: only these bits of the order are compared.
  std::optional<OrderBits> digit;
  bool operator==(const Sort&) const = default;
};

inline DType order_dtype(DType key) { return size_of(key) == 8 ? DType::Int64 : DType::Int32; }
/// Those that tell such keys apart.
inline OrderBits order_bits(DType key) {
  if (key == DType::Bool) return {0, 1, false};
  return {0, static_cast<int>(8 * size_of(key)), key != DType::UInt8};
}

/// For each kRow, does the one store for each kColumn in order, folding its value into the buffer's with
/// `combine`. Different rows never touch one element.
struct Accumulate {
  ir::ReduceOp combine{};
  /// A row's targets never descend.
  bool is_sorted = false;
  bool operator==(const Accumulate&) const = default;
};

using Algorithm = std::variant<Map, Reduction, Contraction, Attention, Scan, Sort, Accumulate>;

std::string_view name_of(const Algorithm& algorithm);

/// An expression that an algorithm reads.
struct Operand {
  std::string_view name;
  ExprId* expr;
};
std::vector<Operand> operands_of(Algorithm& algorithm);

struct Store {
  BufferId buffer = -1;
  Index index;
  ExprId value = kNoExpr;  // has the buffer's dtype
  ExprId mask = kNoExpr;   // nothing is written if it is given and false
  bool operator==(const Store&) const = default;
};

/// One loop nest. It never loads from a buffer that it stores to.
struct Kernel {
  Algorithm algorithm;
  std::array<Size, kVariableCount> extents{1, 1, 1, 1, 1};
  Body body;
  std::vector<Store> stores;
  /// Filled in once the kernel has its final form.
  Quantization quantization;

  /// Kernels of one stage are independent of each other; each stage follows the one before.
  int stage = 0;
  std::vector<int> origins;  // into Plan::origins

  template <class... Kinds>
  bool is() const {
    return (std::holds_alternative<Kinds>(algorithm) || ...);
  }
  template <class Kind>
  const Kind& as() const {
    return std::get<Kind>(algorithm);
  }
  Index variable(Variable id) const { return Index::variable(id, extents[id]); }
  /// Those that the algorithm reads.
  std::vector<ExprId> operands() const;
  /// The expressions that the stores use directly.
  std::vector<ExprId> store_roots() const;
  /// Both of the above.
  std::vector<ExprId> roots() const;
  /// Sorted, without repeats.
  std::vector<BufferId> buffers_read() const;
  std::vector<BufferId> buffers_written() const;
  bool has_constant_sizes() const;
  /// The same kernel with constant sizes, simplified as they allow.
  Kernel at(SizeValues values) const;
};

std::string to_string(const Kernel& kernel);

}  // namespace ingot::schedule
