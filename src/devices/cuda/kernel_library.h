#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "devices/cuda/compiler.h"
#include "devices/cuda/driver.h"

namespace ingot::cuda {

/// A kernel on the device. Its module is unloaded when the last of its kernels is dropped.
struct Kernel final : gpu::LoadedKernel {
  Function function = nullptr;
  std::shared_ptr<ModuleTag> module;
  unsigned threads = 0;
  unsigned shared_bytes = 0;
};

/// The kernels that one device has loaded, shared by all programs on it.
class KernelLibrary {
 public:
  KernelLibrary(ContextHandle context, const Target& target) : context_(context), compiler_(target) {}

  const Compiler& compiler() const { return compiler_; }
  /// As GpuBackend::load.
  std::vector<gpu::Loading> load(std::span<const gpu::Source* const> sources, gpu::Deadline deadline);

 private:
  std::shared_ptr<ModuleTag> module_of(const Binary& binary);

  ContextHandle context_;
  Compiler compiler_;
  std::mutex mutex_;
  std::string folder_;
  std::map<Digest, std::weak_ptr<ModuleTag>> by_binary_;
  std::map<Digest, std::weak_ptr<ModuleTag>> by_kernel_;
};

}  // namespace ingot::cuda
