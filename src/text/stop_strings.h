#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace ingot::text {

/// Passes a text on as it comes, up to the first of some strings. What may be the start of one is held back.
class StopStrings {
 public:
  explicit StopStrings(std::vector<std::string> stops) : stops_(std::move(stops)) {}

  bool has_stopped() const { return has_stopped_; }
  std::string pass(std::string_view piece) {
    held_ += piece;
    std::size_t end = std::string::npos;
    for (const std::string& stop : stops_) end = std::min(end, held_.find(stop));
    has_stopped_ = end != std::string::npos;
    if (has_stopped_) return release().substr(0, end);
    for (end = 0; end < held_.size() && !starts_a_stop(std::string_view(held_).substr(end));) ++end;
    std::string clear = held_.substr(0, end);
    held_.erase(0, end);
    return clear;
  }
  /// What is held back, once the text has ended.
  std::string release() { return std::exchange(held_, {}); }

 private:
  bool starts_a_stop(std::string_view text) const {
    return std::ranges::any_of(stops_, [&](const std::string& stop) { return stop.starts_with(text); });
  }

  std::vector<std::string> stops_;
  std::string held_;
  bool has_stopped_ = false;
};

}  // namespace ingot::text
