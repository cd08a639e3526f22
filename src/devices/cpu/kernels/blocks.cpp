#include "devices/cpu/kernels/blocks.h"

#include <algorithm>

#include "devices/cpu/digits.h"
#include "devices/cpu/vm/builder.h"

namespace ingot::cpu {

using schedule::Atom;
using schedule::Expr;
using schedule::ExprId;
using schedule::Index;
using schedule::Kernel;
using schedule::Variable;

namespace {

constexpr int kOuterLaneVariable = schedule::kVariableCount;
constexpr int64_t kBlockTileElements = 2048;
constexpr int64_t kBlockTileLanes = 256;

/// The shortest run of lanes, worth a tile, within which the indices have no carry: for a convolution, the
/// channels of one tap.
int64_t lane_period(std::vector<Index> indices, Variable lanes, int64_t extent) {
  constexpr int64_t kLeastPeriod = 16;
  const std::vector<Digit> digits = split_into_digits({{lanes, extent, lanes}}, std::move(indices));
  int64_t period = 1;
  for (auto digit = digits.rbegin(); digit != digits.rend() && period < kLeastPeriod; ++digit) {
    period *= digit->extent;
  }
  return period;
}

/// The index where `variable` has `value` and all other variables are 0. Computed atoms count as 0 too.
int64_t evaluate_at(const Index& index, int variable, int64_t value) {
  int64_t sum = index.constant();
  for (const Index::Term& term : index.terms()) {
    const Atom& atom = *term.atom;
    if (atom.kind == Atom::Kind::Variable && atom.id == variable) sum += value * term.factor;
    if (atom.kind != Atom::Kind::Quotient && atom.kind != Atom::Kind::Remainder) continue;
    const int64_t dividend = evaluate_at(atom.dividend, variable, value);
    sum +=
        (atom.kind == Atom::Kind::Quotient ? dividend / atom.divisor : dividend % atom.divisor) * term.factor;
  }
  return sum;
}

bool has_computed_atom(const Index& index) {
  bool found = false;
  index.for_each_atom([&](const Atom& atom) { found = found || atom.kind == Atom::Kind::Computed; });
  return found;
}

}  // namespace

/// The steps that readers and writers share.
class BlockEvaluator::Recipe {
 public:
  Recipe(const Kernel& kernel, std::vector<Index> indices, Variable rows, Variable lanes)
      : copy(kernel.body, body), period_(lane_period(std::move(indices), lanes, kernel.extents[lanes])) {
    const int64_t tile_lanes = std::min(period_, kBlockTileLanes);
    axes_ = {rows, lanes, std::min<int64_t>(kernel.extents[rows], kBlockTileElements / tile_lanes),
             tile_lanes};
    const Index outer = Index::variable(kOuterLaneVariable, kernel.extents[lanes] / period_);
    copy.bind(lanes, outer * period_ + Index::variable(lanes, period_));
  }

  /// Call it once everything is copied.
  Builder start(const Simd& simd) const {
    Builder builder(body, axes_, simd);
    builder.begin_stage(bit_of(axes_.lane) | bit_of(kOuterLaneVariable));
    return builder;
  }

  BlockEvaluator finish(Builder& builder, Slot tile_slot, int64_t element_size, ScratchLayout& layout) const {
    BlockEvaluator result;
    result.bytecode_ = builder.finish();
    result.memory_offset_ = layout.reserve(static_cast<int64_t>(result.bytecode_.memory_bytes));
    result.tile_slot_ = tile_slot;
    result.element_size_ = element_size;
    result.period_ = period_;
    return result;
  }

  schedule::Body body;
  schedule::Substitution copy;

