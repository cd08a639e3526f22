#include "schedule/split_sorts.h"

#include <limits>
#include <utility>

#include "core/switches.h"

namespace ingot::schedule {
namespace {

constexpr int64_t kRunLength = 1024;

Scalar last_key(DType dtype, bool descending) {
  if (!descending && is_float(dtype)) return std::numeric_limits<double>::quiet_NaN();
  return ir::identity_of(descending ? ir::ReduceOp::Max : ir::ReduceOp::Min, dtype);
}

bool is_quicker_by_digits(const LongSort& sort, OrderBits bits) {
  if (is_disabled("radix") || sort.wanted < sort.columns.highest()) return false;
  if (is_disabled("thresholds")) return true;
  // A digit takes four launches, and as long as two rounds of merging or the sorting of the runs.
  constexpr int64_t kLeastElements = 1 << 18;
  const int64_t digits = ceil_div(bits.count, kMostBitsOfDigit);
  return (sort.rows * sort.columns).typical() > kLeastElements &&
         sort.columns.typical() > kRunLength << 2 * (digits - 1);
}

/// Longer tiles give longer stretches of one digit, which are written side by side.
int64_t tile_length(const Capabilities& device) {
  constexpr int64_t kMostBytesOfElement = 14;
  int64_t length = 4096;
  while (length * kMostBytesOfElement > device.shared_memory_bytes) length /= 2;
  return length;
}

}  // namespace

LongSort::LongSort(Draft& draft, const DraftKernel& whole)
    : draft(draft),
      whole(whole),
      rows(whole.extents[kRow]),
      columns(whole.extents[kColumn]),
      key_dtype(whole.body[whole.as<Sort>().key].dtype),
      order_dtype(schedule::order_dtype(key_dtype)),
      column_dtype(columns.highest() < INT32_MAX / 2 ? DType::Int32 : DType::Int64),
      wanted(columns.is_constant() && whole.wanted_columns > 0 ? whole.wanted_columns : INT64_MAX) {}

DraftKernel& LongSort::add_kernel(Algorithm algorithm) const {
  DraftKernel& kernel = draft.kernels.emplace_back();
  kernel.algorithm = algorithm;
  kernel.origins = whole.origins;
  return kernel;
}

DraftKernel& LongSort::sort_stretches(int64_t length) const {
  const Sort& sort = whole.as<Sort>();
  const Size count = ceil_div(columns, length);
  DraftKernel& kernel = add_kernel(sort);
  kernel.extents[kRow] = rows * count;
  kernel.extents[kColumn] = length;
  Body& body = kernel.body;
  const Index column = kernel.variable(kRow) % count * length + kernel.variable(kColumn);
  const ExprId key = Substitution(whole.body, body)
                         .bind(kRow, kernel.variable(kRow) / count)
                         .bind(kColumn, column % columns)(sort.key);
  std::get<Sort>(kernel.algorithm).key =
      body.apply(ir::ElementOp::Select, body.in_range(column, columns), key,
                 body.literal(key_dtype, last_key(key_dtype, sort.descending)));
  return kernel;
}

void LongSort::store_results(DraftKernel& kernel, const Index& row, const Index& rank, ExprId order,
                             ExprId column, ExprId mask) const {
  Body& body = kernel.body;
  Substitution copy(whole.body, body);
  copy.bind(kRow, row).bind(kColumn, rank);
  for (ExprId id = 0; id < whole.body.size(); ++id) {
    if (whole.body[id].kind != Expr::Kind::Result) continue;
    copy.replace(id,
                 is_same(whole.body[id].extent, int{kOrderResult}) ? order : body.cast(column, DType::Int64));
  }
  for (const Store& store : whole.stores)
    kernel.stores.push_back({store.buffer, copy(store.index), copy(store.value), mask});
}

void split_long_sorts(Draft& draft, const Capabilities& device) {
  constexpr int64_t kMostBytesOfElement = 13;
  const int64_t longest_unsplit =
      2 * kRunLength * kMostBytesOfElement <= device.shared_memory_bytes ? 2 * kRunLength : kRunLength;
  for (DraftKernel& kernel : std::exchange(draft.kernels, {})) {
    if (!kernel.is<Sort>() || kernel.extents[kColumn].highest() <= longest_unsplit) {
      draft.kernels.push_back(std::move(kernel));
      continue;
    }
    for (const Store& store : kernel.stores) draft.fillings[store.buffer] = Filling::Pieces;
    const LongSort sort(draft, kernel);
    const OrderBits bits = kernel.differing_bits.value_or(order_bits(sort.key_dtype));
    if (is_quicker_by_digits(sort, bits)) {
      split_by_digits(sort, bits, tile_length(device));
    } else {
      split_by_merging(sort, kRunLength);
    }
  }
}

}  // namespace ingot::schedule
