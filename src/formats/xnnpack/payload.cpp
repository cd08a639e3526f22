#include "formats/xnnpack/payload.h"

#include <array>

#include "formats/common/routine.h"

namespace ingot::formats::xnnpack {
namespace {

// clang-format off
namespace graph_slot { enum : std::uint8_t { Nodes = 1, Values, InlineData = 6, Data = 8 }; }
namespace value_slot { enum : std::uint8_t { Kind, Content }; }
namespace quantized_slot { enum : std::uint8_t { Tensor, Kind, Parameters }; }
namespace tensor_slot { enum : std::uint8_t { DType, Shape = 2, Data, Position, Flags, Id, QuantizedAs }; }
namespace data_slot { enum : std::uint8_t { Offset, Size, Key }; }
// clang-format on

constexpr std::uint8_t kPlainValue = 1;
constexpr std::uint8_t kQuantizedValue = 2;
constexpr std::uint32_t kInputFlag = 1;
constexpr std::uint32_t kOutputFlag = 2;

struct ElementFormat {
  int code;
  DType dtype;
  Encoding encoding;
  bool is_int4 = false;
};

ElementFormat element_format(int code) {
  using enum DType;
  using enum Encoding;
  constexpr auto kFormats = std::to_array<ElementFormat>({{1, Float32, Plain},
                                                          {2, Float16, Plain},
                                                          {3, Int8, PerTensor},
                                                          {4, UInt8, PerTensor},
                                                          {5, Int32, PerTensor},
                                                          {6, Int8, PerChannel},
                                                          {7, Int32, PerChannel},
                                                          {8, Int8, PerChannel, true},
                                                          {9, Int8, Dynamic},
                                                          {10, Int8, PerGroup, true},
                                                          {12, Int32, Plain},
                                                          {14, BFloat16, Plain}});
  for (const ElementFormat& format : kFormats) {
    if (format.code == code) return format;
  }
  fail_unsupported("a value has XNNPACK datatype {}, which Ingot does not know", code);
}

/// What a quantised value says of itself, which must suit its datatype.
Encoding stated_encoding(const FlatTable& quantized) {
  using enum Encoding;
  constexpr std::array kKinds{Plain, PerChannel, PerTensor, Dynamic, PerGroup};
  return checked_at(kKinds, quantized.get<std::uint8_t>(quantized_slot::Kind), "kind of quantisation");
}

std::pair<int64_t, Declaration> decode_value(const FlatTable& entry) {
  const auto kind = entry.get<std::uint8_t>(value_slot::Kind);
  if (kind != kPlainValue && kind != kQuantizedValue)
    fail("a value is of kind {}: the file is damaged", kind);
  const FlatTable content = entry.table(value_slot::Content);
  const FlatTable quantized = kind == kQuantizedValue ? content : FlatTable();
  const FlatTable tensor = kind == kQuantizedValue ? content.table(quantized_slot::Tensor) : content;
  const int64_t id = tensor.get<std::uint32_t>(tensor_slot::Id);
  const auto flags = tensor.get<std::uint32_t>(tensor_slot::Flags);
  if (flags > kOutputFlag)
    fail_unsupported("value {} has the flags {:#x}, which Ingot does not know", id, flags);
  if (tensor.get<std::int16_t>(tensor_slot::QuantizedAs) != 0) {
    fail_unsupported("value {} is quantised in a way that ExecuTorch has given up; export the model again",
                     id);
  }
  const ElementFormat format = element_format(tensor.get<std::int16_t>(tensor_slot::DType));
  if (format.encoding != stated_encoding(quantized))
    fail("the quantisation of value {} does not suit its datatype: the file is damaged", id);

  Declaration value{
      .type = checked_type(static_cast<int>(format.dtype), tensor.numbers<std::uint32_t>(tensor_slot::Shape)),
      .is_int4 = format.is_int4,
      .encoding = format.encoding,
      .quantization = quantized.table(quantized_slot::Parameters),
      .data = tensor.get<std::uint32_t>(tensor_slot::Data)};
  if (flags != 0)
    (flags == kInputFlag ? value.input : value.output) = tensor.get<std::uint32_t>(tensor_slot::Position);
  return {id, std::move(value)};
}

}  // namespace

Payload::Payload(const SharedBytes& blob) : owner_(blob.owner) {
  Bytes flatbuffer = blob.bytes;
  if (has_magic(blob.bytes, 4, "XH00")) {
    const auto offset_at = [&](int position) { return number_at<std::uint32_t>(blob.bytes, position); };
    flatbuffer = part_of(blob.bytes, offset_at(10), offset_at(14), "the graph");
    data_section_ =
        part_of(blob.bytes, offset_at(18), number_at<std::uint64_t>(blob.bytes, 22), "the data section");
  }
  if (!has_magic(flatbuffer, 4, "XN00") && !has_magic(flatbuffer, 4, "XN01"))
    fail("this is not an XNNPACK graph of version 0 or 1: the file is damaged, or newer than this Ingot");
  root_ = FlatTable::root(flatbuffer).metered();
  data_entries_ = root_.tables(data_section_ ? graph_slot::Data : graph_slot::InlineData);
  for (const FlatTable& entry : root_.tables(graph_slot::Values)) {
    root_.spend(sizeof(Declaration));
    declarations_.insert(decode_value(entry));
  }
}

std::vector<FlatTable> Payload::nodes() const { return root_.tables(graph_slot::Nodes); }

const Declaration& Payload::declared(int64_t id) const {
  const auto found = declarations_.find(id);
  if (found == declarations_.end()) fail("there is no value {}: the file is damaged", id);
  return found->second;
}

StoredData Payload::data(std::uint32_t index) const {
  const FlatTable& entry = checked_at(data_entries_, index, "constant");
  if (!data_section_) return {.bytes = entry.vector(0), .size = entry.vector(0).size()};
  const auto size = entry.get<std::uint64_t>(data_slot::Size);
  const std::string_view key = entry.text(data_slot::Key);
  if (!key.empty()) return {.key = std::string(key), .size = size};
  return {.bytes = part_of(*data_section_, entry.get<std::uint64_t>(data_slot::Offset), size, "a constant"),
          .size = size};
}

}  // namespace ingot::formats::xnnpack
