#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <memory>
#include <string>
#include <string_view>

#include "core/fail.h"

namespace ingot::checkpoint {

static_assert(std::endian::native == std::endian::little);

/// Bytes and what keeps them alive.
struct Blob {
  std::string_view bytes;
  std::shared_ptr<const void> owner;
};

/// Reads little-endian fields in order, and never past the end.
class ByteCursor {
 public:
  /// `what` names the bytes in errors.
  ByteCursor(std::string_view bytes, const char* what) : rest_(bytes), what_(what) {}

  std::string_view rest() const { return rest_; }

  std::string_view take(std::uint64_t count) {
    if (count > rest_.size()) fail_truncated();
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  template <class T>
  T read() {
    T value;
    std::memcpy(&value, take(sizeof value).data(), sizeof value);
    return value;
  }

  /// Without its line break.
  std::string_view line() {
    const std::string_view text = take(rest_.find('\n'));
    take(1);
    return text;
  }

 private:
  [[noreturn]] void fail_truncated() const {
    fail("the file is truncated or damaged: {} ends early; download or copy it again", what_);
  }

  std::string_view rest_;
  const char* what_;
};

template <class T>
void append_field(std::string& bytes, T value) {
  bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
}

}  // namespace ingot::checkpoint
