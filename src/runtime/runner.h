#pragma once

#include <list>
#include <memory>
#include <span>
#include <vector>

#include "runtime/planner.h"
#include "runtime/staging.h"
#include "runtime/started_call.h"

namespace ingot::runtime {

/// What all graphs of one instance of a method work in.
struct Workspace {
  State state;
  std::shared_ptr<const Arena> arena;
};

/// Runs a graph that is bound to a call's tensors, on these states.
using Launcher =
    std::function<void(const SizedGraph&, const Bindings&, std::span<const std::shared_ptr<StateBuffer>>)>;
void launch_plainly(const SizedGraph& graph, const Bindings& bindings,
                    std::span<const std::shared_ptr<StateBuffer>> states);

/// Whether work on this stream goes into a graph.
bool is_capturing(Device device, void* stream);

/// Calls one function for one instance of a method. Either way of calling may throw ops::NeedsRegions before
/// it has changed anything.
class Runner {
 public:
  Runner(std::shared_ptr<Planner> planner, Workspace& workspace);

  void call(std::span<const Tensor> arguments, std::vector<Tensor>& results, void* stream,
            const Launcher& launch);
  /// For a queue.
  BoundCall bind(std::span<const Tensor> arguments, std::vector<Tensor>& results, void* stream);

  /// Null before the first call.
  const SizedGraph* last() const { return last_.get(); }
  std::size_t staging_bytes() const { return staging_.device_bytes(); }

 private:
  /// What to run next in a call with just these shapes and answers.
  struct Recent {
    std::vector<TensorType> inputs;
    std::vector<Answer> answers;
    std::optional<ops::Question> question;
    std::shared_ptr<const SizedGraph> graph;
  };

  std::shared_ptr<const SizedGraph> graph_for(std::span<const Tensor> arguments, void* stream);
  const Recent& next_step(std::span<const Tensor> arguments, void* stream);
  const Recent& remember(const std::vector<TensorType>& inputs, Planner::Match match);
  void run_probe(const Recent& probe, void* stream);
  Bindings bindings_for(const SizedGraph& graph, std::span<void* const> results, void* stream);
  std::vector<Tensor> inputs_in_place(std::span<const Tensor> arguments, void* stream) const;
  void require_outputs_in_place(std::span<const Tensor> results) const;

  std::shared_ptr<Planner> planner_;
  Device device_;
  Workspace& workspace_;
  Staging staging_;
  /// The most recently used first.
  std::list<Recent> recent_;
  std::shared_ptr<const SizedGraph> last_;
  std::vector<Answer> answers_;
  std::shared_ptr<const Storage> probe_result_;
};

}  // namespace ingot::runtime
