#include "handles.h"
#include "ingot/metal.h"

namespace ingot::c {
namespace {

DType dtype_of(ingot_dtype code) {
  const std::optional<DType> dtype = dtype_from_code(code);
  if (!dtype) fail("{} is not the number of a dtype", code);
  return *dtype;
}

Shape shape_of(const int64_t* extents, std::size_t rank, const char* name = "shape") {
  // Before so many are read.
  constexpr std::size_t kHighestRank = 64;
  if (rank > kHighestRank) fail("a rank of {} is past the limit of {}", rank, kHighestRank);
  const std::span given = items(extents, rank, name);
  return {given.begin(), given.end()};
}

/// From the first element to the end of the last. The Tensor refuses what is wrong with the strides.
std::size_t bytes_spanned(DType dtype, const Shape& shape, const Shape& strides) {
  if (element_count(shape) == 0) return 0;
  auto bytes = static_cast<int64_t>(size_of(dtype));
  for (std::size_t dim = 0; dim < shape.size(); ++dim) {
    int64_t step = 0;
    if (__builtin_mul_overflow((shape[dim] - 1) * static_cast<int64_t>(size_of(dtype)), strides[dim],
                               &step) ||
        __builtin_add_overflow(bytes, step, &bytes))
      fail("strides {} reach past all memory", to_string(strides));
  }
  return bytes;
}

}  // namespace

Tensor view_of(const ingot_tensor_info& view, const std::shared_ptr<Loan>& loan) {
  const DType dtype = dtype_of(view.dtype);
  const Shape shape = shape_of(view.shape, view.rank);
  const bool is_empty = element_count(shape) == 0;
  const Shape strides =
      view.strides == nullptr ? row_major_strides(shape) : shape_of(view.strides, view.rank, "strides");
  if (view.data == nullptr && !is_empty) fail("data is null");
  const Storage storage{Device::open(text(view.device, "device")), view.data,
                        bytes_spanned(dtype, shape, strides), loan};
  return {std::make_shared<const Storage>(storage), dtype, shape, strides};
}

}  // namespace ingot::c

using namespace ingot::c;

ingot_status ingot_tensor_empty(ingot_dtype dtype, const int64_t* shape, size_t rank, const char* device,
                                ingot_tensor** tensor) {
  return guarded(__func__, [&] {
    ingot_tensor*& result = required(tensor, "tensor");
    result = new ingot_tensor{.tensor = ingot::Tensor::empty(dtype_of(dtype), shape_of(shape, rank),
                                                             ingot::Device::open(text(device, "device")))};
  });
}

ingot_status ingot_tensor_wrap(const ingot_tensor_info* view, ingot_free_function free_memory, void* context,
                               ingot_tensor** tensor) {
  return guarded(__func__, [&] {
    ingot_tensor*& result = required(tensor, "tensor");
    const auto loan = std::make_shared<Loan>();
    result = new ingot_tensor{.tensor = view_of(required(view, "view"), loan)};
    loan->accept(free_memory, context);
  });
}

ingot_status ingot_tensor_wrap_metal(void* buffer, size_t offset, ingot_dtype dtype, const int64_t* shape,
                                     size_t rank, ingot_tensor** tensor) {
  return guarded(__func__, [&] {
    ingot_tensor*& result = required(tensor, "tensor");
    result = new ingot_tensor{
        .tensor = ingot::metal::wrap({buffer, offset}, dtype_of(dtype), shape_of(shape, rank))};
  });
}

ingot_status ingot_tensor_metal_buffer(const ingot_tensor* tensor, void** buffer, size_t* offset) {
  return guarded(__func__, [&] {
    required(buffer, "buffer");
    required(offset, "offset");
    const ingot::metal::BufferView view = ingot::metal::buffer_of(checked(tensor, "tensor").tensor);
    *buffer = view.buffer;
    *offset = view.offset;
  });
}

ingot_status ingot_tensor_describe(const ingot_tensor* tensor, ingot_tensor_info* info) {
  return guarded(__func__, [&] {
    const ingot::Tensor& own = checked(tensor, "tensor").tensor;
    required(info, "info") = {own.data(),         own.device().name().c_str(),
                              own.shape().data(), own.strides().data(),
                              own.shape().size(), static_cast<ingot_dtype>(own.dtype())};
  });
}

ingot_status ingot_tensor_to(const ingot_tensor* tensor, const char* device, ingot_tensor** result) {
  return guarded(__func__, [&] {
    ingot_tensor*& moved = required(result, "result");
    moved = new ingot_tensor{
        .tensor = checked(tensor, "tensor").tensor.to(ingot::Device::open(text(device, "device")))};
  });
}

ingot_status ingot_tensor_copy(ingot_tensor* target, const ingot_tensor* source) {
  return guarded(__func__,
                 [&] { checked(target, "target").tensor.copy_from(checked(source, "source").tensor); });
}

ingot_status ingot_tensor_release(ingot_tensor* tensor) { return release(__func__, tensor); }
