#include <algorithm>

#include "core/switches.h"

#include "devices/cpu/kernels/image.h"
#include "devices/cpu/kernels/nibble_matrix.h"
#include "devices/cpu/kernels/panels.h"
#include "devices/cpu/tiling.h"

namespace ingot::cpu {

using schedule::kBatch;
using schedule::kColumn;
using schedule::kDepth;
using schedule::Kernel;
using schedule::kRow;

namespace {

// A slab of the right operand, kSlabDepth by kSlabColumns, stays in the second-level cache while strips of
// kStripRows rows of the left operand pass it.
constexpr int64_t kSlabDepth = 256;
constexpr int64_t kSlabColumns = 256;
constexpr int64_t kStripRows = 24;
constexpr int64_t kPatchRows = 264;
/// The last strip takes up to this many extra rows, so that no strip has only a few.
constexpr int64_t kStripSlack = 11;
constexpr int64_t kMostListedLines = 2048;
/// Fewer floats than this are in the second-level cache already.
constexpr int64_t kLeastDistantFloats = 1 << 16;

/// Narrow, shallow products get taller strips, to spread what each strip costs.
int64_t choose_strip_rows(int64_t columns, int64_t depth) {
  return kStripRows * std::clamp<int64_t>(256 / (columns + depth), 1, 4);
}

/// The size of the patches of the result that are computed independently.
struct PatchSize {
  int64_t rows;
  int64_t columns;
};

/// Cuts the longer side until every thread has several patches. Each patch reads its rows of the left operand
/// and its columns of the right one, so square patches read least.
PatchSize choose_patch(const Kernel& kernel, const CompileContext& context) {
  const int64_t rows = kernel.extents[kRow];
  const int64_t columns = kernel.extents[kColumn];
  const int64_t width = context.simd.panel_width;
  PatchSize size{even_part(rows, kPatchRows, 6), even_part(columns, kSlabColumns, width)};
  const auto is_balanced = [&] {
    const int64_t patches =
        kernel.extents[kBatch] * ceil_div(rows, size.rows) * ceil_div(columns, size.columns);
    return patches % context.thread_count == 0 || patches >= 4 * int64_t{context.thread_count};
  };
  while (!is_balanced()) {
    if (size.columns > width && (size.columns >= size.rows || size.rows <= kStripRows)) {
      size.columns = round_up(ceil_div(size.columns, 2), width);
    } else if (size.rows > kStripRows) {
      size.rows = ceil_div(size.rows, 2);
    } else {
      break;
    }
  }
  return size;
}

class ContractionKernel final : public CompiledKernel {
 public:
  ContractionKernel(const Kernel& kernel, const CompileContext& context)
      : simd_(context.simd),
        rows_(kernel.extents[kRow]),
        columns_(kernel.extents[kColumn]),
        depth_(kernel.extents[kDepth]),
        slab_depth_(even_part(depth_, kSlabDepth, 32)),
        patch_(choose_patch(kernel, context)),
        strip_rows_(choose_strip_rows(patch_.columns, slab_depth_)),
        // A pitch of an odd number of cache lines keeps the rows of a strip in different cache sets.
        left_pitch_(round_up(slab_depth_, 16) | 16),
        sums_pitch_(round_up(patch_.columns, simd_.vector_width)),
        left_(BlockEvaluator::reader(kernel, kernel.as<schedule::Contraction>().left, kRow, kDepth, simd_,
                                     layout_)),
        stores_(BlockEvaluator::writer(kernel, sizeof(float), simd_, layout_)) {
    if (!left_.reads_in_place() && !is_disabled("stencils"))
      image_ = ImageReader::match(kernel, kernel.as<schedule::Contraction>().left, simd_.copy_floats);
    const int64_t most_rows = strip_rows_ + kStripSlack;
    lines_offset_ = layout_.reserve(kMostListedLines * int64_t{sizeof(void*)});
    left_offset_ = layout_.reserve_floats(most_rows * left_pitch_);
    sums_offset_ = layout_.reserve_floats((has_one_slab() ? most_rows : patch_.rows) * sums_pitch_);
    if (context.packing == Packing::None) {
      packer_.emplace(kernel, kernel.as<schedule::Contraction>().right, kColumn, kDepth, simd_, layout_);
    }
    if (context.packing == Packing::NibblePanels) nibbles_ = nibble_matrices_of(kernel, context).at(0);
    if (has_own_slab()) slab_offset_ = layout_.reserve_floats(slab_depth_ * sums_pitch_);
    const int64_t patches =
        kernel.extents[kBatch] * ceil_div(rows_, patch_.rows) * ceil_div(columns_, patch_.columns);
    const double cycles = static_cast<double>((patch_.rows + 8) * patch_.columns) *
                          static_cast<double>(depth_ + 16) / static_cast<double>(2 * simd_.vector_width);
    share_out(patches, cycles, context.thread_count);
  }

