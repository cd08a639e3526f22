#include "devices/cuda/kernel_library.h"

namespace ingot::cuda {

std::shared_ptr<ModuleTag> KernelLibrary::module_of(const Binary& binary) {
  std::shared_ptr<ModuleTag> module = by_binary_[binary.digest].lock();
  if (module != nullptr) return module;
  Module handle = nullptr;
  check(driver().load_module(&handle, binary.code.data()), "load compiled kernels");
  module.reset(handle, [context = context_](Module loaded) {
    const ContextScope scope(context);
    driver().unload_module(loaded);
  });
  by_binary_[binary.digest] = module;
  return module;
}

std::vector<LoadedKernel> KernelLibrary::load(std::span<const KernelText* const> kernels,
                                              Compiler::Deadline deadline) {
  std::vector<LoadedKernel> loaded(kernels.size());
  std::vector<const KernelText*> missing;
  std::unique_lock lock(mutex_);
  for (std::size_t i = 0; i < kernels.size(); ++i) {
    loaded[i].module = by_kernel_[kernels[i]->digest].lock();
    if (loaded[i].module == nullptr) missing.push_back(kernels[i]);
  }
  lock.unlock();
  const std::vector<std::shared_ptr<const Binary>> binaries = compiler_.compile(missing, deadline);
  lock.lock();

  auto binary = binaries.begin();
  for (std::size_t i = 0; i < kernels.size(); ++i) {
    LoadedKernel& kernel = loaded[i];
    if (kernel.module == nullptr) {
      const std::shared_ptr<const Binary>& own = *binary++;
      if (own == nullptr) continue;
      by_kernel_[kernels[i]->digest] = kernel.module = module_of(*own);
    }
    check(driver().get_function(&kernel.function, kernel.module.get(), kernels[i]->function_name().c_str()),
          "find a kernel");
    check(driver().set_function_attribute(kernel.function, FunctionAttribute::MaxDynamicSharedBytes,
                                          kernels[i]->shared_bytes),
          "give a kernel its shared memory");
  }
  return loaded;
}

}  // namespace ingot::cuda
