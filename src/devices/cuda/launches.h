#pragma once

#include <string>
#include <vector>

#include "codegen/likeness.h"
#include "codegen/specializer.h"
#include "codegen/variants.h"
#include "core/digest.h"
#include "devices/cuda/target.h"

namespace ingot::cuda {

/// Kernels of one stage that run as one CUDA kernel, each on its own range of blocks.
struct Launch {
  std::vector<const schedule::Kernel*> kernels;
  codegen::Likeness likeness;
  /// The position of the first launch that is alike, which may be this one. Its text serves for both.
  std::size_t model;
  std::vector<codegen::Variant> variants;
};

std::vector<Launch> group_launches(const codegen::Context& context, const Target& target, bool allow_tf32);

/// A CUDA kernel in source form. It takes a pointer to each of `buffers`, then one to an IndexError, then
/// `numbers`.
struct KernelText {
  /// Stands for the definition, and names the function.
  Digest digest;
  std::string definition;
  std::vector<schedule::BufferId> buffers;
  std::vector<int64_t> numbers;
  int64_t blocks;
  int threads;
  int shared_bytes;

  std::string function_name() const { return "ingot_" + digest.hex(); }
};

/// `specializer` may be null; `site` is the launch's position.
KernelText write_launch(const codegen::Context& context, const Launch& launch,
                        const codegen::Variant& variant, codegen::Specializer* specializer = nullptr,
                        int site = 0);

/// The buffers to pass to `text`, which was written for the launch's model.
std::vector<schedule::Buffer> buffers_for(const schedule::Plan& plan, std::span<const Launch> launches,
                                          std::size_t launch, const KernelText& text);

/// What must precede the definitions in a source file.
std::string kernel_prelude(const Target& target);

}  // namespace ingot::cuda
