#pragma once

#include <span>
#include <string>
#include <vector>

#include "devices/vulkan/features.h"
#include "gpu/source.h"

namespace ingot::vulkan {

/// How a kernel gets its 64-bit parameters, which these give by position.
struct ParameterPlaces {
  ParameterPlaces(const Features& features, std::span<const gpu::Parameter> parameters);

  /// Recorded with the dispatch, as push constants. The address of the table follows them, if there is one.
  std::vector<std::size_t> pushed;
  /// Read from memory: those that may change with every call, and those that the push constants cannot hold.
  std::vector<std::size_t> tabled;
};

/// A kernel as GLSL, without the prelude.
std::string print_shader(const Features& features, const gpu::Code& code, const gpu::Needs& needs);

/// What must precede it.
std::string shader_prelude(const Features& features, const gpu::Needs& needs);

}  // namespace ingot::vulkan
