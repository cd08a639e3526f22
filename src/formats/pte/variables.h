#pragma once

#include <map>
#include <optional>
#include <vector>

#include "formats/common/routine.h"
#include "formats/pte/named_weights.h"

namespace ingot::formats::pte {

/// Gives a listing's values their variables. The file never says which tensors are state, and newer exporters
/// write no instruction for a view; both show only in where tensors are placed. So this follows, in the order
/// of execution, which tensor each place holds.
class Variables {
 public:
  Variables(const File& file, const NamedWeights& weights, const Listing& listing, ops::Function& function,
            Allowance& allowance);

  /// Makes a state of each buffer that the file's methods share, even if this one only writes it. Comes
  /// first.
  void declare_shared_states(ops::Block& block);
  /// May append calls to `block` that bring the variable up to date.
  ops::Argument read(int64_t index, ops::Block& block);
  /// The variable for a call to assign. Follow that call with `written`.
  ops::VariableId target(int64_t index);
  void written(int64_t index, ops::Block& block);

  /// Whether reading it gives a defined value, other than by making it a state that starts at zero.
  bool holds_value(int64_t index) const;
  /// Whether it is a literal that no instruction changes.
  bool is_literal(int64_t index) const { return !variables_[index] && listing_.tensor(index) == nullptr; }

 private:
  ops::Argument read_item(int64_t index, ops::Block& block);
  ops::VariableId read_tensor(int64_t index, const TensorValue& tensor, ops::Block& block);
  std::shared_ptr<const ir::Weight> weight_of(const TensorValue& tensor);
  void append_view(int64_t source, int64_t view, ops::Block& block);

  const File& file_;
  const NamedWeights& weights_;
  const Listing& listing_;
  ops::Function& function_;
  Allowance& allowance_;
  std::vector<std::optional<ops::VariableId>> variables_;
  std::vector<bool> assigned_;
  std::map<Place, int64_t> last_written_;
  std::map<Place, int64_t> states_;
  /// The first tensor of each name; later ones are views of it.
  std::map<std::string, const TensorValue*> named_;
};

}  // namespace ingot::formats::pte
