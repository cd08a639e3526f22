#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "devices/cuda/nvrtc.h"
#include "devices/cuda/target.h"
#include "gpu/gpu_backend.h"

namespace ingot::cuda {

/// Machine code that holds one or more kernels.
struct Binary {
  Digest digest;
  /// Empty if NVRTC refused.
  std::string code;
  std::string errors;
};

inline std::string function_name(const gpu::Source& source) { return "ingot_" + source.digest.hex(); }

/// Turns kernels into machine code, through the disk cache. It needs no GPU.
class Compiler {
 public:
  explicit Compiler(const Target& target);

  /// Stands for the architecture, NVRTC's version and the prelude.
  const std::string& fingerprint() const { return fingerprint_; }
  /// The binary that holds each kernel. They are compiled in parallel and in about this order; any that was
  /// not started by the deadline stays null.
  std::vector<std::shared_ptr<const Binary>> compile(std::span<const gpu::Source* const> kernels,
                                                     gpu::Deadline deadline = gpu::Deadline::max()) const;

 private:
  Digest key_of(Digest kernel) const;
  std::shared_ptr<const Binary> compile_batch(std::span<const gpu::Source* const> kernels) const;

  const Nvrtc& nvrtc_;
  std::string architecture_;
  std::string prelude_;
  std::string fingerprint_;
};

}  // namespace ingot::cuda
