#include <algorithm>
#include <cstring>

#include "devices/cpu/kernels/nibble_matrix.h"
#include "devices/cpu/vm/builder.h"

namespace ingot::cpu {

using schedule::Expr;
using schedule::ExprId;
using schedule::kColumn;
using schedule::kRow;

namespace {

/// One Reduce: rows of a quantised matrix, each times one of a few vectors.
struct QuantizedProduct {
  ExprId reduction;
  QuantizedMatrix matrix;
  schedule::BufferId vectors;
  int64_t skipped_bytes;
  schedule::Index vector_start;
  int64_t vector_elements;
  TileFunction widen;  // null for float32
  std::size_t vectors_offset = 0;
  std::size_t rounded_offset = 0;
  std::size_t totals_offset = 0;
  Slot totals = kNoSlot;
};

std::optional<QuantizedProduct> match_quantized_product(const schedule::Kernel& kernel, ExprId reduction,
                                                        const CompileContext& context) {
  constexpr int64_t kMostVectors = 8;
  const schedule::QuantizedProduct* term = kernel.quantization.product(reduction);
  if (term == nullptr) return std::nullopt;
  const Expr& load = kernel.body[without_widening(kernel.body, term->activation)];
  if (load.kind != Expr::Kind::Load || load.operands[0] != schedule::kNoExpr) return std::nullopt;
  const int64_t depth = kernel.extents[kColumn];
  const schedule::Index start = load.index - kernel.variable(kColumn);
  // One vector may lie anywhere in a long buffer, as a prompt's last token does.
  const bool is_alone = is_known_ahead(start) && start.variables() == 0;
  const int64_t first = is_alone ? value_at(start, {}) : 0;
  const int64_t elements =
      is_alone ? depth : context.plan.buffers[load.buffer].element_count.at(context.sizes);
  const bool is_whole_rows = is_known_ahead(start) && (start.variables() & bit_of(kColumn)) == 0 &&
                             (start - first) % depth == 0 && elements % depth == 0;
  const auto matrix = QuantizedMatrix::match(kernel, term->weight, kColumn, context.simd);
  if (!matrix || !is_whole_rows || elements > kMostVectors * depth) return std::nullopt;
  const TileFunction widen =
      is_half(load.dtype) ? context.simd.conversion(load.dtype, DType::Float32) : nullptr;
  return QuantizedProduct{
      reduction,     *matrix,  load.buffer, first * static_cast<int64_t>(size_of(load.dtype)),
      start - first, elements, widen};
}

/// Computes the products for a strip of rows, and then the rest of the kernel on that strip.
class QuantizedProductsKernel final : public CompiledKernel {
 public:
  QuantizedProductsKernel(const schedule::Kernel& kernel, std::vector<QuantizedProduct> products,
                          const CompileContext& context)
      : products_(std::move(products)), rows_(kernel.extents[kRow]), depth_(kernel.extents[kColumn]) {
    Builder builder(kernel.body, {.lane = kRow, .lanes = kStripRows}, context.simd);
    builder.begin_stage();
    for (QuantizedProduct& product : products_) product.totals = builder.take_from_caller(product.reduction);
    for (const schedule::Store& store : kernel.stores) builder.store(store);
    bytecode_ = builder.finish();

    layout_.reserve(static_cast<int64_t>(bytecode_.memory_bytes));
    if (context.packing == Packing::NibblePanels) nibbles_ = nibble_matrices_of(kernel, context);
    for (QuantizedProduct& product : products_) {
      product.vectors_offset = layout_.reserve_floats(product.vector_elements);
      product.totals_offset = layout_.reserve_floats(kStripRows);
      if (!nibbles_.empty())
        product.rounded_offset =
            layout_.reserve(depth_ / RoundedGroup::kSize * static_cast<int64_t>(sizeof(RoundedGroup)));
    }
    // Every task prepares the vectors anew, so there are only enough to even out the threads.
    const auto cycles = static_cast<double>(kStripRows * depth_ * std::ssize(products_)) / 6;
    const int64_t strips = ceil_div(rows_, kStripRows);
    share_out(strips, cycles, scatters(kernel) ? 1 : context.thread_count,
              std::clamp<int64_t>(strips / (8 * int64_t{context.thread_count}), 1, 8));
  }

