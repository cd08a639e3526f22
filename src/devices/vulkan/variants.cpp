#include "devices/vulkan/variants.h"

#include "devices/vulkan/matrices.h"
#include "ir/traits.h"

namespace ingot::vulkan {

std::vector<codegen::Variant> variants_of(const Features& features, const codegen::Context& context,
                                          const schedule::Kernel& kernel) {
  using schedule::KernelKind;
  const auto takes_matrices = [&](KernelKind kind) {
    return features.has_matrices && kernel.kind == kind && kernel.body[kernel.left].dtype == DType::Float16;
  };
  std::vector<codegen::Variant> variants;
  if (takes_matrices(KernelKind::Contraction)) {
    variants = matrix_product_variants(features, context, kernel);
  } else if (takes_matrices(KernelKind::Attention) && kernel.extents[schedule::kRow] > ir::kMostUntiledRows) {
    variants = tiled_attention_variants(features, context, kernel);
  }
  return variants.empty() ? codegen::portable_variants(context, kernel) : variants;
}

}  // namespace ingot::vulkan
