#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "text/json.h"

namespace ingot::text {

struct Stretch {
  std::size_t begin = 0;
  std::size_t end = 0;
};

/// A string or a regular expression to look for in UTF-8. Copies share it, and any thread may use one.
class Pattern {
 public:
  static Pattern literal(std::string text);
  /// In Oniguruma's syntax, which tokenizer.json uses.
  static Pattern regex(std::string_view expression);
  /// {"String": ..} or {"Regex": ..}.
  static Pattern read(const Json& description);

  /// From left to right, with no overlaps.
  std::vector<Stretch> find_all(std::string_view text) const;
  std::string replace_all(std::string_view text, std::string_view replacement) const;

 private:
  std::string literal_;
  std::shared_ptr<const void> code_;
};

}  // namespace ingot::text
