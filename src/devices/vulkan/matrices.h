#pragma once

#include <vector>

#include "codegen/variants.h"
#include "devices/vulkan/features.h"

// The float16 kernels that use cooperative matrices. A list is empty if nothing fits the device.
namespace ingot::vulkan {

std::vector<codegen::Variant> matrix_product_variants(const Features& features,
                                                      const codegen::Context& context,
                                                      const schedule::Kernel& kernel);
std::vector<codegen::Variant> tiled_attention_variants(const Features& features,
                                                       const codegen::Context& context,
                                                       const schedule::Kernel& kernel);

}  // namespace ingot::vulkan
