#include "ingot/tensor.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "core/backend.h"
#include "core/call_waiter.h"
#include "core/device_use.h"
#include "core/fail.h"
#include "core/types.h"

namespace ingot {
namespace {

void require_defined(const Tensor& tensor) {
  if (!tensor.defined()) fail("the tensor is undefined; make one with Tensor::empty or Tensor::wrap");
}

/// How many elements lie from a non-empty view's first to its last, both included; -1 on overflow.
int64_t elements_spanned(const Shape& shape, const Shape& strides) {
  int64_t span = 1;
  for (std::size_t dim = 0; dim < shape.size(); ++dim) {
    int64_t step = 0;
    if (__builtin_mul_overflow(shape[dim] - 1, strides[dim], &step) ||
        __builtin_add_overflow(span, step, &span)) {
      return -1;
    }
  }
  return span;
}

/// The stretch of its storage that `view` touches, as a vector.
Tensor span_of(const Tensor& view) {
  return {view.storage(), view.dtype(), {elements_spanned(view.shape(), view.strides())}, {1}, view.offset()};
}

/// Lays the shape and strides of `view` over a copy of its span.
Tensor view_like(const Tensor& view, const Tensor& span) {
  return {span.storage(), view.dtype(), view.shape(), view.strides(), span.offset()};
}

bool may_overlap(const Tensor& first, const Tensor& second) {
  const auto begin = [](const Tensor& tensor) { return reinterpret_cast<std::uintptr_t>(tensor.data()); };
  const auto end = [&](const Tensor& tensor) {
    return begin(tensor) + elements_spanned(tensor.shape(), tensor.strides()) * size_of(tensor.dtype());
  };
  return first.device() == second.device() && begin(first) < end(second) && begin(second) < end(first);
}

/// Steps are in bytes.
struct CopyLoop {
  int64_t extent;
  int64_t target_step;
  int64_t source_step;
};

/// Innermost first, with neighbours merged where both sides allow it. Never empty.
std::vector<CopyLoop> copy_loops(const Tensor& target, const Tensor& source) {
  const auto size = static_cast<int64_t>(size_of(target.dtype()));
  std::vector<CopyLoop> loops;
  for (std::size_t dim = target.shape().size(); dim-- > 0;) {
    if (target.shape()[dim] == 1) continue;
    const CopyLoop loop = {target.shape()[dim], target.strides()[dim] * size, source.strides()[dim] * size};
    if (!loops.empty() && loop.target_step == loops.back().extent * loops.back().target_step &&
        loop.source_step == loops.back().extent * loops.back().source_step) {
      loops.back().extent *= loop.extent;
    } else {
      loops.push_back(loop);
    }
  }
  if (loops.empty()) loops.push_back({1, size, size});
  return loops;
}

template <int64_t Size>
void copy_in_loops(std::byte* target, const std::byte* source, const CopyLoop* loops, std::size_t level) {
  const CopyLoop loop = loops[level];
  if (level > 0) {
    for (int64_t index = 0; index < loop.extent; ++index) {
      copy_in_loops<Size>(target + index * loop.target_step, source + index * loop.source_step, loops,
                          level - 1);
    }
  } else if (loop.target_step == Size && loop.source_step == Size) {
    std::memcpy(target, source, loop.extent * Size);
  } else {
    for (int64_t index = 0; index < loop.extent; ++index) {
      std::memcpy(target + index * loop.target_step, source + index * loop.source_step, Size);
    }
  }
}

void copy_on_host(const Tensor& target, const Tensor& source) {
  const std::vector<CopyLoop> loops = copy_loops(target, source);
  auto* to = static_cast<std::byte*>(target.data());
  const auto* from = static_cast<const std::byte*>(source.data());
  const std::size_t outermost = loops.size() - 1;
  switch (size_of(target.dtype())) {
    case 1: return copy_in_loops<1>(to, from, loops.data(), outermost);
    case 2: return copy_in_loops<2>(to, from, loops.data(), outermost);
    case 4: return copy_in_loops<4>(to, from, loops.data(), outermost);
    case 8: return copy_in_loops<8>(to, from, loops.data(), outermost);
    default: return copy_in_loops<16>(to, from, loops.data(), outermost);
  }
}

void copy_row_major(const Tensor& target, const Tensor& source) {
  const std::size_t size = target.byte_count();
  Backend& to = usable_backend(target.device());
  Backend& from = usable_backend(source.device());
  if (&to == &from) return to.copy(target.data(), source.data(), size);
  if (source.device() == Device::cpu()) return to.upload(target.data(), source.data(), size);
  if (target.device() == Device::cpu()) return from.download(target.data(), source.data(), size);

  constexpr std::size_t kRelayBytes = std::size_t{64} << 20;
  const auto relay = Device::cpu().backend().allocate(std::min(size, kRelayBytes));
  for (std::size_t done = 0; done < size; done += kRelayBytes) {
    const std::size_t part = std::min(size - done, kRelayBytes);
    from.download(relay->address, static_cast<const std::byte*>(source.data()) + done, part);
    to.upload(static_cast<std::byte*>(target.data()) + done, relay->address, part);
  }
}

/// Backends move only runs of bytes, so strides are resolved on the host.
void copy_strided(const Tensor& target, const Tensor& source) {
  const Device host = Device::cpu();
  const Tensor readable = source.device() == host ? source : view_like(source, span_of(source).to(host));
  if (target.device() == host) return copy_on_host(target, readable);
  if (target.is_contiguous()) return copy_row_major(target, readable.to(host));

  const Tensor patched = span_of(target).to(host);  // keeps what lies between the target's elements
  copy_on_host(view_like(target, patched), readable);
  copy_row_major(span_of(target), patched);
}

}  // namespace

Tensor::Tensor(std::shared_ptr<const Storage> storage, DType dtype, Shape shape, Shape strides,
               std::int64_t offset)
    : storage_(std::move(storage)),
      dtype_(dtype),
      shape_(std::move(shape)),
      strides_(std::move(strides)),
      offset_(offset) {
  if (storage_ == nullptr) fail("a tensor needs a storage");
  if (strides_.size() != shape_.size()) {
    fail("shape {} and strides {} differ in length", to_string(shape_), to_string(strides_));
  }
  if (offset_ < 0 || std::any_of(strides_.begin(), strides_.end(), [](int64_t step) { return step < 0; })) {
    fail("strides {} and offset {} may not be negative; make a contiguous copy", to_string(strides_),
         offset_);
  }
  const auto capacity = static_cast<int64_t>(storage_->size / size_of(dtype_));
  if (element_count() == 0) return;
  const int64_t span = elements_spanned(shape_, strides_);
  if (span < 0 || span > capacity - offset_) {
    fail("a view of {}{} with strides {} and offset {} reaches outside its storage of {} bytes",
         name_of(dtype_), to_string(shape_), to_string(strides_), offset_, storage_->size);
  }
}

Tensor Tensor::empty(DType dtype, Shape shape, Device device) {
  auto storage = allocate_for_host(device, ingot::element_count(shape) * size_of(dtype));
  Shape strides = row_major_strides(shape);
  return {std::move(storage), dtype, std::move(shape), std::move(strides)};
}

Tensor Tensor::wrap(void* address, DType dtype, Shape shape, Device device,
                    std::shared_ptr<const void> owner) {
  const std::size_t size = ingot::element_count(shape) * size_of(dtype);
  if (address == nullptr && size > 0) fail("cannot wrap a null address as shape {}", to_string(shape));
  Shape strides = row_major_strides(shape);
  return {std::make_shared<const Storage>(Storage{device, address, size, std::move(owner)}), dtype,
          std::move(shape), std::move(strides)};
}

Device Tensor::device() const {
  require_defined(*this);
  return storage_->device;
}

std::int64_t Tensor::element_count() const { return ingot::element_count(shape_); }

std::size_t Tensor::byte_count() const { return element_count() * size_of(dtype_); }

bool Tensor::is_contiguous() const {
  int64_t expected = 1;
  bool matches = true;
  for (std::size_t dim = shape_.size(); dim-- > 0;) {
    matches &= shape_[dim] == 1 || strides_[dim] == expected;
    expected *= shape_[dim];
  }
  return matches || expected == 0;
}

void* Tensor::data() const {
  require_defined(*this);
  // The offset of an empty view may lie anywhere.
  if (offset_ == 0 || element_count() == 0) return storage_->address;
  return static_cast<std::byte*>(storage_->address) + offset_ * size_of(dtype_);
}

Tensor Tensor::to(Device device) const {
  if (this->device() == device && is_contiguous()) {
    await_calls_using(*this, Access::Read);
    return *this;
  }
  Tensor copy = empty(dtype_, shape_, device);
  copy.copy_from(*this);
  return copy;
}

void Tensor::copy_from(const Tensor& source) const {
  require_defined(*this);
  require_defined(source);
  if (source.dtype_ != dtype_ || source.shape_ != shape_) {
    fail("cannot copy {} into {}; the dtype and shape must be the same",
         to_string(TensorType{source.dtype_, source.shape_}), to_string(TensorType{dtype_, shape_}));
  }
  if (element_count() == 0) return;
  await_calls_using(source, Access::Read);
  await_calls_using(*this, Access::Write);
  if (may_overlap(*this, source)) {
    if (data() == source.data() && strides_ == source.strides_) return;
    const Tensor snapshot = empty(dtype_, shape_, device());
    snapshot.copy_from(source);
    copy_from(snapshot);
  } else if (is_contiguous() && source.is_contiguous()) {
    copy_row_major(*this, source);
  } else {
    copy_strided(*this, source);
  }
}

}  // namespace ingot
