#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "core/switches.h"
#include "gpu/writers/pipeline.h"
#include "gpu/writers/product_traits.h"
#include "gpu/writers/streamed/barriers.h"
#include "gpu/writers/streamed/boxes.h"
#include "gpu/writers/streamed/product.h"

namespace ingot::gpu {
namespace {

// rows, columns, whether the teams alternate
constexpr auto kStreamTiles = std::to_array<StreamTiling>({
    {128, 256, false},
    {256, 128, false},
    {128, 192, false},
    {128, 160, false},
    {128, 128, false},
    {256, 64, false},
    {128, 96, false},
    {128, 64, false},
    {128, 128, true},
    {128, 160, true},
    {128, 96, true},
    {128, 64, true},
    {64, 256, true},
    {64, 192, true},
    {64, 128, true},
    {128, 32, true},
    {64, 64, true},
    {64, 32, true},
});

/// A step is bound by arithmetic, by the cache's bandwidth, or by the producer.
double estimated_cycles(std::span<const ProductTraits> products, const StreamTiling& tiling, int processors) {
  const double area = tiling.rows * tiling.columns;
  double busy = 0;
  double longest = 0;
  for (const ProductTraits& product : products) {
    const int64_t tiles = product.batches * round_up(ceil_div(product.rows, tiling.rows), tiling.cluster) *
                          ceil_div(product.columns, tiling.columns);
    const auto waves = static_cast<double>(ceil_div(tiles, processors));
    const double share = std::min(1.0, static_cast<double>(tiles) / processors);
    const auto rows = static_cast<double>(std::min<int64_t>(tiling.rows, product.rows));
    const double bytes = (rows + 1.0 * tiling.columns / tiling.cluster) * kBoxChunks * kChunkBytes;
    const int rows_by_threads =
        (product.has_left_boxes ? 0 : tiling.rows) + (product.has_right_boxes ? 0 : tiling.columns);
    const double producing = 165 + 1.35 * rows_by_threads + (product.computes_operand ? 1500 : 0);
    const double multiplying = static_cast<double>(ceil_div(product.depth, kBoxWidth)) *
                               soft_maximum({area / 31, bytes * share / 67, producing});
    // Straight from registers, the single elements of a subgroup's store lie far apart.
    const double instructions = (product.has_unaligned_results ? 240 : 4.5) + product.store_instructions;
    const double storing = 800 + area * instructions / (tiling.alternates ? 80 : 130);
    const double both = multiplying + storing;
    const double all =
        both + (waves - 1) * (tiling.alternates ? soft_maximum({multiplying, both / 2}) : both);
    busy += all * static_cast<double>(tiles) / (waves * processors);
    longest = std::max(longest, all);
  }
  const double working = std::max(longest, products.size() > 1 ? busy + longest / 3 : 0);
  return soft_maximum({working, bytes_of(products) / 1900}) + (tiling.cluster > 1 ? 2700 : 2200);
}

}  // namespace

std::vector<Variant> streamed_product_variants(const Context& context, KernelList kernels) {
  const Capabilities& device = context.device();
  if (!context.target.has_bulk_copies || !is_half(kernels[0]->body[kernels[0]->operands()[0]].dtype))
    return {};
  const std::vector<ProductTraits> products = traits_of(context, kernels);
  const auto all_have = [&](bool ProductTraits::*trait) {
    return std::all_of(products.begin(), products.end(),
                       [&](const ProductTraits& one) { return one.*trait; });
  };
  const bool can_share = all_have(&ProductTraits::has_right_boxes) && context.target.largest_cluster > 1;
  const bool has_only_boxes =
      all_have(&ProductTraits::has_left_boxes) && all_have(&ProductTraits::has_right_boxes);
  const bool offers_all = is_disabled("thresholds");

  std::vector<Variant> variants;
  for (StreamTiling tiling : kStreamTiles) {
    // A producer that computes addresses takes registers from the teams.
    if (!has_only_boxes && tiling.rows_of_team() * tiling.columns > 128 * kWarpgroupThreads) continue;
    const int room = device.shared_memory_bytes / kChunkBytes - Barriers::kChunks;
    tiling.stages = std::min(room / ((tiling.rows + tiling.columns) * kBoxChunks), 16);
    tiling.most_workgroups = staying_workgroups(device);
    const auto variant_for = [&](int cluster) -> Variant {
      tiling.cluster = cluster;
      return {fmt::format("streamed {}x{}{}, cluster of {}", tiling.rows, tiling.columns,
                          tiling.alternates ? " in turns" : "", cluster),
              {kStreamThreads, cluster},
              [tiling](Emitter& emitter) { return write_streamed_product(emitter, tiling); },
              estimated_cycles(products, tiling, device.processor_count)};
    };
    const Variant alone = variant_for(1);
    const Variant shared = variant_for(2);
    // Sharing pays only in a long kernel, and then as much by the power that it saves as by the bandwidth.
    constexpr double kLongCycles = 60000;
    const bool pays = alone.cycles > kLongCycles && shared.cycles < 1.02 * alone.cycles &&
                      products[0].rows >= 8 * int64_t{tiling.rows};
    if (offers_all || !can_share || !pays) variants.push_back(alone);
    if (can_share && (offers_all || pays)) variants.push_back(shared);
  }
  return variants;
}

}  // namespace ingot::gpu
