#pragma once

#include <string_view>
#include <type_traits>
#include <vector>

#include "formats/common/allowance.h"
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

  /// This table with an Allowance, unless it has one, which all that is decoded from it or from the tables
  /// below it then draws on. It serves one reading, on one thread.
  FlatTable metered() const;
  /// Accounts for bytes that the caller copies.
  void spend(std::size_t bytes) const;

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
    spend(stored.size() / sizeof(Stored) * sizeof(T));
    std::vector<T> result(stored.size() / sizeof(Stored));
    for (std::size_t i = 0; i < result.size(); ++i) result[i] = number_at<Stored>(stored, i * sizeof(Stored));
    return result;
  }
  std::string_view text(int slot) const;
  FlatTable table(int slot) const;
  std::vector<FlatTable> tables(int slot) const;

  Bytes scalar(int slot, std::size_t size) const;
  Bytes vector(int slot, std::size_t element_size = 1) const;

 private:
  /// The table that the offset at `position` points to.
  FlatTable child(std::size_t position) const;
  std::size_t field_position(int slot) const;
  std::size_t follow(std::size_t position) const;

  Bytes buffer_;
  std::size_t position_ = 0;
  std::shared_ptr<Allowance> allowance_;
};

}  // namespace ingot::formats
