#pragma once

#include "formats/xnnpack/payload.h"
#include "formats/xnnpack/read.h"

namespace ingot::formats::xnnpack {

using Arguments = std::vector<ops::Argument>;

/// Appends calls to a graph. Like XNNPACK, it works out their shapes and disregards those in the blob.
class Builder {
 public:
  Builder(const SharedBytes& blob, const blob::FindWeight& find_weight)
      : owner_(blob.owner), find_weight_(find_weight), allowance_(blob.bytes.size()) {}

  ops::Function& function() { return graph_.routine.function; }
  /// If the variable is dynamic, the shape is a bound.
  TensorType type(ops::VariableId id) const { return graph_.routine.function.variables[id.index].type; }
  ops::VariableId add(ops::Variable variable);
  ops::VariableId constant(const TensorType& type, const StoredData& data);

  std::vector<ops::VariableId> call(std::string_view name, Arguments arguments,
                                    const std::vector<DType>& results);
  /// For an operator whose one result has the dtype of `first`, its first argument.
  ops::VariableId apply(std::string_view name, ops::VariableId first, Arguments others = {});
  ops::VariableId converted(ops::VariableId x, DType dtype);
  ops::VariableId permuted(ops::VariableId x, const Shape& order);
  ops::VariableId reshaped(ops::VariableId x, const Shape& shape);
  ops::VariableId sliced(ops::VariableId x, int dim, int64_t start, int64_t count);

  Graph finish() && { return std::move(graph_); }

 private:
  bool is_dynamic(const Arguments& arguments) const;

  std::shared_ptr<const void> owner_;
  const blob::FindWeight& find_weight_;
  Allowance allowance_;
  Graph graph_;
};

}  // namespace ingot::formats::xnnpack
