#pragma once

#include "core/fail.h"
#include "core/limits.h"

namespace ingot::formats {

/// Bounds the bytes that one reading of a file decodes. Without it a small file that names one large part
/// many times would unfold into gigabytes.
class Allowance {
 public:
  explicit Allowance(std::size_t file_size) : limit_(limits::decoded_bytes(file_size)) {}

  void spend(std::size_t bytes) {
    if (bytes > limit_ - spent_) {
      fail("it unfolds to more than the limit of {} bytes for its size: the file is damaged", limit_);
    }
    spent_ += bytes;
  }

 private:
  std::size_t limit_;
  std::size_t spent_ = 0;
};

}  // namespace ingot::formats
