#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <vector>

#include "ingot/language_model.h"
#include "runtime/planner.h"

namespace ingot::text {

/// The options that choose a token, with none left open.
struct Sampling {
  double repetition_penalty = 1;
  double temperature = 0;
  std::int64_t top_k = 0;
  double top_p = 1;
  double min_p = 0;
  std::uint64_t seed = 0;

  /// These, with what `options` gives in their place. Throws on a value that is out of range.
  Sampling overridden(const GenerateOptions& options) const;
  /// As ingot::sample_token takes them.
  std::array<float, 5> settings() const;
};

/// The few programs that choose a token on the device. The settings are inputs, so new ones compile nothing.
class Samplers {
 public:
  static constexpr int kCount = 7;

  Samplers(Device device, TensorType logits);
  /// The quickest that can do this.
  static int index_for(const Sampling& sampling);
  /// Takes and gives what ingot::sample_token does.
  Method instance(int index) const;
  /// Returns the number of plans.
  int prepare() const;

 private:
  std::vector<std::shared_ptr<runtime::Planner>> planners_;
};

}  // namespace ingot::text