 private:
  int64_t period_;
  TileAxes axes_;
};

BlockEvaluator BlockEvaluator::reader(const Kernel& kernel, ExprId value, Variable rows, Variable lanes,
                                      const Simd& simd, ScratchLayout& layout) {
  const Expr& expr = kernel.body[value];
  Recipe recipe(kernel, indices_under(kernel.body, {value}), rows, lanes);
  const ExprId copied = recipe.copy(value);
  Builder builder = recipe.start(simd);
  builder.output(copied);
  const auto element_size = static_cast<int64_t>(size_of(working_type(expr.dtype)));
  BlockEvaluator result = recipe.finish(builder, kOutputSlot, element_size, layout);

  const bool is_plain_load = expr.kind == Expr::Kind::Load && expr.operands[0] == schedule::kNoExpr &&
                             expr.dtype == working_type(expr.dtype) && !has_computed_atom(expr.index);
  const std::optional<int64_t> row_stride = expr.index.stride_of(rows);
  if (is_plain_load && row_stride && expr.index.stride_of(lanes) == 1) {
    result.in_place_ = {expr.buffer, *row_stride, expr.index};
  }
  return result;
}

BlockEvaluator BlockEvaluator::writer(const Kernel& kernel, int64_t result_size, const Simd& simd,
                                      ScratchLayout& layout) {
  std::vector<Index> indices = indices_under(kernel.body, kernel.store_roots());
  for (const schedule::Store& store : kernel.stores) indices.push_back(store.index);
  Recipe recipe(kernel, std::move(indices), schedule::kRow, schedule::kColumn);
  std::vector<schedule::Store> stores;
  stores.reserve(kernel.stores.size());
  for (const schedule::Store& store : kernel.stores) {
    stores.push_back(
        {store.buffer, recipe.copy(store.index), recipe.copy(store.value), recipe.copy(store.mask)});
  }
  Builder builder = recipe.start(simd);
  for (const schedule::Store& store : stores) builder.store(store);
  return recipe.finish(builder, kResultSlot, result_size, layout);
}

void BlockEvaluator::run(LaunchState& launch, std::byte* scratch, const Block& block, Tile tile) const {
  const TileAxes& axes = bytecode_.axes;
  const Stage& stage = bytecode_.stages.front();
  const int64_t first_outer = block.lanes.first < period_ ? 0 : block.lanes.first / period_;
  Machine machine(bytecode_, launch, scratch + memory_offset_);
  machine.set(schedule::kBatch, block.batch);
  for (int64_t row = 0; row < block.rows.count; row += axes.rows) {
    machine.set(axes.row, block.rows.first + row, std::min(axes.rows, block.rows.count - row));
    machine.run(stage.setup);
    int64_t outer = first_outer;
    for (int64_t lane = 0; lane < block.lanes.count;) {
      const int64_t inner = block.lanes.first + lane - outer * period_;
      const int64_t count = std::min({axes.lanes, period_ - inner, block.lanes.count - lane});
      machine.set(kOuterLaneVariable, outer);
      machine.set(axes.lane, inner, count);
      machine.tile(tile_slot_) = {tile.row<std::byte>(row) + lane * element_size_, tile.pitch};
      machine.run(stage.loop);
      lane += count;
      if (inner + count == period_) ++outer;
    }
  }
}

Tile BlockEvaluator::read(LaunchState& launch, std::byte* scratch, const Block& block, Tile spare) const {
  if (!in_place_) {
    run(launch, scratch, block, spare);
    return spare;
  }
  const int64_t offset = evaluate_at(in_place_->batch_offset, schedule::kBatch, block.batch) +
                         block.rows.first * in_place_->row_stride + block.lanes.first;
  return {launch.buffers[in_place_->buffer] + offset * element_size_, in_place_->row_stride * element_size_};
}

const std::byte** BlockEvaluator::list_lines(const LaunchState& launch, const Block& block,
                                             const std::byte** lines, const std::byte** limit) const {
  constexpr int64_t kLineBytes = 64;
  if (block.lanes.end() > period_) return lines;
  std::array<int64_t, schedule::kMaxVariables> values{block.batch};
  values[bytecode_.axes.row] = block.rows.first;
  values[bytecode_.axes.lane] = block.lanes.first;
  for (const Instruction& view : bytecode_.stages.front().loop) {
    if (view.code != Instruction::Code::View || view.spread != Spread::Full || !view.address.uniform.empty())
      continue;
    int64_t start = view.address.constant;
    for (const Address::Term& term : view.address.variables) start += values[term.source] * term.factor;
    const Tile rows{launch.buffers[view.buffer] + start * view.element_size,
                    view.address.row_stride * view.element_size};
    const int64_t row_bytes = block.lanes.count * view.element_size;
    const int64_t runs = rows.pitch == row_bytes ? 1 : block.rows.count;
    const int64_t count =
        ceil_div(rows.pitch == row_bytes ? block.rows.count * row_bytes : row_bytes, kLineBytes);
    for (int64_t run = 0; run < runs && limit - lines >= count; ++run, lines += count) {
      for (int64_t line = 0; line < count; ++line) lines[line] = rows.row<std::byte>(run) + line * kLineBytes;
    }
  }
  return lines;
}

bool is_contiguous_along(const Kernel& kernel, ExprId value, Variable variable, Variable other) {
  const auto steps_by_one = [](const Index& index, Variable along) {
    // Packed integers advance only every second element.
    const int64_t step = evaluate_at(index, along, 2) - evaluate_at(index, along, 0);
    return step == 1 || step == 2;
  };
  int balance = 0;
  for (const Index& index : indices_under(kernel.body, {value})) {
    if ((index.variables() & bit_of(variable)) == 0 || (index.variables() & bit_of(other)) == 0) continue;
    balance += (steps_by_one(index, variable) ? 1 : 0) - (steps_by_one(index, other) ? 1 : 0);
  }
  return balance >= 0;
}

}  // namespace ingot::cpu
