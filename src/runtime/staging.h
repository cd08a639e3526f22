#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/types.h"

namespace ingot::runtime {

inline bool has_type(const Tensor& tensor, const TensorType& type) {
  return tensor.defined() && tensor.dtype() == type.dtype && tensor.shape() == type.shape;
}

/// Turns a call's tensors into the addresses that a plan takes. One that a plan cannot use where it is (on
/// another device, strided, unaligned, or an output over something else) goes through a buffer kept here.
class Staging {
 public:
  explicit Staging(Device device) : device_(device) {}

  void bind_inputs(std::span<const Tensor> inputs, void* stream);
  /// After bind_inputs, and the last use of its tensors: `outputs` may be the vector that holds them.
  void bind_outputs(std::span<const TensorType> types, std::vector<Tensor>& outputs);
  /// Copies staged outputs to the caller's tensors.
  void deliver(std::span<const Tensor> outputs) const;
  /// Lets go of the caller's tensors.
  void release() { held_.clear(); }

  bool is_usable_in_place(const Tensor& tensor) const;
  std::span<void* const> inputs() const { return inputs_; }
  std::span<void* const> outputs() const { return outputs_; }
  std::size_t device_bytes() const;

 private:
  struct Range {
    std::uintptr_t begin;
    std::uintptr_t end;
  };
  static Range range_of(const Tensor& tensor);
  /// Marks the range as in use, unless some of it already is.
  bool reserve(Range range);
  void join_ranges_in_use();
  /// Makes `kept` a tensor of the type of `like`, in its old storage if that is large enough.
  void fit(Tensor& kept, const Tensor& like) const;

  Device device_;
  std::vector<void*> inputs_;
  std::vector<void*> outputs_;
  std::vector<Tensor> input_buffers_;
  std::vector<Tensor> output_buffers_;
  /// Ascending and apart, once the inputs are bound.
  std::vector<Range> in_use_;
  std::vector<std::shared_ptr<const Storage>> held_;
};

}  // namespace ingot::runtime
