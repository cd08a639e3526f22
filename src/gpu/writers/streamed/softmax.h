#pragma once

#include <array>

#include "gpu/writers/lanes.h"
#include "gpu/writers/visible_keys.h"

namespace ingot::gpu {

/// The running softmax of a lane's two queries, over the sums of warpgroup products.
class RegisterSoftmax {
 public:
  /// `scores` will hold the products with `keys` keys at a time.
  RegisterSoftmax(Emitter& emitter, Index batch, std::span<const Emitter::Guarded, 2> rows, Value scores,
                  int keys, const VisibleKeys& visible);

  /// Turns the products of this step into weights, in place.
  void weigh(Value step);
  /// Brings sums of earlier weights to the scale of the latest.
  void rescale(Value sums, int columns);
  /// What makes results of the sums of each row.
  std::array<Value, 2> final_factors();

 private:
  struct Row {
    Index query;
    Partial peak;
    Partial total;
    Value decay;
  };
  Value score(int row, int i) const;
  void apply_masks(int row, const Index& first_key);
  void weigh_row(int row, bool is_scaled);

  Emitter& emitter_;
  Builder& code_;
  const schedule::Attention& attention_;
  Index batch_;
  Value scores_;
  int keys_;
  const VisibleKeys& visible_;
  std::vector<Row> rows_;
};

}  // namespace ingot::gpu