  void run(LaunchState& launch, int64_t task, std::byte* scratch) const override {
    const int64_t across = ceil_div(columns_, patch_.columns);
    const int64_t down = ceil_div(rows_, patch_.rows);
    for (int64_t item = first_item(task), end = first_item(task + 1); item < end; ++item) {
      const Block patch{item / across / down, part_of(rows_, item / across % down * patch_.rows, patch_.rows),
                        part_of(columns_, item % across * patch_.columns, patch_.columns)};
      for (int64_t depth = 0; depth < depth_; depth += slab_depth_) {
        multiply_slab(launch, scratch, patch, part_of(depth_, depth, slab_depth_));
      }
    }
  }

 private:
  bool has_own_slab() const { return packer_ || nibbles_; }
  bool has_one_slab() const { return slab_depth_ == depth_; }
  int64_t panel_pitch(int64_t column) const {
    return std::min(simd_.panel_width, (columns_ - column + simd_.vector_width - 1) & -simd_.vector_width);
  }
  const float* packed_panel(const PackedWeights& weights, int64_t batch, int64_t column,
                            int64_t depth) const {
    return static_cast<const float*>(weights.storage->address) + batch * weights.batch_stride +
           column * depth_ + depth * panel_pitch(column);
  }

  /// Has each strip prefetch its share of the weights that will take this panel's place.
  void look_ahead(PanelProduct& product, const PackedWeights& weights, const Block& patch,
                  const Interval& strip, int64_t column, const Interval& depths) const {
    const bool is_last = depths.end() == depth_;
    const int64_t next_column = is_last ? column + patch_.columns : column;
    if (next_column >= columns_) return;
    const Interval next = part_of(depth_, is_last ? 0 : depths.end(), slab_depth_);
    const auto floats_per_row = static_cast<unsigned>(next.count * panel_pitch(next_column)) /
                                static_cast<unsigned>(patch.rows.count);
    product.upcoming = packed_panel(weights, patch.batch, next_column, next.first) +
                       (strip.first - patch.rows.first) * floats_per_row;
    product.upcoming_count = strip.count * floats_per_row;
  }

  /// What the stores of this strip will touch, and the left operand of the next, for the products to fetch.
  std::span<const std::byte* const> lines_after(const LaunchState& launch, std::byte* scratch,
                                                const Block& patch, const Interval& strip,
                                                const Interval& depths) const {
    auto** const first = reinterpret_cast<const std::byte**>(scratch + lines_offset_);
    const std::byte** end = first;
    if (depths.end() == depth_ && rows_ * columns_ >= kLeastDistantFloats)
      end = stores_.list_lines(launch, {patch.batch, strip, patch.lanes}, end, first + kMostListedLines);
    if (rows_ * depth_ >= 2 * kLeastDistantFloats)
      end = left_.list_lines(launch, {patch.batch, part_of(rows_, strip.end(), strip_rows_), depths}, end,
                             first + kMostListedLines);
    return {first, end};
  }

