#pragma once

#include <functional>
#include <string>
#include <vector>

#include "text/json.h"

namespace ingot::text {

struct Word {
  std::string text;
  /// Nothing comes before it in the whole text.
  bool is_first = false;
};

/// Cuts a text into the words that no token reaches across.
class PreTokenizer {
 public:
  /// Appends the parts of a word.
  using Step = std::function<void(const Word&, std::vector<Word>&)>;

  explicit PreTokenizer(const Json& description);
  /// None of them is empty.
  std::vector<Word> apply(Word text) const;

 private:
  std::vector<Step> steps_;
};

/// "always", "first" or "never": which words a Metaspace step puts its mark before.
std::string prepend_scheme_of(const Json& metaspace);

}  // namespace ingot::text
