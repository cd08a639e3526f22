#pragma once

#include <list>
#include <memory>
#include <span>
#include <vector>

#include "core/scalar.h"
#include "runtime/compiled_graph.h"

namespace ingot::runtime {

/// A method's compiled graphs, by input types and by the values probed so far. Where those do not yet decide
/// every shape, the entry is a probe: a graph that gives the next value to look up.
class PlanCache {
 public:
  struct Entry {
    std::vector<TensorType> inputs;
    std::vector<Scalar> probed;
    bool is_probe = false;
    CompiledGraph graph;
  };

  /// Null if there is none. Allocates nothing.
  std::shared_ptr<const Entry> find(std::span<const Tensor> inputs, std::span<const Scalar> probed);
  /// Drops the entry that was used longest ago, once there are many.
  std::shared_ptr<const Entry> add(Entry entry);

  static constexpr std::size_t kCapacity = 64;

 private:
  /// The most recently used first.
  std::list<std::shared_ptr<const Entry>> entries_;
};

inline bool has_type(const Tensor& tensor, const TensorType& type) {
  return tensor.defined() && tensor.dtype() == type.dtype && tensor.shape() == type.shape;
}

}  // namespace ingot::runtime
