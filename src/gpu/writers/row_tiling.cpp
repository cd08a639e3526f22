#include <algorithm>
#include <bit>
#include <cstdlib>

#include "core/switches.h"
#include "gpu/writers/rows.h"

namespace ingot::gpu {
namespace {

using schedule::kColumn;
using schedule::kRow;

/// About how many threads it takes to hide a multiprocessor's memory latency.
constexpr int64_t kThreadsPerProcessor = 512;

/// How far an access moves from the first point of the loops to the given one.
int64_t distance(const Index& index, schedule::Variable variable, int64_t steps) {
  const auto at = [&](int64_t position) {
    return index
        .substitute([&](const schedule::Atom& atom) -> Index {
          return atom.kind == schedule::Atom::Kind::Variable && atom.id == variable ? position : 0;
        })
        .constant();
  };
  const Size step = at(steps) - at(0);
  // A step that varies is a row's length or more.
  return step.is_constant() ? std::abs(step.traced()) : kMaxElements;
}

/// The largest power of two up to `limit` that divides `extent`.
int dividing(int64_t extent, int64_t limit) {
  return static_cast<int>(
      std::min<int64_t>(extent & -extent, std::bit_floor(static_cast<std::uint64_t>(limit))));
}

int covering(int64_t count, int64_t limit) {
  return static_cast<int>(std::min<int64_t>(std::bit_ceil(static_cast<std::uint64_t>(count)), limit));
}

/// How a Reduce reads its largest operand.
struct MainOperand {
  bool along_columns = true;
  int64_t vector_length = 4;
  bool is_constant = false;
  /// Neighbouring rows read the same elements of it.
  bool shared_by_rows = false;
  ExprId load = kNoExpr;
};

MainOperand main_operand(const Context& context, const schedule::Kernel& kernel) {
  MainOperand main;
  std::size_t largest = 0;
  for (ExprId id = 0; id < kernel.body.size(); ++id) {
    const schedule::Expr& load = kernel.body[id];
    if (load.kind != schedule::Expr::Kind::Load || (kernel.body.variables(id) >> kColumn & 1U) == 0) continue;
    const schedule::Buffer& buffer = context.plan.buffers[load.buffer];
    // A table that is looked up, or a vector that all rows read, matters less than its size says.
    const bool is_walked = (load.index.variables() >> kRow & 1U) != 0;
    const std::size_t weight = is_walked ? buffer.byte_count().typical() + 1 : 1;
    if (weight <= largest) continue;
    largest = weight;
    const int64_t per_two_columns = distance(load.index, kColumn, 2);
    const int64_t per_row = distance(load.index, kRow, 1);
    const bool looks_columns_up = (load.index.variables() >> kColumn & 1U) == 0;
    main.load = id;
    main.along_columns = (per_two_columns <= 2 && !looks_columns_up) || per_row != 1;
    main.vector_length =
        std::min<int64_t>(16 / static_cast<int64_t>(size_of(load.dtype)), main.along_columns ? 16 : 8);
    if (per_two_columns == 1) main.vector_length *= 2;  // two weights to a byte
    main.is_constant = is_walked && buffer.kind == schedule::Buffer::Kind::Constant;
    main.shared_by_rows = main.is_constant && per_row == 0;
  }
  return main;
}

void add_distinct(std::vector<RowTiling>& tilings, const RowTiling& tiling) {
  if (std::find(tilings.begin(), tilings.end(), tiling) == tilings.end()) tilings.push_back(tiling);
}

/// Where a Map reads across the order that it writes in, each thread turns a block over in its registers.
std::optional<RowTiling> transposing_tiling(const Context& context, const schedule::Kernel& kernel,
                                            int threads) {
  constexpr int64_t kFewestRows = 1 << 19;
  constexpr int64_t kSectorBytes = 32;
  constexpr int kLargestBody = 24;
  if ((kernel.extents[kRow].typical() < kFewestRows && !is_disabled("thresholds")) ||
      kernel.body.size() > kLargestBody)
    return std::nullopt;
  for (ExprId id = 0; id < kernel.body.size(); ++id) {
    const schedule::Expr& load = kernel.body[id];
    if (load.kind != schedule::Expr::Kind::Load) continue;
    const auto bytes = static_cast<int64_t>(size_of(load.dtype));
    const bool is_large =
        2 * context.plan.buffers[load.buffer].element_count.typical() > kernel.extents[kRow].typical();
    if (!is_large || distance(load.index, kRow, 1) * bytes < kSectorBytes) continue;
    for (const Index::Term& term : load.index.terms()) {
      // The digit of the row that moves the load by one element.
      const schedule::Atom* digit = term.atom.get();
      if (digit->kind == schedule::Atom::Kind::Remainder && digit->dividend.terms().size() == 1)
        digit = digit->dividend.terms()[0].atom.get();
      if (!is_same(term.factor, 1) || digit->kind != schedule::Atom::Kind::Quotient ||
          !digit->divisor.is_constant())
        continue;
      const int length =
          dividing((term.atom->range.high + 1).granule(), std::min<int64_t>(kSectorBytes / bytes, 16));
      if (length == 1 || !is_multiple(kernel.extents[kRow], digit->divisor * length)) continue;
      return RowTiling{
          .threads = threads, .rows = dividing(digit->divisor, 4), .strip = {length, digit->divisor}};
    }
  }
  return std::nullopt;
}

std::vector<RowTiling> map_tilings(const Context& context, const schedule::Kernel& kernel, int threads) {
  const auto bytes = static_cast<int64_t>(size_of(context.plan.buffers[kernel.stores[0].buffer].dtype));
  int vector = dividing(kernel.extents[kRow].granule(), std::min<int64_t>(16 / bytes, 8));
  // A small kernel is over soonest with little work in each thread.
  if (kernel.extents[kRow].typical() < context.device().processor_count * kThreadsPerProcessor)
    vector = std::min(vector, 2);
  // Stores to computed places make no vectors.
  const Index& place = kernel.stores[0].index;
  const auto is_computed = [&](const Index::Term& term) {
    return term.atom->kind == schedule::Atom::Kind::Computed && is_same(term.factor, 1);
  };
  if (std::any_of(place.terms().begin(), place.terms().end(), is_computed)) vector = 1;
  // Nor do more rows, where each stores a stretch of its own.
  if (kernel.stores.size() >= 8 && distance(place, kRow, 1) >= 8) vector = 1;
  const RowTiling plain{.threads = threads, .rows = vector};
  const std::optional<RowTiling> transposing = transposing_tiling(context, kernel, threads);
  return transposing ? std::vector{*transposing, plain} : std::vector{plain};
}

/// Channels-last pools, depthwise convolutions and sums over leading dims.
std::vector<RowTiling> strided_tilings(const Context& context, const schedule::Kernel& kernel, int threads,
                                       const MainOperand& main) {
  constexpr int64_t kShortRow = 32;
  const int64_t rows = kernel.extents[kRow].typical();
  const int64_t columns = kernel.extents[kColumn].typical();
  const int64_t wanted = context.device().processor_count * kThreadsPerProcessor;
  const auto tiling_for = [&](int64_t vector) {
    RowTiling tiling{.threads = threads, .rows = dividing(kernel.extents[kRow].granule(), vector)};
    if (columns > kShortRow) {
      tiling.lanes = covering(std::min(ceil_div(columns, 2), ceil_div(wanted, rows / tiling.rows)), threads);
    }
    return tiling;
  };
  const bool fills_device = rows * ceil_div(columns, kShortRow) >= wanted * main.vector_length / 2;
  std::vector<RowTiling> tilings{tiling_for(fills_device ? main.vector_length : 2)};
  for (const int64_t vector : {main.vector_length, int64_t{4}, int64_t{2}, int64_t{1}}) {
    add_distinct(tilings, tiling_for(std::min(vector, main.vector_length)));
  }
  return tilings;
}

std::vector<RowTiling> strip_tilings(const Context& context, const schedule::Kernel& kernel, int threads,
                                     const MainOperand& main) {
  struct Share {
    int64_t adjacent_rows;
    int most_in_strip;
  };
  const int64_t rows = kernel.extents[kRow].typical();
  const int64_t wanted =
      is_disabled("thresholds") ? 1 : context.device().processor_count * kThreadsPerProcessor / 2;
  std::vector<RowTiling> tilings;
  if (rows < 8 * wanted || main.load == kNoExpr || main.is_constant) return tilings;
  for (const Share& share : {Share{4, 8}, Share{4, 4}, Share{2, 8}, Share{2, 4}}) {
    const Strip strip = find_strip(kernel, main.load, share.most_in_strip);
    const RowTiling tiling{.threads = threads,
                           .rows = dividing(strip.stride, std::min(share.adjacent_rows, main.vector_length)),
                           .strip = strip};
    if (strip.length == 1 || rows / tiling.rows_of_thread() < wanted) continue;
    add_distinct(tilings, tiling);
  }
  return tilings;
}

std::vector<RowTiling> contiguous_tilings(const Context& context, const schedule::Kernel& kernel, int threads,
                                          const MainOperand& main) {
  const int64_t rows = kernel.extents[kRow].typical();
  const int vector = dividing(kernel.extents[kColumn].granule(), main.vector_length);
  const int64_t vectors = kernel.extents[kColumn].typical() / vector;
  const auto tiling_for = [&](int64_t steps, int64_t rows_per_thread) {
    return RowTiling{.threads = threads,
                     .lanes = covering(ceil_div(vectors, steps), threads),
                     .columns = vector,
                     .rows = dividing(kernel.extents[kRow].granule(), rows_per_thread),
                     .rows_adjacent = false};
  };
  const bool fills_device = rows * vectors >= 4 * kThreadsPerProcessor * context.device().processor_count;
  const int64_t shared_rows = main.shared_by_rows ? 4 : main.is_constant && fills_device ? 2 : 1;
  // The lanes of one subgroup need no shared memory to add their parts up.
  const bool fits_subgroup =
      !main.is_constant && vectors <= 4 * 32 && rows >= 8 * context.device().processor_count;
  std::vector<RowTiling> tilings{
      tiling_for(fills_device || (fits_subgroup && vectors > 2 * 32) ? 4 : 2, shared_rows)};
  for (const int64_t steps : {1, 2, 4, 8}) {
    for (const int64_t rows_per_thread : {1, 2, 4}) {
      if (steps * rows_per_thread <= 8 && (main.is_constant || rows_per_thread == 1)) {
        add_distinct(tilings, tiling_for(steps, rows_per_thread));
      }
    }
  }
  return tilings;
}

/// Arithmetic bounds these as much as memory does, so each thread shares its work on the vector among several
/// rows. Short loads of weights keep the loads of the vector, which is the wider one, side by side.
std::vector<RowTiling> quantized_tilings(const Context& context, const schedule::Kernel& kernel, int threads,
                                         int products) {
  struct Share {
    int64_t adjacent_columns;
    int64_t columns;
    int64_t weight_rows;
  };
  const int64_t columns = kernel.extents[kColumn].typical();
  const int64_t weights = kernel.extents[kRow].typical() * products * columns;
  const bool fills_device = weights >= 256 * kThreadsPerProcessor * context.device().processor_count;
  std::vector<Share> shares{fills_device ? Share{16, 32, 8} : Share{8, 32, 4},
                            {8, 32, 4},
                            {8, 64, 4},
                            {8, 32, 2},
                            {8, 16, 2},
                            {16, 32, fills_device ? 4 : 8}};
  // A kernel that cannot start early waits for its instructions and its weights too, so short threads win.
  if (!context.target.overlaps_launches)
    shares = {{16, 16, fills_device ? 8 : 2},
              {8, 16, 2},
              {8, 16, 4},
              {8, 8, 4},
              {16, 16, 4},
              fills_device ? Share{32, 32, 4} : Share{8, 8, 2}};
  std::vector<RowTiling> tilings;
  for (const Share& share : shares) {
    const int64_t rows = ceil_div(share.weight_rows, products);
    add_distinct(tilings, {.threads = threads,
                           .lanes = covering(ceil_div(columns, share.columns), threads),
                           .columns = dividing(kernel.extents[kColumn].granule(), share.adjacent_columns),
                           .rows = dividing(kernel.extents[kRow].granule(), rows),
                           .rows_adjacent = false,
                           .residents = static_cast<int>(kThreadsPerProcessor / threads)});
  }
  return tilings;
}

}  // namespace

std::vector<RowTiling> row_tilings(const Context& context, const schedule::Kernel& kernel, int threads) {
  if (is_same(kernel.extents[kColumn], 1)) return map_tilings(context, kernel, threads);
  const MainOperand main = main_operand(context, kernel);
  if (const auto products = static_cast<int>(kernel.quantization.products.size());
      products > 0 && main.along_columns)
    return quantized_tilings(context, kernel, threads, products);
  std::vector<RowTiling> tilings = main.along_columns ? contiguous_tilings(context, kernel, threads, main)
                                                      : strided_tilings(context, kernel, threads, main);
  std::vector<RowTiling> strips = strip_tilings(context, kernel, threads, main);
  if (strips.empty()) return tilings;
  strips.push_back(tilings[0]);
  return strips;
}

}  // namespace ingot::gpu
