#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "codegen/staged_tile.h"
#include "codegen/variants.h"

// The frame of a Contraction whose tiles pass through shared memory: loads, barriers and stores. A Multiplier
// supplies the arithmetic.
namespace ingot::codegen {

struct ProductTiling {
  int rows;
  int columns;
  /// The workgroup's threads, or its subgroups, along each of the three. Those along the depth sum different
  /// parts of it, which keeps them all busy on a small tile.
  int row_workers;
  int column_workers;
  int depth_workers;
  /// Of one step. This and the next are filled in to suit the kernel and the shared memory.
  int depth = 0;
  /// The results leave in this many bands of rows.
  int bands = 1;

  int workers() const { return row_workers * column_workers * depth_workers; }
  int band_rows() const { return rows / bands; }
  /// In uvec4. Row `r` of the part that depth worker `d` summed starts at (d * band_rows() + r) * this.
  int result_pitch() const { return columns / 4 + 1; }
};

/// How workers multiply. It must deal a tile's rows out in turn, so that every band has some of each
/// worker's.
class Multiplier {
 public:
  /// What one worker does at once.
  struct Unit {
    int threads;
    int rows;
    int depth;
    /// Operands lie in shared memory as floats.
    bool widens;
    /// Of a whole processor, for ranking.
    double products_per_cycle;
  };
  virtual ~Multiplier() = default;

  virtual std::string name() const = 0;
  virtual Unit unit() const = 0;
  /// The column of the result that a row of the right tile stands for.
  virtual Index column_of(const ProductTiling& /*tiling*/, const Index& row) const { return row; }
  virtual void declare_sums(Source& source, const ProductTiling& tiling) const = 0;
  virtual void multiply(Source& source, const ProductTiling& tiling, const std::string& array,
                        const StagedTile& left, const StagedTile& right) const = 0;
  /// Writes the sums of the band that the variable `band` names to `array`, as floats.
  virtual void deliver(Source& source, const ProductTiling& tiling, const std::string& array) const = 0;
};

/// The `count` likeliest of those candidates that fit the device.
std::vector<Variant> tiled_product_variants(const Context& context, const schedule::Kernel& kernel,
                                            const std::shared_ptr<const Multiplier>& multiplier,
                                            std::span<const ProductTiling> candidates, std::size_t count);

}  // namespace ingot::codegen
