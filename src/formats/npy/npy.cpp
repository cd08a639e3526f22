#include "formats/npy/npy.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "core/os.h"
#include "core/types.h"

namespace ingot::formats::npy {
namespace {

constexpr std::string_view kNpyMagic = "\x93NUMPY";

struct NumpyType {
  std::string_view code;
  DType dtype;
};

constexpr auto kNumpyTypes = std::to_array<NumpyType>({
    {"b1", DType::Bool},
    {"u1", DType::UInt8},
    {"u2", DType::UInt16},
    {"u4", DType::UInt32},
    {"u8", DType::UInt64},
    {"i1", DType::Int8},
    {"i2", DType::Int16},
    {"i4", DType::Int32},
    {"i8", DType::Int64},
    {"f2", DType::Float16},
    {"f4", DType::Float32},
    {"f8", DType::Float64},
    {"c8", DType::Complex64},
    {"c16", DType::Complex128},
});

std::string_view skip_any(std::string_view text, std::string_view characters) {
  return text.substr(std::min(text.find_first_not_of(characters), text.size()));
}

/// The header is a Python dict literal with three keys. Returns the text from this key's value on.
std::string_view value_of_key(std::string_view dict, std::string_view key) {
  const std::size_t at = dict.find(key);
  const std::size_t colon = at == std::string_view::npos ? at : dict.find(':', at);
  if (colon == std::string_view::npos) fail("the header has no '{}': the file is damaged", key);
  return skip_any(dict.substr(colon + 1), " \t\n");
}

std::string_view quoted_descr(std::string_view dict) {
  const std::string_view text = value_of_key(dict, "descr");
  const bool quoted = text.starts_with('\'') || text.starts_with('"');
  const std::size_t end = quoted ? text.find(text[0], 1) : std::string_view::npos;
  if (end == std::string_view::npos) fail("it holds records, not numbers; save one plain array");
  return text.substr(1, end - 1);
}

DType dtype_of_descr(std::string_view descr) {
  for (const NumpyType& type : kNumpyTypes) {
    if (type.code == skip_any(descr, "<>|=")) return type.dtype;
  }
  fail("its dtype '{}' is not one that tensors have; save an array of numbers", descr);
}

Shape shape_of_header(std::string_view dict) {
  std::string_view text = value_of_key(dict, "shape");
  if (!text.starts_with('(')) fail("the header's shape is not a tuple: the file is damaged");
  Shape shape;
  // Python 2 wrote an L after each number.
  for (text = skip_any(text.substr(1), " "); !text.starts_with(')'); text = skip_any(text, "L, ")) {
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), shape.emplace_back());
    if (error != std::errc{}) fail("the header's shape is not a tuple of integers: the file is damaged");
    text.remove_prefix(end - text.data());
  }
  return shape;
}

void swap_byte_order(const Tensor& tensor) {
  const bool is_complex = tensor.dtype() == DType::Complex64 || tensor.dtype() == DType::Complex128;
  const std::size_t width = size_of(tensor.dtype()) / (is_complex ? 2 : 1);
  auto* bytes = static_cast<std::byte*>(tensor.data());
  for (std::size_t at = 0; at < tensor.byte_count(); at += width)
    std::reverse(bytes + at, bytes + at + width);
}

Tensor from_column_major(const Tensor& stored) {
  Shape strides = row_major_strides({stored.shape().rbegin(), stored.shape().rend()});
  std::reverse(strides.begin(), strides.end());
  return Tensor(stored.storage(), stored.dtype(), stored.shape(), strides).to(Device::cpu());
}

}  // namespace

Tensor parse(Bytes file) {
  if (file.empty()) fail("the file is empty");
  if (has_magic(file, 0, "PK")) fail("this is a zip archive (.npz or .pt); save each array with numpy.save");
  if (!has_magic(file, 0, kNpyMagic)) fail("this is not a NumPy .npy file; write it with numpy.save");
  const int version = number_at<std::uint8_t>(file, 6);
  if (version < 1 || version > 3) fail_unsupported("it is .npy version {}, and Ingot reads 1 to 3", version);
  const std::size_t start = version == 1 ? 10 : 12;
  const std::size_t length =
      version == 1 ? number_at<std::uint16_t>(file, 8) : number_at<std::uint32_t>(file, 8);
  const std::string_view dict = as_text(part_of(file, start, length, "the header"));

  const std::string_view descr = quoted_descr(dict);
  TensorType type{.dtype = dtype_of_descr(descr)};
  type.shape = shape_of_header(dict);
  const Bytes data = part_of(file, start + length, type.byte_count(), "the array");
  Tensor tensor = Tensor::empty(type.dtype, type.shape);
  std::copy(data.begin(), data.end(), static_cast<std::byte*>(tensor.data()));
  if (descr.starts_with('>')) swap_byte_order(tensor);
  return value_of_key(dict, "fortran_order").starts_with("True") ? from_column_major(tensor) : tensor;
}

Tensor load(const std::string& path) {
  const auto file = os::MappedFile::open(path);
  return in_context(path, [&] { return parse(file->bytes()); });
}

std::string header(DType dtype, const Shape& shape) {
  const auto* type = std::find_if(kNumpyTypes.begin(), kNumpyTypes.end(),
                                  [&](const NumpyType& known) { return known.dtype == dtype; });
  if (type == kNumpyTypes.end()) fail_unsupported("NumPy has no dtype for {}", name_of(dtype));
  std::string extents;
  for (const int64_t extent : shape) extents += fmt::format("{}, ", extent);
  std::string dict = fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}), }}",
                                 size_of(dtype) == 1 ? '|' : '<', type->code, extents);
  constexpr int64_t kPrefixSize = 10;
  dict.resize(round_up(kPrefixSize + std::ssize(dict) + 1, 64) - kPrefixSize, ' ');
  dict.back() = '\n';
  const std::string version_and_length{1, 0, static_cast<char>(dict.size()),
                                       static_cast<char>(dict.size() >> 8)};
  return std::string(kNpyMagic) + version_and_length + dict;
}

}  // namespace ingot::formats::npy
