#include <utility>

#include "ir/traits.h"
#include "schedule/draft.h"

namespace ingot::schedule {
namespace {

using ir::ElementOp;
using ir::ReduceOp;

/// Below this, another launch costs more than one workgroup takes for all the keys.
constexpr int64_t kFewestKeysToSplit = 1536;
/// The parts take turns along the keys, so that all have work when only the start of a cache is filled.
constexpr int64_t kKeysPerTurn = 32;

int64_t part_count(const Kernel& kernel, const Capabilities& device) {
  const int64_t keys = kernel.extents[kKey].typical();
  const int64_t queries = (kernel.extents[kBatch] * kernel.extents[kRow]).typical();
  if (!kernel.is<Attention>() || kernel.extents[kRow].typical() > ir::kMostUntiledRows ||
      keys < kFewestKeysToSplit || queries > 4 * int64_t{device.processor_count}) {
    return 1;
  }
  return keys < 8192 ? 16 : 32;
}

/// Where the parts leave what the merge reads, with the part as the outermost dim.
struct PartBuffers {
  BufferId sums;
  BufferId peaks;
  BufferId totals;
};

DraftKernel attend_in_parts(const DraftKernel& whole, int64_t parts, const PartBuffers& buffers) {
  const Size batches = whole.extents[kBatch];
  const Size keys = whole.extents[kKey];
  DraftKernel kernel = whole;
  Attention& attention = std::get<Attention>(kernel.algorithm);
  attention.is_partial = true;
  kernel.extents[kBatch] = parts * batches;
  kernel.extents[kKey] = round_up(ceil_div(keys, parts), kKeysPerTurn);
  Body& body = kernel.body = {};
  const Index batch = kernel.variable(kBatch);
  const Index turn = kernel.variable(kKey) / kKeysPerTurn;
  const Index key = (turn * parts + batch / batches) * kKeysPerTurn + kernel.variable(kKey) % kKeysPerTurn;

  Substitution copy(whole.body, body);
  copy.bind(kBatch, batch % batches).bind(kKey, key % keys);
  for (const Operand& operand : operands_of(kernel.algorithm)) *operand.expr = copy(*operand.expr);
  const ExprId masked = body.literal(body[attention.bias].dtype, lowest_value(DType::Float32));
  attention.bias = body.apply(ElementOp::Select, body.in_range(key, keys), attention.bias, masked);

  const Index query = batch * kernel.extents[kRow] + kernel.variable(kRow);
  const ExprId once = body.in_range(kernel.variable(kColumn), 1);
  kernel.stores = {
      {buffers.sums, query * kernel.extents[kColumn] + kernel.variable(kColumn), body.result(DType::Float32)},
      {buffers.peaks, query, body.result(DType::Float32, kPeakResult), once},
      {buffers.totals, query, body.result(DType::Float32, kTotalResult), once}};
  return kernel;
}

DraftKernel merge_parts(const DraftKernel& whole, int64_t parts, const PartBuffers& buffers) {
  const Size columns = whole.extents[kColumn];
  const Size queries = whole.extents[kBatch] * whole.extents[kRow];
  DraftKernel kernel;
  kernel.algorithm = Reduction{};
  kernel.origins = whole.origins;
  kernel.extents[kRow] = queries * columns;
  kernel.extents[kColumn] = parts;
  Body& body = kernel.body;
  const Index element = kernel.variable(kRow);
  const Index query = element / columns;
  const auto part_of = [&](BufferId buffer, const Index& index, Size count) {
    return body.load(buffer, DType::Float32, kernel.variable(kColumn) * count + index);
  };
  const auto zero_where = [&](ExprId value, Scalar equals, ExprId otherwise) {
    const ExprId is_equal = body.apply(ElementOp::Eq, value, body.literal(DType::Float32, equals));
    return body.apply(ElementOp::Select, is_equal, body.literal(DType::Float32, 0), otherwise);
  };

  const ExprId peak = part_of(buffers.peaks, query, queries);
  const ExprId highest = body.reduce(ReduceOp::Max, peak);
  const ExprId shift = zero_where(highest, lowest_value(DType::Float32), highest);
  const ExprId weight = body.apply(ElementOp::Exp, body.apply(ElementOp::Sub, peak, shift));
  const auto weighted_sum = [&](ExprId value) {
    return body.reduce(ReduceOp::Sum, body.apply(ElementOp::Mul, weight, value));
  };
  const ExprId total = weighted_sum(part_of(buffers.totals, query, queries));
  ExprId result =
      body.apply(ElementOp::Div, weighted_sum(part_of(buffers.sums, element, queries * columns)), total);
  if (whole.as<Attention>().options.zero_masked_rows) result = zero_where(total, 0, result);

  Substitution copy(whole.body, body);
  copy.bind(kBatch, query / whole.extents[kRow]).bind(kRow, query % whole.extents[kRow]);
  copy.bind(kColumn, element % columns);
  for (ExprId id = 0; id < whole.body.size(); ++id) {
    if (whole.body[id].kind == Expr::Kind::Result) copy.replace(id, result);
  }
  for (const Store& store : whole.stores)
    kernel.stores.push_back({store.buffer, copy(store.index), copy(store.value)});
  return kernel;
}

}  // namespace

void split_long_attention(Draft& draft, const Capabilities& device) {
  const auto add_buffer = [&](Size count) { return draft.add_scratch(DType::Float32, count); };
  for (DraftKernel& kernel : std::exchange(draft.kernels, {})) {
    const int64_t parts = part_count(kernel, device);
    if (parts == 1) {
      draft.kernels.push_back(std::move(kernel));
      continue;
    }
    const Size count = parts * kernel.extents[kBatch] * kernel.extents[kRow];
    const PartBuffers buffers{add_buffer(count * kernel.extents[kColumn]), add_buffer(count),
                              add_buffer(count)};
    draft.kernels.push_back(attend_in_parts(kernel, parts, buffers));
    draft.kernels.push_back(merge_parts(kernel, parts, buffers));
  }
}

}  // namespace ingot::schedule
