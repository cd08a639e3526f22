#include "codegen/visible_keys.h"

#include "codegen/lanes.h"

namespace ingot::codegen {
namespace {

using schedule::kKey;

constexpr int64_t kMostKeysUnsearched = 256;
constexpr int kKeysInRun = 16;

ExprId sees_any_of_run(Emitter& emitter, const Index& batch, const Index& row, const Index& run) {
  schedule::Body& body = emitter.body();
  const ExprId masked = body.literal(DType::Float32, lowest_value(DType::Float32));
  ExprId any = body.literal(DType::Bool, false);
  for (int i = 0; i < kKeysInRun; ++i) {
    const Index key = run * kKeysInRun + i;
    const ExprId is_key = emitter.is_inside(key, kKey);
    const ExprId bias = emitter.at({{schedule::kBatch, batch}, {schedule::kRow, row}, {kKey, key}},
                                   is_key)(emitter.kernel().bias);
    any = body.apply(ir::ElementOp::Or, any, body.both(is_key, body.apply(ir::ElementOp::Ne, bias, masked)));
  }
  return any;
}

}  // namespace

std::string count_visible_keys(Emitter& emitter, int threads, const TilePlace& place, int rows) {
  const schedule::Kernel& kernel = emitter.kernel();
  Source& source = emitter.source();
  const int64_t keys = kernel.extents[kKey];
  std::string all = source.number(keys);
  const bool has_mask = (kernel.body.variables(kernel.bias) >> kKey & 1U) != 0;
  if (!has_mask || (keys <= kMostKeysUnsearched && !emitter.context().varies(kernel, kKey))) return all;

  // A few threads search each row from its end.
  const int64_t runs = ceil_div(keys, kKeysInRun);
  source.line("index_t visible_keys = {};", all);
  emitter.open(fmt::format("if (visible_keys > {})", kMostKeysUnsearched));
  const Index row_in_tile = emitter.declare_index(fmt::format("thread % {}", rows), rows);
  const Index row = emitter.clamp(place.row_tile * rows + row_in_tile, kernel.extents[schedule::kRow]).index;
  source.line("int last_run = 0;");
  emitter.open(fmt::format("for (int run = int({}) - thread / {}; run > last_run; run -= {})",
                           source.number(runs - 1), rows, threads / rows));
  const ExprId sees = sees_any_of_run(emitter, place.batch, row, emitter.declare_index("run", runs));
  source.line("if ({}) last_run = run;", emitter.value(sees));
  emitter.close();
  combine_lanes(emitter, {threads, threads, 1},
                std::array{Partial{"last_run", DType::Int32, ir::ReduceOp::Max}});
  source.line("visible_keys = op_min(visible_keys, index_t(last_run + 1) * {});", kKeysInRun);
  emitter.close();
  return "visible_keys";
}

}  // namespace ingot::codegen
