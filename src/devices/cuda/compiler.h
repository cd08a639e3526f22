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
  using NvrtcFinder = const Nvrtc& (*)(int architecture);
  /// Throws what `find_nvrtc` does, unless the cache folder was prepared for this architecture.
  explicit Compiler(const Target& target, NvrtcFinder find_nvrtc = Nvrtc::for_architecture);

  /// Of the NVRTC that compiles, or that compiled the prepared kernels.
  const std::string& version() const { return version_; }

  /// Stands for the architecture, NVRTC's version and the prelude.
  const std::string& fingerprint() const { return fingerprint_; }
  /// The binary that holds each kernel. They are compiled in parallel and in about this order; any that was
  /// not started by the deadline stays null.
  std::vector<std::shared_ptr<const Binary>> compile(std::span<const gpu::Source* const> kernels,
                                                     gpu::Deadline deadline = gpu::Deadline::max()) const;

 private:
  Digest key_of(Digest kernel) const;
  std::shared_ptr<const Binary> compile_batch(std::span<const gpu::Source* const> kernels) const;

  /// Null if there is none, for the reason in `why_no_nvrtc_`.
  const Nvrtc* nvrtc_ = nullptr;
  std::string why_no_nvrtc_;
  std::string version_;
  std::string architecture_;
  std::string prelude_;
  std::string fingerprint_;
};

}  // namespace ingot::cuda
