#include <algorithm>

#include "core/types.h"
#include "formats/checkpoint/dtypes.h"
#include "formats/checkpoint/json.h"
#include "formats/checkpoint/readers.h"

namespace ingot::checkpoint {
namespace {

TensorType type_of_entry(const SafetensorsEntry& entry) {
  const std::optional<DType> dtype = dtype_of_safetensors_name(entry.dtype);
  if (!dtype) fail_unsupported("Ingot does not know the dtype {:.100}", entry.dtype);
  TensorType type = {*dtype, entry.shape};
  if (type.dtype == DType::Float4E2M1FNx2) {  // the file counts halves of bytes
    if (type.shape.empty() || type.shape.back() % 2 != 0) fail("rows of F4 must have an even length");
    type.shape.back() /= 2;
  }
  if (entry.end < entry.begin || entry.end - entry.begin != type.byte_count()) {
    fail("{} takes {} bytes, but the header gives it {}; the file is damaged", to_string(type),
         type.byte_count(), entry.end - entry.begin);
  }
  return type;
}

}  // namespace

Opened read_safetensors(const Blob& file, Contents& contents) {
  ByteCursor cursor(file.bytes, "its safetensors header");
  const auto header_size = cursor.read<std::uint64_t>();
  SafetensorsHeader header = parse_safetensors_header(cursor.take(header_size));
  std::stable_sort(header.entries.begin(), header.entries.end(), [](const auto& left, const auto& right) {
    return std::pair(left.begin, left.end) < std::pair(right.begin, right.end);
  });

  const std::string_view data = cursor.rest();
  Tree& tree = contents.tree;
  Dict tensors;
  std::size_t covered = 0;
  for (const SafetensorsEntry& entry : header.entries) {
    const TensorType type = in_context("tensor " + entry.name, [&] { return type_of_entry(entry); });
    if (entry.begin != covered) {
      fail("the file is damaged: tensor {} {}", entry.name,
           entry.begin < covered ? "overlaps another" : "follows a gap, or a name occurs twice");
    }
    if (entry.end > data.size()) {
      fail("the file is truncated: it is {} bytes shorter than its header says; download or copy it again",
           header.entries.back().end - data.size());
    }
    covered = entry.end;
    const auto storage =
        contents.add_record({.name = entry.name,
                             .stored = {data.substr(entry.begin, type.byte_count()), file.owner},
                             .size = type.byte_count(),
                             .element = type.dtype});
    const ValueId name = tree.add(entry.name);
    tensors.entries.emplace_back(
        name, tree.add(TensorValue{Tensor(storage, type.dtype, type.shape, row_major_strides(type.shape))}));
  }
  if (covered != data.size())
    fail("the file is damaged: its last {} bytes belong to no tensor", data.size() - covered);
  tree.metadata.merge(header.metadata);
  return {tree.add(std::move(tensors)), "safetensors"};
}

}  // namespace ingot::checkpoint
