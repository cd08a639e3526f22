#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "formats/common/bytes.h"

namespace ingot::formats {

/// Builds a flatbuffer from the leaves up, with fields named by slot as in FlatTable.
class FlatWriter {
 public:
  /// A string, vector or table that has been written.
  struct Object {
    std::uint32_t offset;
  };
  struct Field {
    Field(int slot, Object object) : slot(slot), bits(object.offset) {}
    /// Zero is left out, being every field's default.
    template <class T>
    Field(int slot, T number) : slot(slot), size(sizeof(T)) {
      std::memcpy(&bits, &number, sizeof(T));
    }

    int slot;
    std::size_t size = 0;  // 0 for an Object
    std::uint64_t bits = 0;
  };

  FlatWriter();
  FlatWriter(const FlatWriter&) = delete;
  FlatWriter& operator=(const FlatWriter&) = delete;
  ~FlatWriter();

  Object text(std::string_view text);
  Object vector(Bytes elements, std::size_t element_size, std::size_t alignment);
  template <class T>
  Object numbers(const std::vector<T>& values) {
    return vector(std::as_bytes(std::span(values)), sizeof(T), sizeof(T));
  }
  Object tables(const std::vector<Object>& tables);
  Object table(std::vector<Field> fields);
  /// `identifier` has four characters. `size_prefixed` puts the length of the rest first.
  std::vector<std::byte> finish(Object root, const char* identifier, bool size_prefixed = false);

 private:
  struct Builder;
  std::unique_ptr<Builder> builder_;
};

}  // namespace ingot::formats
