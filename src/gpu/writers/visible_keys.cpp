#include "gpu/writers/visible_keys.h"

#include "gpu/writers/lanes.h"

namespace ingot::gpu {
namespace {

constexpr int64_t kMostKeysUnsearched = 256;
constexpr int kKeysInRun = 16;

ExprId sees_any_of_run(Emitter& emitter, const Index& batch, const Index& row, const Index& run) {
  schedule::Body& body = emitter.body();
  const ExprId masked = body.literal(DType::Float32, lowest_value(DType::Float32));
  ExprId any = body.literal(DType::Bool, false);
  for (int i = 0; i < kKeysInRun; ++i) {
    const Index key = run * kKeysInRun + i;
    const ExprId is_key = emitter.is_inside(key, kKey);
    const ExprId bias = emitter.at({{kBatch, batch}, {kRow, row}, {kKey, key}},
                                   is_key)(emitter.kernel().as<schedule::Attention>().bias);
    any = body.apply(ir::ElementOp::Or, any, body.both(is_key, body.apply(ir::ElementOp::Ne, bias, masked)));
  }
  return any;
}

}  // namespace

Value count_visible_keys(Emitter& emitter, int threads, const TilePlace& place, int rows) {
  const schedule::Kernel& kernel = emitter.kernel();
  Builder& code = emitter.code();
  const Size keys = kernel.extents[kKey];
  const bool has_mask = (kernel.body.variables(kernel.as<schedule::Attention>().bias) >> kKey & 1U) != 0;
  if (!has_mask || keys.highest() <= kMostKeysUnsearched) return code.size(keys);

  // A few threads search each row from its end.
  const Size runs = ceil_div(keys, kKeysInRun);
  const Value visible = code.variable("visible_keys", code.size(keys));
  code.when(visible > kMostKeysUnsearched, [&] {
    const Index row_in_tile = emitter.declare_index(code.thread() % rows, rows);
    const Index row = emitter.clamp(place.row_tile * rows + row_in_tile, kernel.extents[kRow]).index;
    const Value last_run = code.variable("last_run", 0);
    code.loop_while(
        code.convert(Type::Int, code.size(runs - 1)) - code.thread() / rows,
        [&](Value run) { return run > last_run; }, [&](Value run) { return run - threads / rows; },
        [&](Value run) {
          const ExprId sees = sees_any_of_run(emitter, place.batch, row, emitter.declare_index(run, runs));
          code.when(emitter.value(sees), [&] { code.assign(last_run, run); });
        });
    combine_lanes(emitter, {threads, threads, 1},
                  std::array{Partial{last_run, DType::Int32, ir::ReduceOp::Max}});
    const Value end = code.convert(Type::Index, last_run + 1) * kKeysInRun;
    code.assign(visible, code.make(Op::Binary, {visible, end}, ir::ElementOp::Min));
  });
  return visible;
}

}  // namespace ingot::gpu
