#pragma once

#include <cstddef>

#include "ingot/tensor.h"

// An application's own Metal objects. Its id<MTLCommandQueue> is given to Method::run or start as the stream.
namespace ingot::metal {

struct BufferView {
  /// An id<MTLBuffer> of the default device, in shared storage.
  void* buffer = nullptr;
  /// In bytes.
  std::size_t offset = 0;
};

/// A row-major tensor on the metal device that views the buffer, and retains it.
Tensor wrap(BufferView view, DType dtype, Shape shape);

/// Where the first element of a tensor on the metal device lies. The buffer lives as long as the tensor.
BufferView buffer_of(const Tensor& tensor);

}  // namespace ingot::metal
