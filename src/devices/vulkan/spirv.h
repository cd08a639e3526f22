#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "devices/vulkan/features.h"
#include "gpu/code/needs.h"

// GLSL to SPIR-V. Safe to call from any thread.
namespace ingot::vulkan {

/// Throws a Device error if there is no compiler.
void require_shader_compiler();

/// From the disk cache if it is there. The module keeps infinities and NaN, and rounds float16 to nearest
/// even, as far as `features` can promise that.
std::vector<std::uint32_t> compile_glsl(const std::string& text, const Features& features,
                                        const gpu::Needs& needs);

}  // namespace ingot::vulkan
