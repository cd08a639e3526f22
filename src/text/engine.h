#pragma once

#include <memory>
#include <string>
#include <vector>

#include "text/model_facts.h"

namespace ingot::text {

/// What all texts of one model have in common. So that a step's time follows the text and not the capacity of
/// the cache, the model has plans for several reaches: the most positions that their attention looks at.
class Engine {
 public:
  /// `source` starts its error messages.
  Engine(std::string source, Program loaded, const Method& forward);

  /// One for each reach. They share one new state.
  std::vector<Method> instances() const;
  /// The shortest that serves a text of this many tokens.
  std::size_t reach_for(std::int64_t length) const;
  /// Returns the number of plans.
  int prepare() const;

  const Program program;
  const ModelFacts facts;
  const Samplers samplers;

 private:
  std::string source_;
  std::vector<std::int64_t> reaches_;
  std::vector<std::shared_ptr<runtime::Planner>> planners_;
};

}  // namespace ingot::text
