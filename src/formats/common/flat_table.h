#pragma once

#include <string_view>
#include <type_traits>
#include <vector>

#include "formats/common/bytes.h"

namespace ingot::formats {

/// A FlatBuffers table whose fields are named by slot. Every access is verified, so it reads untrusted bytes,
/// and one reader serves schemas that changed without a mark. Absent fields read as zero or empty.
class FlatTable {
 public:
  /// A table with no fields.
  FlatTable() = default;
  /// `buffer` may go on past the flatbuffer's end.
  static FlatTable root(Bytes buffer);

  bool has(int slot) const { return field_position(slot) != 0; }
  /// One more than the last slot that is stored.
  int slot_count() const;

  template <class T>
  T get(int slot) const {
    if constexpr (std::is_same_v<T, bool>) {
      return get<std::uint8_t>(slot) != 0;
    } else {
      const Bytes field = scalar(slot, sizeof(T));
      return field.empty() ? T{} : number_at<T>(field, 0);
    }
  }
  /// A vector of `Stored`, widened to `T`.
  template <class Stored, class T = std::int64_t>
  std::vector<T> numbers(int slot) const {
    const Bytes stored = vector(slot, sizeof(Stored));
    std::vector<T> result(stored.size() / sizeof(Stored));
    for (std::size_t i = 0; i < result.size(); ++i) result[i] = number_at<Stored>(stored, i * sizeof(Stored));
    return result;
  }
  std::string_view text(int slot) const { return as_text(vector(slot, 1)); }
  FlatTable table(int slot) const;
  std::vector<FlatTable> tables(int slot) const;

  Bytes scalar(int slot, std::size_t size) const;
  Bytes vector(int slot, std::size_t element_size = 1) const;

 private:
  FlatTable(Bytes buffer, std::size_t position);
  std::size_t field_position(int slot) const;
  std::size_t follow(std::size_t position) const;

  Bytes buffer_;
  std::size_t position_ = 0;
};

}  // namespace ingot::formats
