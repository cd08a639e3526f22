#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "codegen/context.h"
#include "codegen/source.h"
#include "core/backend.h"
#include "core/digest.h"

namespace ingot::codegen {

/// Statements with their sizes filled in.
struct Specialized {
  std::string text;
  /// The sizes that the text calls n0, n1, ...; the dialect passes them as arguments of type index_t.
  std::vector<int64_t> arguments;
};

/// Every size as a literal.
Specialized specialize(const Source& source);

/// Learns which sizes of a method's kernels change from one plan to the next, and makes those arguments.
/// Sizes that have never changed stay literals, which compile to faster code.
class Specializer : public CompileMemory {
 public:
  /// The method's own, made on first use. Null if the shapes do not vary.
  static Specializer* of(const CompileOptions& options);

  /// Notes the extents of a new plan. `specializer` is null where shapes do not vary.
  static Context context_for(Specializer* specializer, const schedule::Plan& plan,
                             const Capabilities& device);

  /// `site` tells apart kernels of one plan that may have the same text with other sizes.
  Specialized specialize(const Source& source, int site);

 private:
  struct Seen {
    std::vector<int64_t> numbers;
    std::vector<bool> has_changed;
  };
  std::map<std::pair<int, Digest>, Seen> seen_;
  /// By the number of kernels, since the smallest sizes can give a plan another form.
  std::map<std::size_t, std::vector<KernelHistory>> histories_;
  /// The sizes that every text of a site has had.
  std::map<int, std::set<int64_t>> constant_numbers_;
};

}  // namespace ingot::codegen
