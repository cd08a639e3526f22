#include "devices/vulkan/variants.h"

namespace ingot::vulkan {

std::vector<codegen::Variant> variants_of(const Features& /*features*/, const codegen::Context& context,
                                          const schedule::Kernel& kernel) {
  return codegen::portable_variants(context, kernel);
}

}  // namespace ingot::vulkan
