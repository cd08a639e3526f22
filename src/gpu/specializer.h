#pragma once

#include <map>
#include <set>
#include <vector>

#include "core/backend.h"
#include "core/digest.h"
#include "gpu/code/code.h"
#include "gpu/writers/context.h"

namespace ingot::gpu {

/// Learns which sizes of a method's kernels change from one plan to the next, and makes those arguments.
/// Sizes that have never changed stay literals, which compile to faster code.
class Specializer : public PlanHistory {
 public:
  /// The method's own, made on first use. Null if the shapes do not vary.
  static Specializer* of(const CompileOptions& options);

  /// Notes the extents of a new plan.
  Context context_for(const schedule::Plan& plan, const Target& target);

  /// Sets Size::is_argument. `site` tells apart launches of one plan that may differ only in their sizes.
  void mark_arguments(Code& code, std::size_t site);

 private:
  /// By site and by all of the code but its sizes and buffers: the first sizes, and which have changed since.
  std::map<std::pair<std::size_t, Digest>, std::vector<Size>> seen_;
  /// By the number of kernels, since the smallest sizes can give a plan another form.
  std::map<std::size_t, std::vector<KernelHistory>> histories_;
  /// The values that every code of a site has had among its sizes.
  std::map<std::size_t, std::set<int64_t>> steady_values_;
};

}  // namespace ingot::gpu
