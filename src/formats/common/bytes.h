#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <span>
#include <string_view>

#include "core/fail.h"

namespace ingot::formats {

static_assert(std::endian::native == std::endian::little, "program files are read in place");

using Bytes = std::span<const std::byte>;

/// Bytes, and what keeps them valid.
struct SharedBytes {
  Bytes bytes;
  std::shared_ptr<const void> owner;
};

/// `what` names the part in the error, if it reaches past the end.
inline Bytes part_of(Bytes bytes, std::uint64_t offset, std::uint64_t size, std::string_view what) {
  if (offset > bytes.size() || size > bytes.size() - offset) {
    fail("{} takes {} bytes at offset {}, but only {} are there: the file is truncated or damaged", what,
         size, offset, bytes.size());
  }
  return bytes.subspan(offset, size);
}

template <class T>
T number_at(Bytes bytes, std::uint64_t offset) {
  T value;
  std::memcpy(&value, part_of(bytes, offset, sizeof(T), "a header field").data(), sizeof(T));
  return value;
}

inline std::string_view as_text(Bytes bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

inline bool has_magic(Bytes bytes, std::size_t offset, std::string_view magic) {
  return bytes.size() >= offset && as_text(bytes.subspan(offset)).starts_with(magic);
}

/// `items[index]`, for an index that came from a file.
template <class Items, class Index>
auto& checked_at(Items& items, Index index, std::string_view what) {
  if (static_cast<std::uint64_t>(index) >= items.size()) {
    fail("there is no {} {} (there are {}): the file is damaged", what, index, items.size());
  }
  return items[index];
}

}  // namespace ingot::formats
