#include "ingot/metal.h"

#include "core/fail.h"
#include "core/types.h"
#include "devices/metal/backend.h"

namespace ingot::metal {

// In a build without Metal, opening the device throws before these are missed.

Tensor wrap(BufferView view, DType dtype, Shape shape) {
  if (view.buffer == nullptr) fail("cannot wrap a null buffer");
  if (view.offset % size_of(dtype) != 0)
    fail("an offset of {} bytes is not a whole number of {} elements", view.offset, name_of(dtype));
  [[maybe_unused]] const Device device = Device::open("metal");
  std::shared_ptr<const Storage> storage;
#ifdef INGOT_WITH_METAL
  storage = borrow(device.backend(), view.buffer);
#endif
  element_count(shape);  // refuses a shape whose strides would overflow
  Shape strides = row_major_strides(shape);
  return {std::move(storage), dtype, std::move(shape), std::move(strides),
          static_cast<int64_t>(view.offset / size_of(dtype))};
}

BufferView buffer_of(const Tensor& tensor) {
#ifdef INGOT_WITH_METAL
  if (tensor.device().name().starts_with("metal")) return locate(tensor.device().backend(), tensor.data(), 0);
#endif
  fail("the tensor is on {}, so it has no MTLBuffer", tensor.device().name());
}

}  // namespace ingot::metal
