#pragma once

#include <map>

#include "formats/xnnpack/builder.h"

namespace ingot::formats::xnnpack {

/// The variables that stand for a blob's values. A quantised value is stored as its integers, and computed
/// with as the real numbers that they mean.
class Values {
 public:
  Values(const Payload& payload, Builder& builder) : payload_(payload), builder_(builder) {}

  ops::VariableId stored(int64_t id);
  void set_stored(int64_t id, ops::VariableId variable);

  /// The dtype to compute this value in.
  DType real_dtype(int64_t id) const;
  ops::VariableId real(int64_t id, DType dtype);
  void set_real(int64_t id, ops::VariableId variable);

  /// Whether the same stored numbers mean the same in both.
  bool are_encoded_alike(int64_t first, int64_t second) const;

 private:
  ops::VariableId constant(const Declaration& value);
  ops::VariableId scales(const Declaration& value, const Shape& shape);
  ops::VariableId dequantized_weight(const Declaration& value, ops::VariableId integers, DType dtype);
  ops::VariableId rounded_to_int8(ops::VariableId x, int64_t inner_dims);

  const Payload& payload_;
  Builder& builder_;
  std::map<int64_t, ops::VariableId> stored_;
  std::map<std::pair<int64_t, DType>, ops::VariableId> real_;
};

}  // namespace ingot::formats::xnnpack
