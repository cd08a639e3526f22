#include "formats/common/flat_writer.h"

#include <flatbuffers/flatbuffers.h>

#include <algorithm>

namespace ingot::formats {

struct FlatWriter::Builder : flatbuffers::FlatBufferBuilder {
  /// The library asserts on overflow, so stop short of it.
  void require_room(std::size_t size) const {
    constexpr std::size_t kMargin = 1 << 16;
    if (GetSize() + size + kMargin > FLATBUFFERS_MAX_BUFFER_SIZE) {
      fail_unsupported("a flatbuffer cannot hold more than 2 GB");
    }
  }
};

FlatWriter::FlatWriter() : builder_(std::make_unique<Builder>()) {}
FlatWriter::~FlatWriter() = default;

FlatWriter::Object FlatWriter::text(std::string_view text) {
  builder_->require_room(text.size());
  return {builder_->CreateSharedString(text.empty() ? "" : text.data(), text.size()).o};
}

FlatWriter::Object FlatWriter::vector(Bytes elements, std::size_t element_size, std::size_t alignment) {
  builder_->require_room(elements.size());
  const std::size_t count = elements.size() / element_size;
  builder_->ForceVectorAlignment(count, element_size, alignment);
  std::uint8_t* destination = nullptr;
  // Later releases of FlatBuffers take an alignment too, and deprecate the call without.
  const auto offset = [&](auto& builder) {
    if constexpr (requires {
                    builder.CreateUninitializedVector(count, element_size, element_size, &destination);
                  }) {
      return builder.CreateUninitializedVector(count, element_size, element_size, &destination);
    } else {
      return builder.CreateUninitializedVector(count, element_size, &destination);
    }
  }(*builder_);
  std::copy(elements.begin(), elements.end(), reinterpret_cast<std::byte*>(destination));
  return {offset};
}

FlatWriter::Object FlatWriter::tables(const std::vector<Object>& tables) {
  builder_->require_room(tables.size() * sizeof(Object));
  std::vector<flatbuffers::Offset<void>> offsets;
  offsets.reserve(tables.size());
  for (const Object table : tables) offsets.emplace_back(table.offset);
  return {builder_->CreateVector(offsets).o};
}

FlatWriter::Object FlatWriter::table(std::vector<Field> fields) {
  builder_->require_room(0);
  // The widest go first, which leaves no padding.
  std::stable_sort(fields.begin(), fields.end(),
                   [](const Field& a, const Field& b) { return a.size > b.size; });
  const auto start = builder_->StartTable();
  for (const Field& field : fields) {
    const auto at = flatbuffers::FieldIndexToOffset(field.slot);
    switch (field.size) {
      case 0: builder_->AddOffset(at, flatbuffers::Offset<void>(field.bits)); break;
      case 1: builder_->AddElement<std::uint8_t>(at, field.bits, 0); break;
      case 2: builder_->AddElement<std::uint16_t>(at, field.bits, 0); break;
      case 4: builder_->AddElement<std::uint32_t>(at, field.bits, 0); break;
      default: builder_->AddElement<std::uint64_t>(at, field.bits, 0); break;
    }
  }
  return {builder_->EndTable(start)};
}

std::vector<std::byte> FlatWriter::finish(Object root, const char* identifier, bool size_prefixed) {
  const flatbuffers::Offset<void> offset(root.offset);
  if (size_prefixed) {
    builder_->FinishSizePrefixed(offset, identifier);
  } else {
    builder_->Finish(offset, identifier);
  }
  const auto* start = reinterpret_cast<const std::byte*>(builder_->GetBufferPointer());
  return {start, start + builder_->GetSize()};
}

}  // namespace ingot::formats