  void run(LaunchState& launch, int64_t task, std::byte* scratch) const override {
    Machine machine(bytecode_, launch, scratch);
    for (std::size_t i = 0; i < products_.size(); ++i) {
      const QuantizedProduct& product = products_[i];
      const Tile stored{launch.buffers[product.vectors] + product.skipped_bytes};
      const Tile widened{scratch + product.vectors_offset};
      if (product.widen != nullptr) {
        product.widen({1, product.vector_elements, widened, {stored}});
      } else {
        std::memcpy(widened.data, stored.data, product.vector_elements * sizeof(float));
      }
      if (nibbles_.empty()) {
        product.matrix.functions().arrange(product.matrix.format(), widened.row<float>(0),
                                           product.vector_elements);
      } else {
        nibbles_[i].round(widened.row<float>(0),
                          reinterpret_cast<RoundedGroup*>(scratch + product.rounded_offset));
      }
      machine.tile(product.totals) = {scratch + product.totals_offset};
    }
    for (int64_t strip = first_item(task); strip < first_item(task + 1); ++strip) {
      const int64_t count = std::min(kStripRows, rows_ - strip * kStripRows);
      for (std::size_t i = 0; i < products_.size(); ++i)
        multiply(launch, i, strip * kStripRows, count, scratch);
      machine.set(kRow, strip * kStripRows, count);
      machine.run(bytecode_.stages.front().setup);
    }
  }

 private:
  static constexpr int64_t kStripRows = 32;

  void multiply(const LaunchState& launch, std::size_t index, int64_t first_row, int64_t count,
                std::byte* scratch) const {
    const QuantizedProduct& product = products_[index];
    const auto* const vectors = reinterpret_cast<const float*>(scratch + product.vectors_offset);
    auto* const totals = reinterpret_cast<float*>(scratch + product.totals_offset);
    if (!nibbles_.empty()) {
      const auto* const rounded = reinterpret_cast<const RoundedGroup*>(scratch + product.rounded_offset);
      return nibbles_[index].multiply(*launch.packed[index], rounded, 1, first_row, count, totals, 0);
    }
    LoopPoint point{};
    for (int64_t row = 0; row < count; ++row) {
      point[kRow] = first_row + row;
      totals[row] = product.matrix.functions().dot(product.matrix.row(launch.buffers, point),
                                                   vectors + value_at(product.vector_start, point), depth_);
    }
  }

  std::vector<QuantizedProduct> products_;
  /// One for each product, if they are made in integers.
  std::vector<NibbleMatrix> nibbles_;
  int64_t rows_;
  int64_t depth_;
  Bytecode bytecode_;
};

}  // namespace

std::unique_ptr<CompiledKernel> compile_quantized_products(const schedule::Kernel& kernel,
                                                           const CompileContext& context) {
  std::vector<QuantizedProduct> products;
  for (ExprId id = 0; id < kernel.body.size(); ++id) {
    if (kernel.body[id].kind != Expr::Kind::Reduce) continue;
    std::optional<QuantizedProduct> product = match_quantized_product(kernel, id, context);
    if (!product) return nullptr;
    products.push_back(std::move(*product));
  }
  const auto is_per_column = [&](const schedule::Store& store) {
    return (kernel.body.variables(store.index) & bit_of(kColumn)) != 0;
  };
  if (products.empty() || std::any_of(kernel.stores.begin(), kernel.stores.end(), is_per_column))
    return nullptr;
  return std::make_unique<QuantizedProductsKernel>(kernel, std::move(products), context);
}

}  // namespace ingot::cpu
