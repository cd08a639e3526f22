#pragma once

#include <cstdint>
#include <vector>

#include "devices/vulkan/features.h"

// What GLSL has no words for, added to a module that was compiled from it.
namespace ingot::vulkan {

/// Declares how floats behave.
void add_float_controls(std::vector<std::uint32_t>& module, const Features& features);

/// Replaces the stand-in types of glsl/matrices.glsl.
void declare_matrices(std::vector<std::uint32_t>& module, const gpu::MatrixUnits& units,
                      bool are_of_bfloat16);

}  // namespace ingot::vulkan
