#include "devices/cpu/tiling.h"

#include <algorithm>
#include <cstdlib>
#include <limits>

#include "devices/cpu/vm/builder.h"

namespace ingot::cpu {

using schedule::Expr;
using schedule::ExprId;
using schedule::Index;
using schedule::kColumn;
using schedule::kRow;

namespace {

// A few registers of this many elements fit the first-level cache. A reduction gets more, since a row that
// fits one tile is read only once.
constexpr int64_t kMapTileElements = 1024;
constexpr int64_t kReduceTileElements = 2048;
constexpr int64_t kSquareTileLanes = 32;

// Rough costs, in cycles.
constexpr double kInstructionCycles = 50;
constexpr double kRowCycles = 3;
constexpr double kVectorCycles = 1.5;
constexpr double kScalarCycles = 1.5;
constexpr double kCacheLineCycles = 6;
constexpr double kLaneFoldCycles = 15;

struct Access {
  Index index;
  std::uint32_t variables;
  std::uint32_t mask_variables;
  std::uint32_t computed_variables;

  std::optional<int64_t> stride(int variable) const {
    return (computed_variables & bit_of(variable)) != 0 ? std::nullopt : index.stride_of(variable);
  }
};

class TileCosts {
 public:
  TileCosts(const DigitKernel& kernel, const Simd& simd) : kernel_(kernel), vector_width_(simd.vector_width) {
    const schedule::Body& body = kernel.body;
    for (ExprId id = 0; id < body.size(); ++id) {
      const Expr& expr = body[id];
      if (expr.kind == Expr::Kind::Load) add_access(expr.index, expr.operands[0]);
      if (expr.kind == Expr::Kind::Reduce) ++reductions_;
      if (expr.kind != Expr::Kind::Literal) ++operations_;
    }
    for (const schedule::Store& store : kernel.stores) add_access(store.index, store.mask);
  }

  bool reduces() const { return reductions_ != 0; }

  double per_element(const TileAxes& axes) const {
    const auto rows = static_cast<double>(axes.rows);
    const auto vectors = static_cast<double>(ceil_div(axes.lanes, vector_width_));
    double cycles = (operations_ + 1) * (kInstructionCycles + rows * (kRowCycles + vectors * kVectorCycles));
    if ((kernel_.column_variables & bit_of(axes.lane)) != 0 && !folds_late(kernel_, axes)) {
      cycles += reductions_ * rows * kLaneFoldCycles;
    }
    for (const Access& access : accesses_) cycles += access_cycles(access, axes) * frequency(access, axes);
    return cycles / (rows * static_cast<double>(axes.lanes));
  }

 private:
  void add_access(const Index& index, ExprId mask) {
    const schedule::Body& body = kernel_.body;
    Access access{index, body.variables(index), mask == schedule::kNoExpr ? 0 : body.variables(mask), 0};
    index.for_each_atom([&](const schedule::Atom& atom) {
      if (atom.kind == schedule::Atom::Kind::Computed) access.computed_variables |= body.variables(atom.id);
    });
    accesses_.push_back(std::move(access));
  }

  /// What does not depend on the column is done once for all trips of the column loops.
  double frequency(const Access& access, const TileAxes& axes) const {
    if ((access.variables & kernel_.column_variables) != 0) return 1;
    double trips = 1;
    for (const Digit& digit : kernel_.digits) {
      const bool in_tile = digit.variable == axes.row || digit.variable == axes.lane;
      if (digit.origin == kColumn && !in_tile) trips *= static_cast<double>(digit.extent);
    }
    return 1 / trips;
  }

  static double access_cycles(const Access& access, const TileAxes& axes) {
    const std::uint32_t variables = access.variables | access.mask_variables;
    const auto rows = static_cast<double>((variables & bit_of(axes.row)) != 0 ? axes.rows : 1);
    const std::optional<int64_t> row_stride = access.stride(axes.row);
    if ((variables & bit_of(axes.lane)) == 0) return row_stride == 1 ? 0 : rows * kCacheLineCycles;

    const double elements = rows * static_cast<double>(axes.lanes);
    const double masking = (access.mask_variables & bit_of(axes.lane)) != 0 ? elements * kScalarCycles : 0;
    const std::optional<int64_t> lane_stride = access.stride(axes.lane);
    if (lane_stride == 1) return masking + (row_stride == axes.lanes ? 0 : rows * kCacheLineCycles);
    // Strided lanes cost a cache line each, unless they lie close or the rows share the lines.
    const double gap = lane_stride ? static_cast<double>(std::abs(*lane_stride)) : 16;
    const double sharing = row_stride && std::abs(*row_stride) <= 2 ? std::min(rows, 16.0) : 1;
    return masking + elements * (kScalarCycles + kCacheLineCycles * std::min(gap / 16, 1.0) / sharing);
  }

