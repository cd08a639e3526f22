#include "handles.h"

/// As version 1 of DLPack lays it out.
struct DLManagedTensorVersioned {
  std::uint32_t major = 1;
  std::uint32_t minor = 0;
  void* context = nullptr;
  void (*deleter)(DLManagedTensorVersioned*) = nullptr;
  std::uint64_t flags = 0;
  void* data = nullptr;
  std::int32_t device_type = 0;
  std::int32_t device_number = 0;
  std::int32_t rank = 0;
  std::uint8_t code = 0;
  std::uint8_t bits = 0;
  std::uint16_t lanes = 1;
  const std::int64_t* shape = nullptr;
  const std::int64_t* strides = nullptr;
  std::uint64_t byte_offset = 0;
};

namespace ingot::c {
namespace {

constexpr std::int32_t kOnCpu = 1;
constexpr std::int32_t kOnCuda = 2;
constexpr std::int32_t kPinned = 3;

std::string device_in(const DLManagedTensorVersioned& given) {
  if (given.device_type == kOnCpu || given.device_type == kPinned) return "cpu";
  if (given.device_type == kOnCuda) return fmt::format("cuda:{}", given.device_number);
  fail_unsupported("a tensor on DLPack's device type {} cannot be read; move it to the CPU",
                   given.device_type);
}

void call_deleter(void* context) {
  auto* const given = static_cast<DLManagedTensorVersioned*>(context);
  if (given->deleter != nullptr) given->deleter(given);
}

struct SharedTensor {
  Tensor tensor;
  DLManagedTensorVersioned record;
};

}  // namespace
}  // namespace ingot::c

using namespace ingot::c;

ingot_status ingot_tensor_from_dlpack(DLManagedTensorVersioned* given, ingot_tensor** tensor) {
  return guarded(__func__, [&] {
    ingot_tensor*& result = required(tensor, "tensor");
    if (required(given, "given").major != 1)
      ingot::fail_unsupported("it is of DLPack's version {}, not 1", given->major);
    if (given->rank < 0) ingot::fail("its rank is {}", given->rank);
    const std::string device = device_in(*given);
    const ingot::DType dtype = ingot::dtype_from_dlpack({given->code, given->bits, given->lanes});
    void* const data =
        given->data == nullptr ? nullptr : static_cast<std::byte*>(given->data) + given->byte_offset;
    const auto loan = std::make_shared<Loan>();
    result = new ingot_tensor{
        .tensor = view_of({data, device.c_str(), given->shape, given->strides,
                           static_cast<std::size_t>(given->rank), static_cast<ingot_dtype>(dtype)},
                          loan)};
    loan->accept(call_deleter, given);
  });
}

ingot_status ingot_tensor_to_dlpack(const ingot_tensor* tensor, DLManagedTensorVersioned** shared) {
  return guarded(__func__, [&] {
    DLManagedTensorVersioned*& result = required(shared, "shared");
    const ingot::Tensor& given = checked(tensor, "tensor").tensor;
    const std::string& device = given.device().name();
    const bool is_on_cuda = device.starts_with("cuda:");
    if (!is_on_cuda && device != "cpu")
      ingot::fail_unsupported("a tensor on {} cannot be shared through DLPack; move it to the CPU", device);
    const ingot::DLPackType type = ingot::dlpack_type_of(given.dtype());
    // `to` waits for any started call that writes it. Those write only row-major tensors.
    auto made = std::make_unique<SharedTensor>(
        SharedTensor{given.is_contiguous() ? given.to(given.device()) : given});
    made->record = {
        .context = made.get(),
        .deleter =
            [](DLManagedTensorVersioned* record) { delete static_cast<SharedTensor*>(record->context); },
        .data = given.data(),
        .device_type = is_on_cuda ? kOnCuda : kOnCpu,
        .device_number = is_on_cuda ? std::stoi(device.substr(device.find(':') + 1)) : 0,
        .rank = static_cast<std::int32_t>(given.shape().size()),
        .code = type.code,
        .bits = type.bits,
        .shape = made->tensor.shape().data(),
        .strides = made->tensor.strides().data()};
    result = &made.release()->record;
  });
}
