#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "ingot/device.h"
#include "ingot/dtype.h"

namespace ingot {

using Shape = std::vector<std::int64_t>;

/// Bytes on a device, which several tensors may view.
struct Storage {
  Device device;
  void* address;  // a host pointer only on the CPU
  std::size_t size;
  std::shared_ptr<const void> owner;  // keeps `address` valid; empty if the caller does
};

/// A strided view of a storage. Copies share the bytes. Strides and offsets count elements.
class Tensor {
 public:
  /// A placeholder for which `defined()` is false.
  Tensor() = default;
  /// Throws if the view reaches outside the storage.
  Tensor(std::shared_ptr<const Storage> storage, DType dtype, Shape shape, Shape strides,
         std::int64_t offset = 0);

  /// Row-major and uninitialised.
  static Tensor empty(DType dtype, Shape shape, Device device = Device::cpu());
  /// Views row-major memory without copying it.
  static Tensor wrap(void* address, DType dtype, Shape shape, Device device = Device::cpu(),
                     std::shared_ptr<const void> owner = {});

  bool defined() const { return storage_ != nullptr; }
  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  const Shape& strides() const { return strides_; }
  std::int64_t offset() const { return offset_; }
  const std::shared_ptr<const Storage>& storage() const { return storage_; }
  Device device() const;
  std::int64_t element_count() const;
  std::size_t byte_count() const;
  bool is_contiguous() const;
  /// The address of the first element on its device.
  void* data() const;

  /// A row-major tensor on `device`: this one if it already is that, else a copy.
  Tensor to(Device device) const;
  /// Overwrites this tensor with one of the same dtype and shape, from any device.
  void copy_from(const Tensor& source) const;

 private:
  std::shared_ptr<const Storage> storage_;
  DType dtype_ = DType::Float32;
  Shape shape_;
  Shape strides_;
  std::int64_t offset_ = 0;
};

}  // namespace ingot
