#pragma once

#include <string>

#include "gpu/code/needs.h"

namespace ingot::gpu {

/// Prints what the C-like dialects have in common, mostly as calls of the functions in prelude.h.in. A
/// dialect adds the function around the statements, and the operations that only some devices have.
class Printer {
 public:
  explicit Printer(const Code& code) : code_(code) {}
  virtual ~Printer() = default;

 protected:
  /// An expression, or a statement without its semicolon.
  virtual std::string text_of(const Node& node) const;
  /// What precedes a loop.
  virtual std::string_view hint(Unrolling unrolling) const = 0;

  /// They use `thread_id`, `subgroup_id`, `workgroup_id`, the parameters and the shared arrays by name.
  std::string statements() const;
  std::string operand(const Node& node, int position) const {
    return text_of(code_[node.operands[position]]);
  }
  /// Likewise, in parentheses unless it is one term.
  std::string term(const Node& node, int position) const;
  std::string call(std::string_view function, const Node& node) const;
  std::string_view type_name(Type type) const;
  std::string variable_name(std::size_t slot) const;
  static std::string parameter_name(const Parameter& parameter);
  std::string_view parameter_type(const Parameter& parameter) const;

  const Code& code_;

 private:
  std::string literal(Type type, int64_t bits) const;
  std::string infix(std::string_view symbol, const Node& node) const;
  std::string declaration(const Node& node) const;
  const Node& without_idle_conversions(NodeId id) const;
};

/// The functions that printed statements call, less those that the dialect defines before them.
std::string_view common_prelude();
/// For a dialect whose own mathematical functions will not do: the first, and then the second, define them
/// for float.
std::string_view float32_prelude();
std::string_view math_prelude();

}  // namespace ingot::gpu
