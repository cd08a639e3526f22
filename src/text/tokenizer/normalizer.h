#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "text/json.h"

namespace ingot::text {

/// Brings a text into the form that the vocabulary was made from.
class Normalizer {
 public:
  using Step = std::function<std::string(std::string_view)>;

  explicit Normalizer(const Json& description);
  bool does_nothing() const { return steps_.empty(); }
  std::string apply(std::string_view text) const;

 private:
  std::vector<Step> steps_;
};

}  // namespace ingot::text
