#include "devices/cpu/kernels/byte_panels.h"

#include <algorithm>
#include <numeric>

#include "core/thread_pool.h"
#include "devices/cpu/backend.h"
#include "devices/cpu/kernels/blocks.h"
#include "devices/cpu/vm/builder.h"

namespace ingot::cpu {
namespace {

using schedule::kBatch;
using schedule::kColumn;
using schedule::kDepth;

PackedWeights pack_all_byte_panels(const schedule::Kernel& kernel, const CompileContext& context,
                                   std::span<std::byte* const> buffers) {
  const schedule::ExprId right = kernel.as<schedule::Contraction>().right;
  const schedule::ScaledBytes weight = kernel.quantization.right_bytes.value();
  const Simd& simd = context.simd;
  ScratchLayout layout;
  const BlockEvaluator bytes = BlockEvaluator::reader(kernel, weight.bytes, kColumn, kDepth, simd, layout);
  std::optional<BlockEvaluator> scales;
  if (weight.scale != schedule::kNoExpr)
    scales = BlockEvaluator::reader(kernel, weight.scale, kColumn, kDepth, simd, layout);
  const int64_t columns = kernel.extents[kColumn];
  const int64_t depth = kernel.extents[kDepth];
  const int64_t words = ceil_div(depth, 4);
  const std::size_t integers_offset = layout.reserve_floats(depth);
  const std::size_t words_offset = layout.reserve_floats(words);
  const int64_t width = simd.panel_width;
  const int64_t panels = ceil_div(columns, width);
  const int64_t panel_words = byte_panel_words(depth, simd);
  const int64_t batches =
      (kernel.body.variables(right) & bit_of(kBatch)) != 0 ? kernel.extents[kBatch] : Size(1);

  const auto storage = open(0).allocate(batches * panels * panel_words * sizeof(std::int32_t));
  const auto scratches = open(0).allocate(layout.size() * context.thread_count);
  LaunchState launch{.buffers = buffers};
  ThreadPool::shared().run(batches * panels, [&](int64_t task, int worker) {
    std::byte* const scratch = static_cast<std::byte*>(scratches->address) + worker * layout.size();
    auto* const integers = reinterpret_cast<std::int32_t*>(scratch + integers_offset);
    auto* const narrow = reinterpret_cast<std::int32_t*>(scratch + words_offset);
    auto* const panel = static_cast<std::int32_t*>(storage->address) + task * panel_words;
    auto* const sums = reinterpret_cast<float*>(panel + words * width);
    const Interval some = part_of(columns, task % panels * width, width);
    std::fill_n(panel, panel_words, 0);
    for (int64_t lane = 0; lane < some.count; ++lane) {
      bytes.run(launch, scratch, {task / panels, {some.first + lane, 1}, {0, depth}},
                {scratch + integers_offset});
      narrow[words - 1] = 0;
      simd.conversion(DType::Int32,
                      DType::Int8)({1, depth, {scratch + words_offset}, {Tile{scratch + integers_offset}}});
      for (int64_t word = 0; word < words; ++word) panel[word * width + lane] = narrow[word];
      sums[lane] = static_cast<float>(std::accumulate(integers, integers + depth, 0));
      sums[width + lane] = 1;
    }
    if (scales) scales->run(launch, scratch, {task / panels, some, {0, 1}}, float_tile(sums + width, 1));
  });
  return {storage, batches == 1 ? 0 : panels * panel_words, {}};
}

}  // namespace

std::shared_ptr<const PackedWeights> pack_byte_panels(const schedule::Kernel& kernel,
                                                      const CompileContext& context,
                                                      std::span<std::byte* const> buffers) {
  const std::optional<schedule::ScaledBytes>& weight = kernel.quantization.right_bytes;
  if (!kernel.quantization.left_bytes || !weight || weight->zero != schedule::kNoExpr ||
      kernel.body[weight->bytes].dtype != DType::Int8) {
    return nullptr;
  }
  return shared_right_operand("bytes", kernel, context, [&](const schedule::Kernel& sized) {
    return pack_all_byte_panels(sized, context, buffers);
  });
}

}  // namespace ingot::cpu
