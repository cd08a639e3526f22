#include "runtime/staging.h"

#include <algorithm>

#include "core/backend.h"

namespace ingot::runtime {

Staging::Range Staging::range_of(const Tensor& tensor) {
  const auto begin = reinterpret_cast<std::uintptr_t>(tensor.data());
  return {begin, begin + tensor.byte_count()};
}

bool Staging::is_usable_in_place(const Tensor& tensor) const {
  return tensor.device() == device_ && tensor.is_contiguous() &&
         reinterpret_cast<std::uintptr_t>(tensor.data()) % kBindingAlignment == 0;
}

bool Staging::reserve(Range range) {
  if (range.begin == range.end) return true;
  const auto next = std::partition_point(in_use_.begin(), in_use_.end(),
                                         [&](Range other) { return other.end <= range.begin; });
  if (next != in_use_.end() && next->begin < range.end) return false;
  in_use_.insert(next, range);
  return true;
}

void Staging::join_ranges_in_use() {
  std::sort(in_use_.begin(), in_use_.end(), [](Range a, Range b) { return a.begin < b.begin; });
  std::size_t kept = 0;
  for (const Range range : in_use_) {
    if (kept > 0 && range.begin <= in_use_[kept - 1].end) {
      in_use_[kept - 1].end = std::max(in_use_[kept - 1].end, range.end);
    } else {
      in_use_[kept++] = range;
    }
  }
  in_use_.resize(kept);
}

void Staging::fit(Tensor& kept, const Tensor& like) const {
  if (kept.defined() && kept.dtype() == like.dtype() && kept.shape() == like.shape()) return;
  if (kept.defined() && kept.storage()->size >= like.byte_count()) {
    kept = Tensor(kept.storage(), like.dtype(), like.shape(), row_major_strides(like.shape()));
  } else {
    kept = Tensor::empty(like.dtype(), like.shape(), device_);
  }
}

void Staging::bind_inputs(std::span<const Tensor> inputs, void* stream) {
  inputs_.resize(inputs.size());
  input_buffers_.resize(inputs.size());
  in_use_.clear();
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const Tensor& input = inputs[i];
    if (is_usable_in_place(input)) {
      inputs_[i] = input.data();
      in_use_.push_back(range_of(input));
      held_.push_back(input.storage());
      continue;
    }
    if (stream != nullptr) input.device().backend().finish_stream(stream);
    fit(input_buffers_[i], input);
    input_buffers_[i].copy_from(input);
    inputs_[i] = input_buffers_[i].data();
  }
  join_ranges_in_use();
}

void Staging::bind_outputs(std::span<const TensorType> types, std::vector<Tensor>& outputs) {
  outputs.resize(types.size());
  outputs_.resize(types.size());
  output_buffers_.resize(types.size());
  in_use_.reserve(inputs_.size() + types.size());
  for (std::size_t i = 0; i < types.size(); ++i) {
    Tensor& output = outputs[i];
    const bool is_new = !has_type(output, types[i]);
    if (is_new) output = Tensor::empty(types[i].dtype, types[i].shape, device_);
    if (is_new || (is_usable_in_place(output) && reserve(range_of(output)))) {
      outputs_[i] = output.data();
    } else {
      fit(output_buffers_[i], output);
      outputs_[i] = output_buffers_[i].data();
    }
  }
}

void Staging::deliver(std::span<const Tensor> outputs) const {
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const Tensor& buffer = output_buffers_[i];
    const bool was_staged = buffer.defined() && buffer.data() == outputs_[i];
    if (was_staged && outputs[i].element_count() > 0) outputs[i].copy_from(buffer);
  }
}

std::size_t Staging::device_bytes() const {
  std::size_t bytes = 0;
  for (const auto* buffers : {&input_buffers_, &output_buffers_}) {
    for (const Tensor& buffer : *buffers) bytes += buffer.defined() ? buffer.storage()->size : 0;
  }
  return bytes;
}

}  // namespace ingot::runtime
