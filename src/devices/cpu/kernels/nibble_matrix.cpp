#include "devices/cpu/kernels/nibble_matrix.h"

#include <cstring>
#include <numeric>

#include "core/fail.h"
#include "core/thread_pool.h"
#include "devices/cpu/backend.h"

namespace ingot::cpu {
namespace {

/// From eight nibbles in order to the first four in the low halves of the bytes, and the others in the high.
std::uint32_t as_low_and_high(std::uint32_t nibbles) {
  const auto spread = [](std::uint32_t four) {
    four = (four | four << 8) & 0x00FF00FF;
    return (four | four << 4) & 0x0F0F0F0F;
  };
  return spread(nibbles & 0xFFFF) | spread(nibbles >> 16) << 4;
}

}  // namespace

std::optional<NibbleMatrix> NibbleMatrix::match(const schedule::Kernel& kernel,
                                                const schedule::QuantizedWeight& weight,
                                                schedule::Variable columns, schedule::Variable depth,
                                                const CompileContext& context) {
  const bool is_one_matrix = (kernel.body.variables(weight.value) & ~(bit_of(columns) | bit_of(depth))) == 0;
  if (context.simd.nibbles.multiply == nullptr || !is_one_matrix || !kernel.extents[columns].is_constant() ||
      !kernel.extents[depth].is_constant() || !fixed_sources_of(kernel, weight.value, context.plan)) {
    return std::nullopt;
  }
  const std::optional<QuantizedMatrix> matrix = QuantizedMatrix::match(kernel, weight, depth, context.simd);
  if (!matrix || matrix->format().bits != 4 || matrix->has_zero_points() ||
      matrix->format().group_size % RoundedGroup::kSize != 0)
    return std::nullopt;
  NibbleMatrix result(*matrix, context.simd);
  result.column_variable_ = columns;
  result.columns_ = kernel.extents[columns];
  result.groups_ = int64_t{kernel.extents[depth]} / RoundedGroup::kSize;
  result.has_half_scales_ = matrix->format().scale_dtype == DType::Float16;
  result.sources_ = fixed_sources_of(kernel, weight.value, context.plan).value();
  return result;
}

void NibbleMatrix::pack_column(const QuantizedRow& row, int64_t lane, std::byte* panel) const {
  const QuantizedFormat& format = *row.format;
  // Flipping the sign too makes the numbers unsigned.
  const std::uint32_t flip = (static_cast<std::uint8_t>(format.flip) ^ 0x88U) * 0x01010101U;
  for (int64_t group = 0; group < groups_; ++group, panel += NibblePanel::group_bytes(has_half_scales_)) {
    for (int64_t step = 0; step < 4; ++step) {
      std::uint32_t word = 0;
      std::memcpy(&word, row.bytes + 16 * group + 4 * step, sizeof word);
      if (format.high_first) word = (word >> 4 & 0x0F0F0F0F) | (word & 0x0F0F0F0F) << 4;
      word = as_low_and_high(word ^ flip);
      std::memcpy(panel + 4 * (step * NibblePanel::kColumns + lane), &word, sizeof word);
    }
    const std::byte* const scale =
        row.scales + group * RoundedGroup::kSize / format.group_size * format.scale_bytes;
    if (has_half_scales_) {
      std::memcpy(panel + NibblePanel::kWeightBytes + 2 * lane, scale, 2);
    } else {
      Scalar::load(format.scale_dtype, scale)
          .store(DType::Float32, panel + NibblePanel::kWeightBytes + 4 * lane);
    }
  }
}

std::shared_ptr<const PackedWeights> NibbleMatrix::pack(std::span<std::byte* const> buffers) const {
  // By where its rows lie, since one product reads them by kRow and another by kColumn.
  std::vector<QuantizedRow> rows;
  std::vector<const void*> places;
  for (LoopPoint point{}; point[column_variable_] < columns_; ++point[column_variable_]) {
    const QuantizedRow& row = rows.emplace_back(matrix_.row(buffers, point));
    places.insert(places.end(), {row.bytes, row.scales});
  }
  const QuantizedFormat& format = matrix_.format();
  std::string key = fmt::format("nibbles {} {} {} {} {} {}", groups_, format.high_first, format.flip,
                                format.group_size, name_of(format.scale_dtype),
                                Digest::of(places.data(), places.size() * sizeof(void*)).hex());
  return shared_packing(key, sources_, [&] {
    const int64_t panels = ceil_div(columns_, NibblePanel::kColumns);
    const auto storage = open(0).allocate(panels * panel_bytes());
    ThreadPool::shared().run(panels, [&](int64_t panel, int /*worker*/) {
      // The last column also fills the lanes after it.
      for (int64_t lane = 0; lane < NibblePanel::kColumns; ++lane) {
        pack_column(rows[std::min(panel * NibblePanel::kColumns + lane, columns_ - 1)], lane,
                    static_cast<std::byte*>(storage->address) + panel * panel_bytes());
      }
    });
    return PackedWeights{storage};
  });
}

std::shared_ptr<const PackedWeights> NibbleMatrix::sum_columns(const PackedWeights& packed) const {
  return shared_packing(fmt::format("sums {} {}", packed.identity.hex(), weight_offset()), sources_, [&] {
    const auto storage = open(0).allocate(round_up(columns_, NibblePanel::kColumns) * sizeof(float));
    std::vector<RoundedGroup> ones(groups_);
    group(std::vector<std::int8_t>(groups_ * RoundedGroup::kSize, 1).data(), 1, ones.data());
    multiply(packed, ones.data(), 1, 0, columns_, static_cast<float*>(storage->address), 0);
    return PackedWeights{storage};
  });
}

void NibbleMatrix::group(const std::int8_t* steps, float scale, RoundedGroup* out) const {
  for (RoundedGroup* const end = out + groups_; out != end; ++out, steps += RoundedGroup::kSize) {
    std::memcpy(out->steps, steps, RoundedGroup::kSize);
    out->scale = scale;
    out->bias =
        weight_offset() * static_cast<float>(std::accumulate(steps, steps + RoundedGroup::kSize, 0)) * scale;
  }
}

void NibbleMatrix::round(const float* row, RoundedGroup* out) const {
  functions_.round(row, groups_, weight_offset(), out);
}

void NibbleMatrix::multiply(const PackedWeights& packed, const RoundedGroup* left, int64_t rows,
                            int64_t first_column, int64_t columns, float* out, int64_t out_pitch) const {
  const std::byte* panel = static_cast<const std::byte*>(packed.storage->address) +
                           first_column / NibblePanel::kColumns * panel_bytes();
  for (int64_t column = 0; column < columns; column += NibblePanel::kColumns, panel += panel_bytes())
    functions_.multiply({rows, groups_, left, panel, has_half_scales_, out + column, out_pitch});
}

void NibbleMatrix::unpack(const PackedWeights& packed, const Block& block, float* out,
                          int64_t out_pitch) const {
  const std::byte* panel =
      static_cast<const std::byte*>(packed.storage->address) +
      block.lanes.first / NibblePanel::kColumns * panel_bytes() +
      block.rows.first / RoundedGroup::kSize * NibblePanel::group_bytes(has_half_scales_);
  for (int64_t column = 0; column < out_pitch; column += NibblePanel::kColumns, panel += panel_bytes()) {
    functions_.unpack({block.rows.count / RoundedGroup::kSize,
                       std::min(NibblePanel::kColumns, out_pitch - column), panel, has_half_scales_,
                       weight_offset(), out + column, out_pitch});
  }
}

std::vector<NibbleMatrix> nibble_matrices_of(const schedule::Kernel& kernel, const CompileContext& context) {
  std::vector<NibbleMatrix> matrices;
  if (kernel.is<schedule::Contraction>()) {
    const schedule::QuantizedWeight* const weight =
        kernel.quantization.operand(kernel.as<schedule::Contraction>().right);
    const auto matrix =
        weight ? NibbleMatrix::match(kernel, *weight, schedule::kColumn, schedule::kDepth, context)
               : std::nullopt;
    if (matrix) matrices.push_back(*matrix);
    return matrices;
  }
  if (!context.rounds_activations) return {};
  for (const schedule::QuantizedProduct& product : kernel.quantization.products) {
    const bool has_one_vector = (kernel.body.variables(product.activation) & bit_of(schedule::kRow)) == 0;
    const auto matrix = has_one_vector ? NibbleMatrix::match(kernel, product.weight, schedule::kRow,
                                                             schedule::kColumn, context)
                                       : std::nullopt;
    if (!matrix) return {};
    matrices.push_back(*matrix);
  }
  return matrices;
}

}  // namespace ingot::cpu
