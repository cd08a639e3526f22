#pragma once

#include <vector>

#include "ir/interpreter.h"

namespace ingot::tools {

/// Watches the interpreter, and then follows NaNs and infinities back to where they began. It follows whole
/// tensors, not elements.
class NanTracer {
 public:
  explicit NanTracer(const ir::Graph& graph)
      : graph_(graph), has_nan_(graph.size()), has_infinity_(graph.size()) {}

  void observe(ir::NodeId id, const ir::Array& value);

  bool has_nan(ir::NodeId id) const { return has_nan_[id]; }
  /// The nodes from which an unbroken line of NaNs leads to one of `ends`, ascending.
  std::vector<ir::NodeId> nans_reaching(const std::vector<ir::NodeId>& ends) const {
    return reaching(has_nan_, ends);
  }
  std::vector<ir::NodeId> infinities_reaching(const std::vector<ir::NodeId>& ends) const {
    return reaching(has_infinity_, ends);
  }

 private:
  std::vector<ir::NodeId> reaching(const std::vector<bool>& marked,
                                   const std::vector<ir::NodeId>& ends) const;

  const ir::Graph& graph_;
  std::vector<bool> has_nan_;
  std::vector<bool> has_infinity_;
};

}  // namespace ingot::tools
