#pragma once

#include <functional>
#include <string>
#include <vector>

#include "text/json.h"

namespace ingot::text {

/// Turns tokens back into the bytes that they stand for, one token at a time.
class Decoder {
 public:
  using Step = std::function<std::string(const std::string& token, bool is_first)>;

  explicit Decoder(const Json& description);
  std::string bytes_of(std::string token, bool is_first) const;
  /// Each word ends with a space, and that of the last word is no part of the text.
  bool ends_words_with_spaces() const { return ends_words_with_spaces_; }

 private:
  std::vector<Step> steps_;
  bool ends_words_with_spaces_ = false;
};

}  // namespace ingot::text
