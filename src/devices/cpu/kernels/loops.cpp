#include <algorithm>

#include "core/switches.h"
#include "devices/cpu/kernels/compiled_kernel.h"
#include "devices/cpu/tiling.h"
#include "devices/cpu/vm/builder.h"
#include "devices/cpu/vm/window.h"

namespace ingot::cpu {

using schedule::Expr;
using schedule::ExprId;
using schedule::Index;

namespace {

/// The Reduce expressions in groups, of which each needs only the groups before it.
std::vector<std::vector<ExprId>> reduction_rounds(const DigitKernel& kernel) {
  std::vector<std::vector<ExprId>> rounds;
  std::vector<std::size_t> rounds_before(kernel.body.size());
  for (ExprId id = 0; id < kernel.body.size(); ++id) {
    std::size_t& round = rounds_before[id];
    kernel.body[id].for_each_dependency([&](ExprId other) { round = std::max(round, rounds_before[other]); });
    if (kernel.body[id].kind != Expr::Kind::Reduce) continue;
    if (round == rounds.size()) rounds.emplace_back();
    rounds[round++].push_back(id);
  }
  return rounds;
}

std::vector<Digit> digits_of(const DigitKernel& kernel, schedule::Variable origin) {
  std::vector<Digit> digits = kernel.digits;
  std::erase_if(digits, [&](const Digit& digit) { return digit.origin != origin; });
  return digits;
}

/// The row digits, with those innermost that the largest load does not depend on: a product with a few rows
/// then reads its matrix from memory once.
std::vector<Digit> outer_digits(const DigitKernel& kernel) {
  std::vector<Digit> digits = digits_of(kernel, schedule::kRow);
  if (kernel.column_variables == 0) return digits;
  int64_t largest = 0;
  std::uint32_t variables = 0;
  for (ExprId id = 0; id < kernel.body.size(); ++id) {
    const schedule::Range range = kernel.body[id].index.range();
    if (kernel.body[id].kind != Expr::Kind::Load || range.high - range.low <= largest) continue;
    largest = range.high - range.low;
    variables = kernel.body.variables(kernel.body[id].index);
  }
  std::stable_partition(digits.begin(), digits.end(),
                        [&](const Digit& digit) { return (variables & bit_of(digit.variable)) != 0; });
  return digits;
}

/// A way to run a kernel: its tile, and a window for each reduction if all of them have that form.
struct Strategy {
  TileAxes axes;
  std::vector<std::pair<ExprId, std::shared_ptr<const Window>>> windows;
};

/// Tries the last row digit as the channels, and the one before it as the steps.
std::optional<Strategy> window_strategy(const DigitKernel& kernel, const Simd& simd) {
  constexpr int64_t kLeastChannels = 4;
  constexpr int64_t kTileElements = 2048;
  constexpr int64_t kTileChannels = 128;
  const std::vector<Digit> rows = digits_of(kernel, schedule::kRow);
  const std::vector<std::vector<ExprId>> rounds = reduction_rounds(kernel);
  if (rows.size() < 2 || rows.back().extent < kLeastChannels || rounds.size() != 1 ||
      is_disabled("stencils")) {
    return std::nullopt;
  }
  const Digit& step = rows[rows.size() - 2];
  const int64_t lanes =
      even_part(rows.back().extent, std::max(kTileChannels, kTileElements / step.extent / 16 * 16), 16);
  Strategy strategy{{step.variable, rows.back().variable,
                     even_part(step.extent, kTileElements / lanes, SlidingFold::kRowsAtOnce), lanes},
                    {}};
  for (const ExprId reduction : rounds.front()) {
    auto window = Window::match(kernel.body, reduction, digits_of(kernel, schedule::kColumn), step,
                                strategy.axes.lane, simd);
    if (!window) return std::nullopt;
    strategy.windows.emplace_back(reduction, std::move(window));
  }
  return strategy;
}

Bytecode build_bytecode(const DigitKernel& kernel, const Strategy& strategy, const Simd& simd) {
  // With a single trip nothing needs computing twice.
  const bool is_one_trip = LoopNest(digits_of(kernel, schedule::kColumn), strategy.axes).trip_count() == 1;
  const std::uint32_t loop_variables = is_one_trip ? 0 : kernel.column_variables;
  Builder builder(kernel.body, strategy.axes, simd);
  if (strategy.windows.empty()) {
    for (const std::vector<ExprId>& round : reduction_rounds(kernel)) {
      builder.begin_stage(loop_variables);
      for (const ExprId reduction : round)
        builder.accumulate(reduction, kernel.column_variables, folds_late(kernel, strategy.axes));
    }
  }
  builder.begin_stage(loop_variables);
  for (const auto& [reduction, window] : strategy.windows) builder.fold_window(reduction, window);
  for (const schedule::Store& store : kernel.stores) builder.store(store);
  return builder.finish();
}

/// A product of a matrix and a vector reads the matrix where it lies, so its tile can have many more rows.
void add_rows_if_room(Bytecode& bytecode, const DigitKernel& kernel, const CompileContext& context) {
  constexpr std::size_t kRoomBytes = 16 << 10;
  constexpr int64_t kMostRows = 32;
  TileAxes axes = bytecode.axes;
  for (const Digit& digit : digits_of(kernel, schedule::kRow)) {
    if (digit.variable != axes.row || bytecode.stages.size() != 2) continue;
    const auto room = static_cast<int64_t>(kRoomBytes / std::max<std::size_t>(bytecode.register_bytes, 1));
    const int64_t rows =
        std::min({axes.rows * room, kMostRows, digit.extent / (4 * int64_t{context.thread_count})});
    if (rows <= axes.rows) return;
    axes.rows = rows;
    bytecode = build_bytecode(kernel, {axes, {}}, context.simd);
  }
}

class LoopKernel final : public CompiledKernel {
 public:
  LoopKernel(const DigitKernel& kernel, Bytecode bytecode, bool has_windows, int thread_count)
      : outer_(outer_digits(kernel), bytecode.axes),
        inner_(digits_of(kernel, schedule::kColumn), bytecode.axes),
        bytecode_(std::move(bytecode)) {
    layout_.reserve(static_cast<int64_t>(bytecode_.memory_bytes));

    const int64_t trips = inner_.trip_count();
    const int64_t passes = has_windows ? trips / 2 + bytecode_.cost() : trips * bytecode_.cost();
    const int64_t cost_of_pass = 20 + bytecode_.axes.rows * bytecode_.axes.lanes / 6;
    share_out(outer_.trip_count(), static_cast<double>(passes * cost_of_pass), thread_count);
  }

