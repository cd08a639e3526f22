#include "formats/checkpoint/values.h"

#include <algorithm>

#include <cstring>

#include "core/fail.h"
#include "core/types.h"
#include "formats/checkpoint/dtypes.h"
#include "formats/checkpoint/limits.h"
#include "ingot_internal/files.h"

namespace ingot::checkpoint {
namespace {

void flip_signs(const Tensor& tensor, bool real, bool imaginary) {
  auto* bytes = static_cast<unsigned char*>(tensor.data());
  const std::size_t size = size_of(tensor.dtype());
  const bool complex = is_complex(tensor.dtype());
  for (std::size_t end = size, total = tensor.byte_count(); end <= total; end += size) {
    if (real) bytes[end - (complex ? size / 2 : 0) - 1] ^= 0x80;
    if (imaginary && complex) bytes[end - 1] ^= 0x80;
  }
}

void negate_integers(const Tensor& tensor) {
  auto* bytes = static_cast<std::byte*>(tensor.data());
  const std::size_t size = size_of(tensor.dtype());
  for (std::size_t start = 0, total = tensor.byte_count(); start < total; start += size) {
    std::uint64_t bits = 0;
    std::memcpy(&bits, bytes + start, size);
    bits = -bits;
    std::memcpy(bytes + start, &bits, size);
  }
}

}  // namespace

Tensor host_values(const TensorValue& value) {
  const DType dtype = value.tensor.dtype();
  if (!value.negated && !value.conjugated) return value.tensor.to(Device::cpu());
  Tensor copy = Tensor::empty(dtype, value.tensor.shape());
  copy.copy_from(value.tensor);
  if (is_float(dtype) || is_complex(dtype)) {
    flip_signs(copy, value.negated, value.negated != value.conjugated);
  } else if (value.negated) {
    if (!is_computable(dtype) || dtype == DType::Bool) fail("a {} tensor cannot be negated", name_of(dtype));
    negate_integers(copy);
  }
  return copy;
}

void check_expansion(std::size_t row_major_bytes, std::size_t storage_bytes) {
  if (row_major_bytes <= limits::row_major_bytes(storage_bytes)) return;
  fail(
      "views would expand {} stored bytes to {} or more, beyond the limit of {}; a .pt file keeps them as "
      "views",
      storage_bytes, row_major_bytes, limits::row_major_bytes(storage_bytes));
}

std::vector<std::string> unused_locations(const std::map<std::string, std::string>& table,
                                          const std::vector<std::string>& tags) {
  std::vector<std::string> unused;
  for (const auto& entry : table) {
    const auto applies = [&](const std::string& tag) { return find_location(table, tag) == &entry.second; };
    if (std::none_of(tags.begin(), tags.end(), applies)) unused.push_back(entry.first);
  }
  return unused;
}

}  // namespace ingot::checkpoint
