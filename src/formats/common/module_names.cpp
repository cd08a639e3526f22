#include "formats/common/module_names.h"

#include "ops/calls.h"

namespace ingot::formats {
namespace {

class ModuleNamer {
 public:
  explicit ModuleNamer(const std::vector<ops::Variable>& variables)
      : modules_(variables.size()), is_weight_(variables.size()) {
    // Each call holds a copy, so a long name would multiply the memory that a file can claim.
    constexpr std::size_t kLongestName = 512;
    for (std::size_t i = 0; i < variables.size(); ++i) {
      const std::string_view name = variables[i].name;
      if (const std::size_t dot = name.rfind('.'); dot <= kLongestName) modules_[i] = name.substr(0, dot);
      is_weight_[i] = variables[i].weight != nullptr;
    }
  }

  void name(ops::Block& block) {
    for (ops::Call& call : block) {
      std::string_view module;
      bool reads_only_weights = true;
      ops::for_each_variable(call.arguments, [&](ops::VariableId id) {
        if (!is_declared(id)) return;
        if (module.empty()) module = modules_[id.index];
        reads_only_weights = reads_only_weights && is_weight_[id.index];
      });
      if (call.origin.empty()) call.origin = module;
      for (const ops::VariableId id : call.results) {
        if (!is_declared(id) || !reads_only_weights) continue;
        modules_[id.index] = module;
        is_weight_[id.index] = true;
      }
      for (ops::Block& inner : call.blocks) name(inner);
    }
  }

 private:
  /// Lowering reports one that is not.
  bool is_declared(ops::VariableId id) const { return id.index >= 0 && id.index < std::ssize(modules_); }

  std::vector<std::string_view> modules_;
  std::vector<bool> is_weight_;
};

}  // namespace

void name_calls_after_weights(ops::Function& function) {
  ModuleNamer(function.variables).name(function.body);
}

}  // namespace ingot::formats