  const DigitKernel& kernel_;
  int64_t vector_width_;
  std::vector<Access> accesses_;
  double operations_ = 0;
  double reductions_ = 0;
};

}  // namespace

DigitKernel::DigitKernel(const schedule::Kernel& kernel) {
  std::vector<Index> indices = indices_under(kernel.body, kernel.store_roots());
  for (const schedule::Store& store : kernel.stores) indices.push_back(store.index);
  for (const schedule::Variable variable : {kRow, kColumn}) {
    if (kernel.extents[variable] > 1) digits.push_back({variable, kernel.extents[variable], variable});
  }
  digits = split_into_digits(digits, std::move(indices));
  for (const Digit& digit : digits) {
    if (digit.origin == kColumn) column_variables |= bit_of(digit.variable);
  }
  schedule::Substitution copy(kernel.body, body);
  copy.bind(kRow, join_digits(digits, kRow)).bind(kColumn, join_digits(digits, kColumn));
  for (const schedule::Store& store : kernel.stores) {
    stores.push_back({store.buffer, copy(store.index), copy(store.value), copy(store.mask)});
  }
}

TileAxes choose_tile(const DigitKernel& kernel, const Simd& simd) {
  const TileCosts costs(kernel, simd);
  const int64_t budget = costs.reduces() ? kReduceTileElements : kMapTileElements;
  std::vector<Digit> row_digits = kernel.digits;
  row_digits.insert(row_digits.begin(), {kNoRowAxis, 1, kRow});
  TileAxes best;
  double least = std::numeric_limits<double>::infinity();
  for (const Digit& lane : kernel.digits) {
    for (const Digit& row : row_digits) {
      if (row.variable == lane.variable) continue;
      for (const int64_t lane_limit :
           {kSquareTileLanes, std::max(kSquareTileLanes, budget / row.extent / 16 * 16), budget}) {
        const int64_t lanes = even_part(lane.extent, lane_limit, 16);
        const TileAxes axes{row.variable, lane.variable, even_part(row.extent, budget / lanes), lanes};
        // Ties go to the later, less significant digits.
        if (const double cycles = costs.per_element(axes); cycles <= least) {
          least = cycles;
          best = axes;
        }
      }
    }
  }
  return best;
}

bool folds_late(const DigitKernel& kernel, const TileAxes& axes) {
  constexpr int64_t kShortLanes = 64;
  int64_t trips = 1;
  bool spans_lanes = false;
  for (const Digit& digit : kernel.digits) {
    if (digit.origin != kColumn) continue;
    if (digit.variable == axes.row) return false;
    if (digit.variable == axes.lane) {
      spans_lanes = digit.extent == axes.lanes;
    } else {
      trips *= digit.extent;
    }
  }
  return spans_lanes && axes.lanes <= kShortLanes && trips >= 4;
}

LoopNest::LoopNest(const std::vector<Digit>& digits, const TileAxes& axes) {
  for (auto digit = digits.rbegin(); digit != digits.rend(); ++digit) {
    int64_t step = 1;
    if (digit->variable == axes.row) step = axes.rows;
    if (digit->variable == axes.lane) step = axes.lanes;
    loops_.push_back({digit->variable, digit->extent, step});
    trip_count_ *= ceil_div(digit->extent, step);
  }
}

void LoopNest::seek(Machine& machine, int64_t trip) const {
  for (const Loop& loop : loops_) {
    const int64_t steps = trip == 0 ? 1 : ceil_div(loop.extent, loop.step);
    loop.move(machine, trip % steps * loop.step);
    trip /= steps;
  }
}

}  // namespace ingot::cpu
