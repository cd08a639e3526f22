#pragma once

#include <vector>

#include "codegen/variants.h"
#include "devices/vulkan/features.h"

namespace ingot::vulkan {

/// The ways in which this device can run a kernel, the likeliest first.
std::vector<codegen::Variant> variants_of(const Features& features, const codegen::Context& context,
                                          const schedule::Kernel& kernel);

}  // namespace ingot::vulkan
