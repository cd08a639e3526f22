// The kernels whose columns are taken in an order: scans, sorts and accumulating scatters.
#include "codegen/kernels.h"
#include "codegen/scalar_text.h"

namespace ingot::codegen {
namespace {

using schedule::kColumn;
using schedule::kRow;

/// Each thread takes a run of a row. It first learns the total of the runs before its own, then scans its
/// own.
int64_t write_scan(Emitter& emitter, int threads) {
  constexpr int64_t kShortRow = 64;
  const schedule::Kernel& kernel = emitter.kernel();
  Source& source = emitter.source();
  const int64_t columns = kernel.extents[kColumn];
  const DType dtype = kernel.body[kernel.left].dtype;
  const int lanes = columns <= kShortRow ? 1 : threads;
  const int64_t run = ceil_div(columns, lanes);
  const int64_t blocks = ceil_div(kernel.extents[kRow], threads / lanes);
  const Emitter::Guarded row =
      emitter.clamp(emitter.declare_index(lanes == 1 ? fmt::format("block * {} + thread", threads) : "block",
                                          blocks * threads / lanes),
                    kernel.extents[kRow]);
  const Index lane = lanes == 1 ? 0 : emitter.declare_index("thread", lanes);
  const std::string identity = literal_text(dtype, ir::identity_of(kernel.combine, dtype));
  const auto open_run = [&] {
    Emitter::Guarded column = emitter.clamp(lane * run + emitter.open_loop(run), columns);
    const std::string element =
        emitter.value(emitter.at({{kRow, row.index}, {kColumn, column.index}})(kernel.left));
    source.line("if ({}) running = {};", column.valid == kNoExpr ? "true" : emitter.value(column.valid),
                combine_text(kernel.combine, dtype, "running", element));
    return column;
  };

  source.line("await_inputs();");
  source.line("{} running = {};", register_type(dtype), identity);
  if (lanes > 1) {
    open_run();
    emitter.close();
    const std::string totals = source.new_shared_array(register_type(dtype), register_bytes(dtype), lanes);
    source.line("{}[thread] = running;", totals);
    source.line("sync_workgroup();");
    source.line("running = {};", identity);
    source.line("for (int part = 0; part < thread; ++part) running = {};",
                combine_text(kernel.combine, dtype, "running", totals + "[part]"));
  }
  const Emitter::Guarded column = open_run();
  emitter.store(emitter.stores_at({{kRow, row.index}, {kColumn, column.index}},
                                  emitter.named(dtype, "running"),
                                  emitter.body().both(row.valid, column.valid)));
  emitter.close();
  return blocks;
}

/// Whether the element at column `a` sorts before the one at column `b`.
ExprId sorts_before(Emitter& emitter, const Index& row, ExprId a, ExprId b) {
  using ir::ElementOp;
  const schedule::Kernel& kernel = emitter.kernel();
  schedule::Body& body = emitter.body();
  const auto key = [&](ExprId column) {
    return emitter.at({{kRow, row}, {kColumn, Index::computed(column, kernel.extents[kColumn])}})(
        kernel.left);
  };
  const auto less = [&](ExprId x, ExprId y) {
    if (kernel.descending) std::swap(x, y);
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

/// One workgroup per row runs a bitonic network over the result's buffer. In this form of the network every
/// exchange ascends, so the places beyond the row's end can simply be left out.
int64_t write_sort(Emitter& emitter, int threads) {
  const schedule::Kernel& kernel = emitter.kernel();
  Source& source = emitter.source();
  schedule::Body& body = emitter.body();
  const int64_t columns = kernel.extents[kColumn];
  const schedule::BufferId buffer = kernel.stores[0].buffer;
  const Index row = emitter.declare_index("block", kernel.extents[kRow]);
  const auto slot = [&](const Index& column) {
    return emitter.at({{kRow, row}, {kColumn, column}})(kernel.stores[0].index);
  };
  const std::string length = source.number(columns);
  const std::string each_place =
      fmt::format("for (index_t place = index_t(thread); place < {}; place += {})", length, threads);

  source.line("await_inputs();");
  emitter.open(each_place);
  const Index start = emitter.declare_index("place", columns);
  emitter.store(std::array{schedule::Store{buffer, slot(start), body.position(start)}});
  emitter.close();

  emitter.open(fmt::format("for (index_t size = index_t(2); size / 2 < {}; size *= 2)", length));
  emitter.open("for (index_t gap = size / 2; gap > 0; gap /= 2)");
  source.line("sync_workgroup();");
  emitter.open(each_place);
  source.line("const index_t partner = place ^ (gap * 2 == size ? size - 1 : gap);");
  emitter.open(fmt::format("if (place < partner && partner < {})", length));
  const Index low = slot(emitter.declare_index("place", columns));
  const Index high = slot(emitter.declare_index("partner", columns));
  const ExprId first = body.load(buffer, DType::Int64, low);
  const ExprId second = body.load(buffer, DType::Int64, high);
  const ExprId swaps = sorts_before(emitter, row, second, first);
  emitter.store(
      std::array{schedule::Store{buffer, low, second, swaps}, schedule::Store{buffer, high, first, swaps}});
  for (int level = 0; level < 4; ++level) emitter.close();
  return kernel.extents[kRow];
}

/// Without atomics, so that the result is the same in every call.
int64_t write_accumulate(Emitter& emitter, int threads) {
  const schedule::Kernel& kernel = emitter.kernel();
  schedule::Body& body = emitter.body();
  const int64_t blocks = ceil_div(kernel.extents[kRow], threads);
  const Emitter::Guarded row =
      emitter.clamp(emitter.declare_index(fmt::format("block * {} + thread", threads), blocks * threads),
                    kernel.extents[kRow]);
  emitter.source().line("await_inputs();");
  schedule::Store store = emitter.stores_at(
      {{kRow, row.index}, {kColumn, emitter.open_loop(kernel.extents[kColumn])}}, kNoExpr, row.valid)[0];
  const DType dtype = body[store.value].dtype;
  store.value = body.apply(ir::combiner_of(kernel.combine, dtype),
                           body.load(store.buffer, dtype, store.index, store.mask), store.value);
  emitter.store(std::array{store});
  emitter.close();
  return blocks;
}

}  // namespace

int64_t write_ordered(Emitter& emitter, int threads) {
  switch (emitter.kernel().kind) {
    case schedule::KernelKind::Scan: return write_scan(emitter, threads);
    case schedule::KernelKind::Sort: return write_sort(emitter, threads);
    default: return write_accumulate(emitter, threads);
  }
}

}  // namespace ingot::codegen
