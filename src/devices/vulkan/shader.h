#pragma once

#include <array>
#include <string>
#include <vector>

#include "codegen/specializer.h"
#include "codegen/variants.h"
#include "devices/vulkan/features.h"

namespace ingot::vulkan {

/// One 64-bit argument of a shader.
struct Argument {
  enum class Kind : std::uint8_t {
    Buffer,  // the address of buffer `value` of the plan
    Number,  // `value`
    Errors,  // the address of the IndexError
    Table,   // the address of the arguments that are not pushed
  };
  Kind kind;
  int64_t value = 0;
};

/// A kernel as GLSL, and how to dispatch it.
struct Shader {
  /// What follows the prelude.
  std::string text;
  /// Stands for the text and its prelude.
  Digest digest;
  std::array<uint32_t, 2> grid{1, 1};
  /// Recorded with the dispatch, as push constants.
  std::vector<Argument> pushed;
  /// Read from memory: those that may change with every call, and those that the push constants cannot hold.
  std::vector<Argument> tabled;

  bool uses_float64 = false;
  bool uses_matrices = false;
  /// It reads what it, or another thread of its workgroup, has written.
  bool rereads_memory = false;
};

/// `specializer` is null if all sizes are to be literals.
Shader write_shader(const Features& features, const codegen::Context& context, int kernel,
                    const codegen::Variant& variant, codegen::Specializer* specializer);

/// The whole source, with the prelude.
std::string glsl_of(const Features& features, const Shader& shader);

}  // namespace ingot::vulkan