  Tile read_left(LaunchState& launch, std::byte* scratch, const Block& block) const {
    const Tile spare = float_tile(reinterpret_cast<float*>(scratch + left_offset_), left_pitch_);
    if (!image_) return left_.read(launch, scratch, block, spare);
    image_->read(launch, block, spare);
    return spare;
  }

  void multiply_slab(LaunchState& launch, std::byte* scratch, const Block& patch,
                     const Interval& depths) const {
    const int64_t width = simd_.panel_width;
    auto* const slab = reinterpret_cast<float*>(scratch + slab_offset_);
    for (int64_t column = 0; has_own_slab() && column < patch.lanes.count; column += width) {
      const Interval columns = part_of(patch.lanes.end(), patch.lanes.first + column, width);
      const Block block{patch.batch, depths, columns};
      if (packer_) packer_->pack(launch, scratch, block, slab + column * depths.count);
      if (nibbles_)
        nibbles_->unpack(*launch.packed.front(), block, slab + column * depths.count,
                         panel_pitch(columns.first));
    }

    for (Interval strip{patch.rows.first, 0}; strip.end() < patch.rows.end();) {
      const int64_t rest = patch.rows.end() - strip.end();
      strip = {strip.end(), rest <= strip_rows_ + kStripSlack ? rest : strip_rows_};
      const int64_t row = strip.first - patch.rows.first;
      const Tile left = read_left(launch, scratch, {patch.batch, strip, depths});
      float* const sums =
          reinterpret_cast<float*>(scratch + sums_offset_) + (has_one_slab() ? 0 : row * sums_pitch_);
      std::span lines = lines_after(launch, scratch, patch, strip, depths);
      const std::size_t lines_per_panel = lines.empty() ? 0 : lines.size() * width / patch.lanes.count + 1;
      for (int64_t offset = 0; offset < patch.lanes.count; offset += width) {
        const int64_t column = patch.lanes.first + offset;
        PanelProduct product{
            .rows = strip.count,
            .columns = std::min(width, columns_ - column),
            .depth = depths.count,
            .left = left.row<float>(0),
            .left_pitch = left.float_pitch(),
            .right = !has_own_slab() ? packed_panel(*launch.packed.front(), patch.batch, column, depths.first)
                                     : slab + offset * depths.count,
            .right_pitch = panel_pitch(column),
            .out = sums + offset,
            .out_pitch = sums_pitch_,
            .accumulate = depths.first != 0,
            .lines = lines.first(std::min(lines_per_panel, lines.size()))};
        lines = lines.subspan(product.lines.size());
        if (!has_own_slab()) look_ahead(product, *launch.packed.front(), patch, strip, column, depths);
        simd_.multiply(product);
      }
      if (depths.end() == depth_) {
        stores_.run(launch, scratch, {patch.batch, strip, patch.lanes}, float_tile(sums, sums_pitch_));
      }
    }
  }

  const Simd& simd_;
  int64_t rows_;
  int64_t columns_;
  int64_t depth_;
  int64_t slab_depth_;
  PatchSize patch_;
  int64_t strip_rows_;
  int64_t left_pitch_;
  int64_t sums_pitch_;
  BlockEvaluator left_;
  std::optional<ImageReader> image_;  // takes the place of left_
  BlockEvaluator stores_;
  /// Supplies the right operand, unless that was packed beforehand.
  std::optional<PanelPacker> packer_;
  std::optional<NibbleMatrix> nibbles_;
  std::size_t lines_offset_ = 0;
  std::size_t left_offset_ = 0;
  std::size_t sums_offset_ = 0;
  std::size_t slab_offset_ = 0;
};

}  // namespace

std::unique_ptr<CompiledKernel> compile_contraction(const Kernel& kernel, const CompileContext& context) {
  return std::make_unique<ContractionKernel>(kernel, context);
}

}  // namespace ingot::cpu
