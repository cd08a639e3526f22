#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "text/json.h"

// What keeps a tokenizer's time and memory in proportion to its file and its text.
namespace ingot::text {

inline constexpr std::size_t kMostTokenBytes = 4096;
inline constexpr std::size_t kMostSteps = 64;
inline constexpr std::size_t kMostGrowth = 64;

inline const std::string& checked_token(const std::string& token) {
  if (token.size() > kMostTokenBytes)
    fail("it has a token of {} bytes; the limit is {}", token.size(), kMostTokenBytes);
  return token;
}
inline const std::string& checked_token(const Json& token) { return checked_token(string_of(token)); }

inline void check_growth(std::size_t bytes, std::size_t original_bytes) {
  if (bytes > kMostGrowth * original_bytes + 2 * kMostTokenBytes)
    fail("the tokenizer makes the text more than {} times as long", kMostGrowth);
}

/// The steps of a normalizer, a pre-tokenizer or the like, with each "Sequence" spread out from its `list`.
inline std::vector<const Json*> steps_of(const Json& description, const char* list) {
  std::vector<const Json*> steps;
  std::vector<const Json*> pending{&description};
  while (!pending.empty()) {
    const Json& step = *pending.back();
    pending.pop_back();
    if (step.is_null()) continue;
    if (step.at("type") != "Sequence") {
      steps.push_back(&step);
    } else {
      const Json::array_t& items = items_of(step.at(list));
      for (auto item = items.rbegin(); item != items.rend(); ++item) pending.push_back(&*item);
    }
    if (steps.size() > kMostSteps) fail("it has more than {} steps", kMostSteps);
  }
  return steps;
}

}  // namespace ingot::text