  void run(LaunchState& launch, int64_t task, std::byte* scratch) const override {
    Machine machine(bytecode_, launch, scratch);
    outer_.seek(machine, first_item(task));
    inner_.seek(machine, 0);
    for (int64_t tiles = first_item(task + 1) - first_item(task); tiles > 0; --tiles) {
      for (const Stage& stage : bytecode_.stages) {
        machine.run(stage.setup);
        for (int64_t trips = stage.loop.empty() ? 0 : inner_.trip_count(); trips > 0; --trips) {
          machine.run(stage.loop);
          inner_.advance(machine);
        }
      }
      outer_.advance(machine);
    }
  }

 private:
  LoopNest outer_;
  LoopNest inner_;
  Bytecode bytecode_;
};

}  // namespace

std::unique_ptr<CompiledKernel> compile_loops(const schedule::Kernel& kernel, const CompileContext& context) {
  const DigitKernel split(kernel);
  const std::optional<Strategy> windows = window_strategy(split, context.simd);
  Bytecode bytecode = build_bytecode(
      split, windows ? *windows : Strategy{choose_tile(split, context.simd), {}}, context.simd);
  add_rows_if_room(bytecode, split, context);
  return std::make_unique<LoopKernel>(split, std::move(bytecode), windows.has_value(),
                                      scatters(kernel) ? 1 : context.thread_count);
}

}  // namespace ingot::cpu
