#include "gpu/writers/ordered.h"

#include <algorithm>
#include <bit>

#include "gpu/writers/lanes.h"

namespace ingot::gpu {
namespace {

/// Of one thread, whose loads are all on their way at once.
constexpr int kColumnsAtOnce = 8;

int lanes_of_scan(const schedule::Kernel& kernel, int threads) {
  const int64_t columns = kernel.extents[kColumn].typical();
  const std::optional<Size> stride = kernel.stores[0].index.stride_of(kColumn);
  constexpr int64_t kLeastAdjacentRows = 32;
  if (stride && stride->typical() >= kLeastAdjacentRows) return 1;
  return static_cast<int>(
      std::min<int64_t>(std::bit_ceil<std::uint64_t>(ceil_div(columns, kColumnsAtOnce)), threads));
}

}  // namespace

Size write_scan(Emitter& emitter, int threads) {
  const schedule::Kernel& kernel = emitter.kernel();
  const auto& scan = kernel.as<schedule::Scan>();
  Builder& code = emitter.code();
  const Size columns = kernel.extents[kColumn];
  const DType dtype = kernel.body[scan.term].dtype;
  const DType wide = is_half(dtype) ? DType::Float32 : dtype;
  const int lanes = lanes_of_scan(kernel, threads);
  const int sets = threads / lanes;
  const Size workgroups = ceil_div(kernel.extents[kRow], sets);
  const Emitter::Guarded row = emitter.clamp(
      emitter.declare_index(emitter.workgroup() * sets + code.thread() / lanes, workgroups * sets),
      kernel.extents[kRow]);
  const Value lane = code.thread() % lanes;
  const Index first = emitter.declare_index(lane, lanes) * kColumnsAtOnce;
  const Value identity = literal(code, wide, ir::identity_of(scan.combine, wide));
  const auto declare = [&](std::string_view name, Value start) {
    return Partial{code.variable(name, start), wide, scan.combine};
  };
  const Partial carried = declare("carried", identity);

  emitter.loop(ceil_div(columns, lanes * kColumnsAtOnce), [&](const Index& round) {
    std::vector<Index> places;
    std::vector<ExprId> terms;
    for (int i = 0; i < kColumnsAtOnce; ++i) {
      const Index& column = places.emplace_back(round * (lanes * kColumnsAtOnce) + first + i);
      terms.push_back(
          emitter.at({{kRow, row.index}, {kColumn, column}}, emitter.is_inside(column, kColumn))(scan.term));
    }
    // What lies past the row's end changes no result that is stored.
    const std::vector<Value> values = emitter.values(terms);
    const Partial running = lanes == 1 ? carried : declare("running", carried.variable);
    if (lanes > 1) {
      const Partial own = declare("own", identity);
      for (const Value value : values) own.fold_in(code, value);
      const Value totals = scan_lanes(code, own, lanes, threads);
      code.when(lane > 0, [&] { running.fold_in(code, totals[code.thread() - 1]); });
      carried.fold_in(code, totals[code.thread() - lane + (lanes - 1)]);
    }
    std::vector<schedule::Store> stores;
    for (int i = 0; i < kColumnsAtOnce; ++i) {
      running.fold_in(code, values[i]);
      const ExprId result = emitter.expr_for(dtype, code.let("result", running.variable));
      const ExprId is_stored = emitter.body().both(row.valid, emitter.is_inside(places[i], kColumn));
      for (schedule::Store& store :
           emitter.stores_at({{kRow, row.index}, {kColumn, places[i]}}, result, is_stored))
        stores.push_back(std::move(store));
    }
    emitter.store(stores);
  });
  return workgroups;
}

Size write_accumulate(Emitter& emitter, int threads) {
  const schedule::Kernel& kernel = emitter.kernel();
  schedule::Body& body = emitter.body();
  const Size columns = kernel.extents[kColumn];
  const Size workgroups = ceil_div(kernel.extents[kRow], threads);
  const Value own_row = emitter.workgroup() * threads + emitter.code().thread();
  const Emitter::Guarded row =
      emitter.clamp(emitter.declare_index(own_row, workgroups * threads), kernel.extents[kRow]);
  const int64_t at_once = std::min<int64_t>(kColumnsAtOnce, columns.highest());
  emitter.loop(ceil_div(columns, at_once), [&](const Index& round) {
    std::vector<schedule::Store> stores;
    for (int i = 0; i < at_once; ++i) {
      const Emitter::Guarded column = emitter.clamp(round * at_once + i, columns);
      stores.push_back(emitter.stores_at({{kRow, row.index}, {kColumn, column.index}}, kNoExpr,
                                         body.both(row.valid, column.valid))[0]);
    }
    emitter.evaluate(roots_of(stores));
    for (schedule::Store& store : stores) {
      const DType dtype = body[store.value].dtype;
      store.value = body.apply(ir::combiner_of(kernel.as<schedule::Accumulate>().combine, dtype),
                               body.load(store.buffer, dtype, store.index, store.mask), store.value);
      // The next one may have the same target, and must read it again.
      emitter.code().scope([&] { emitter.store(std::array{store}); });
    }
  });
  return workgroups;
}

}  // namespace ingot::gpu
