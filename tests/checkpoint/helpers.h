#pragma once

#include <gmock/gmock.h>

#include <string>

#include "ingot/checkpoint.h"
#include "ingot/error.h"
#include "support/paths.h"
#include "support/scratch.h"

namespace ingot::checkpoint {

using ::testing::Contains;
using ::testing::ElementsAre;
using testing::file_content;
using ::testing::HasSubstr;
using testing::ScratchFolder;
using namespace std::string_literals;

/// Dtype, shape and bits in one string that can be compared.
inline std::string bits_of(const Tensor& tensor) {
  const Tensor host = tensor.to(Device::cpu());
  std::string text(name_of(host.dtype()));
  for (const std::int64_t extent : host.shape()) text += " " + std::to_string(extent);
  return (text + ":").append(static_cast<const char*>(host.data()), host.byte_count());
}

inline std::map<std::string, std::string> bits_of(const std::map<std::string, Tensor>& tensors) {
  std::map<std::string, std::string> bits;
  for (const auto& [name, tensor] : tensors) bits[name] = bits_of(tensor);
  return bits;
}

inline Tensor patterned(DType dtype, const Shape& shape) {
  Tensor tensor = Tensor::empty(dtype, shape);
  auto* bytes = static_cast<unsigned char*>(tensor.data());
  for (std::size_t index = 0, size = tensor.byte_count(); index < size; ++index) bytes[index] = index % 251;
  return tensor;
}

/// Why loading `path` fails; empty if it loads.
inline std::string refusal_of(const std::string& path) {
  try {
    File::open(path).load();
    return "";
  } catch (const Error& error) {
    EXPECT_NE(error.kind(), ErrorKind::Device) << error.what();
    EXPECT_THAT(error.what(), HasSubstr(path));
    return error.what();
  }
}

}  // namespace ingot::checkpoint
