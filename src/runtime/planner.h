#pragma once

#include <list>
#include <memory>
#include <mutex>
#include <optional>

#include "formats/common/routine.h"
#include "ops/regions.h"
#include "runtime/compiled_graph.h"
#include "runtime/symbols.h"

namespace ingot::runtime {

/// A compiled graph, and the calls that it serves.
struct RangePlan {
  std::shared_ptr<const CompiledGraph> graph;
  std::vector<SymbolSource> sources;
  SizeDomain domain;
  /// Where the answers so far do not decide every shape, the graph is a probe that gives the next one.
  std::optional<ops::Question> question;

  /// The values of its symbols, if it serves this call.
  std::optional<std::vector<int64_t>> sizes_in(std::span<const TensorType> inputs,
                                               std::span<const Answer> answers) const;
};

/// The plans of a function, which all instances of a method share. Safe to use from any thread.
class Planner {
 public:
  /// With `may_cut`, planning throws ops::NeedsRegions if the function is better run as `regions`.
  Planner(formats::Routine routine, std::shared_ptr<ConstantCache> constants, Precision precision,
          bool may_cut = true, std::optional<passes::KeyLimit> key_limit = {});

  const formats::Routine& routine() const { return routine_; }
  const ConstantCache& constants() const { return *constants_; }
  Device device() const { return constants_->device(); }

  struct Match {
    std::shared_ptr<const RangePlan> plan;
    std::vector<int64_t> sizes;
  };
  /// The plan to run next in this call: the final one if there is one, else a probe.
  std::optional<Match> find(std::span<const TensorType> inputs, std::span<const Answer> answers);
  /// The same, by compiling. `run_probe` is to append its answer to `answers`.
  Match make(std::span<const TensorType> inputs, const std::vector<Answer>& answers,
             const std::function<void(Match probe)>& run_probe);

  /// Sets CompileOptions::prepares. Turning it on drops the plans so far, which were made without.
  void set_preparing(bool prepares);
  /// With those of its pieces.
  int plan_count();

  struct Regions {
    /// Without the functions of its pieces, which have gone to the planners.
    ops::Regions outline;
    std::vector<std::shared_ptr<Planner>> planners;
  };
  /// Made on first use.
  const Regions& regions();

 private:
  Match compile(const CallSymbols& symbols, ir::Graph graph, std::optional<ops::Question> question);

  formats::Routine routine_;
  std::shared_ptr<ConstantCache> constants_;
  Precision precision_;
  bool may_cut_;
  std::optional<passes::KeyLimit> key_limit_;
  /// Held while compiling, so that threads that want the same plan make it once. It guards the next two.
  std::mutex compiling_;
  bool prepares_ = false;
  std::unique_ptr<const Regions> regions_;
  std::mutex listing_;
  /// The most recently used first.
  std::list<std::shared_ptr<const RangePlan>> plans_;
};

}  // namespace ingot::runtime
