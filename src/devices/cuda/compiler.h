#pragma once

#include <chrono>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "devices/cuda/launches.h"
#include "devices/cuda/nvrtc.h"

namespace ingot::cuda {

/// Machine code that holds one or more kernels.
struct Binary {
  Digest digest;
  std::string code;
};

/// Turns kernel texts into machine code, through the disk cache. It needs no GPU.
class Compiler {
 public:
  using Deadline = std::chrono::steady_clock::time_point;

  explicit Compiler(const Target& target);

  /// Stands for `kernel` as this compiler would compile it.
  Digest key_of(Digest kernel) const;
  /// The binary that holds each kernel. They are compiled in parallel and in about this order; any that was
  /// not started by the deadline stays null.
  std::vector<std::shared_ptr<const Binary>> compile(std::span<const KernelText* const> kernels,
                                                     Deadline deadline = Deadline::max()) const;

 private:
  std::shared_ptr<const Binary> compile_batch(std::span<const KernelText* const> kernels) const;

  const Nvrtc& nvrtc_;
  std::string architecture_;
  std::string prelude_;
  std::string fingerprint_;
};

}  // namespace ingot::cuda
