#include "gpu/writers/ordered.h"

#include "gpu/writers/lanes.h"

namespace ingot::gpu {
namespace {

/// Whether the element at column `a` sorts before the one at column `b`.
ExprId sorts_before(Emitter& emitter, const Index& row, ExprId a, ExprId b) {
  using ir::ElementOp;
  const schedule::Kernel& kernel = emitter.kernel();
  const auto& sort = kernel.as<schedule::Sort>();
  schedule::Body& body = emitter.body();
  const auto key = [&](ExprId column) {
    return emitter.at({{kRow, row}, {kColumn, Index::computed(column, kernel.extents[kColumn])}})(sort.key);
  };
  const auto less = [&](ExprId x, ExprId y) {
    if (sort.descending) std::swap(x, y);
    const ExprId only_y_is_nan =
        body.apply(ElementOp::And, body.apply(ElementOp::Eq, x, x), body.apply(ElementOp::Ne, y, y));
    return body.apply(ElementOp::Or, body.apply(ElementOp::Lt, x, y), only_y_is_nan);
  };
  const ExprId key_a = key(a);
  const ExprId key_b = key(b);
  const ExprId not_after = body.apply(ElementOp::Not, less(key_b, key_a));
  return body.apply(ElementOp::Or, less(key_a, key_b),
                    body.apply(ElementOp::And, not_after, body.apply(ElementOp::Lt, a, b)));
}

}  // namespace

Size write_scan(Emitter& emitter, int threads) {
  constexpr int64_t kShortRow = 64;
  const schedule::Kernel& kernel = emitter.kernel();
  const auto& scan = kernel.as<schedule::Scan>();
  Builder& code = emitter.code();
  const Size columns = kernel.extents[kColumn];
  const DType dtype = kernel.body[scan.term].dtype;
  const int lanes = columns.typical() <= kShortRow ? 1 : threads;
  const Size run = ceil_div(columns, lanes);
  const Size workgroups = ceil_div(kernel.extents[kRow], threads / lanes);
  const Value own_row = lanes == 1 ? emitter.workgroup() * threads + code.thread() : emitter.workgroup();
  const Emitter::Guarded row =
      emitter.clamp(emitter.declare_index(own_row, workgroups * threads / lanes), kernel.extents[kRow]);
  const Index lane = lanes == 1 ? 0 : emitter.declare_index(code.thread(), lanes);
  const Value identity = literal(code, dtype, ir::identity_of(scan.combine, dtype));
  const Partial running{code.variable("running", identity), dtype, scan.combine};
  const auto take_column = [&](const Index& step) {
    Emitter::Guarded column = emitter.clamp(lane * run + step, columns);
    const Value term = emitter.value(emitter.at({{kRow, row.index}, {kColumn, column.index}})(scan.term));
    code.when(emitter.value(column.valid), [&] { running.fold_in(code, term); });
    return column;
  };

  if (lanes > 1) {
    emitter.loop(run, take_column);
    const Value totals = code.shared_array("totals", register_type(dtype), lanes);
    code.assign(totals[code.thread()], running.variable);
    code.emit(Op::SyncWorkgroup);
    code.assign(running.variable, identity);
    code.loop(0, code.thread(), 1, [&](Value part) { running.fold_in(code, totals[part]); });
  }
  emitter.loop(run, [&](const Index& step) {
    const Emitter::Guarded column = take_column(step);
    emitter.store(emitter.stores_at({{kRow, row.index}, {kColumn, column.index}},
                                    emitter.expr_for(dtype, running.variable),
                                    emitter.body().both(row.valid, column.valid)));
  });
  return workgroups;
}

Size write_sort(Emitter& emitter, int threads) {
  const schedule::Kernel& kernel = emitter.kernel();
  Builder& code = emitter.code();
  schedule::Body& body = emitter.body();
  const Size columns = kernel.extents[kColumn];
  const schedule::BufferId buffer = kernel.stores[0].buffer;
  const Index row = emitter.declare_index(emitter.workgroup(), kernel.extents[kRow]);
  const auto slot = [&](const Index& column) {
    return emitter.at({{kRow, row}, {kColumn, column}})(kernel.stores[0].index);
  };
  const auto put_in_order = [&](Value place, Value partner) {
    const Index low = slot(emitter.declare_index(place, columns));
    const Index high = slot(emitter.declare_index(partner, columns));
    const ExprId first = body.load(buffer, DType::Int64, low);
    const ExprId second = body.load(buffer, DType::Int64, high);
    const ExprId swaps = sorts_before(emitter, row, second, first);
    emitter.store(
        std::array{schedule::Store{buffer, low, second, swaps}, schedule::Store{buffer, high, first, swaps}});
  };
  const Value length = code.size(columns);
  const auto exchange = [&](Value size, Value gap) {
    code.emit(Op::SyncWorkgroup);
    code.loop(code.thread(), length, threads, [&](Value place) {
      const Value partner = code.let("partner", place ^ code.select(gap * 2 == size, size - 1, gap));
      code.when(place < partner && partner < length, [&] { put_in_order(place, partner); });
    });
  };

  code.loop(code.thread(), length, threads, [&](Value place) {
    const Index start = emitter.declare_index(place, columns);
    emitter.store(std::array{schedule::Store{buffer, slot(start), body.position(start)}});
  });
  code.loop_while(
      code.integer(Type::Index, 2), [&](Value size) { return size / 2 < length; },
      [](Value size) { return size * 2; },
      [&](Value size) {
        code.loop_while(
            size / 2, [](Value gap) { return gap > 0; }, [](Value gap) { return gap / 2; },
            [&](Value gap) { exchange(size, gap); });
      });
  return kernel.extents[kRow];
}

Size write_accumulate(Emitter& emitter, int threads) {
  const schedule::Kernel& kernel = emitter.kernel();
  schedule::Body& body = emitter.body();
  const Size workgroups = ceil_div(kernel.extents[kRow], threads);
  const Value own_row = emitter.workgroup() * threads + emitter.code().thread();
  const Emitter::Guarded row =
      emitter.clamp(emitter.declare_index(own_row, workgroups * threads), kernel.extents[kRow]);
  emitter.loop(kernel.extents[kColumn], [&](const Index& column) {
    schedule::Store store = emitter.stores_at({{kRow, row.index}, {kColumn, column}}, kNoExpr, row.valid)[0];
    const DType dtype = body[store.value].dtype;
    store.value = body.apply(ir::combiner_of(kernel.as<schedule::Accumulate>().combine, dtype),
                             body.load(store.buffer, dtype, store.index, store.mask), store.value);
    emitter.store(std::array{store});
  });
  return workgroups;
}

}  // namespace ingot::gpu
