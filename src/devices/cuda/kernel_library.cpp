#include "devices/cuda/kernel_library.h"

#include <utility>

#include "core/disk_cache.h"
#include "core/fail.h"

namespace ingot::cuda {
namespace {

void require_room_for_cluster(const Kernel& kernel, unsigned cluster) {
  const LaunchConfig config{{cluster, 1, 1}, {kernel.threads, 1, 1}, kernel.shared_bytes};
  int count = 0;
  check(driver().count_resident_clusters(&count, kernel.function, &config), "fit a cluster");
  if (count == 0) fail_device("the GPU has no room for a cluster of {} such workgroups", cluster);
}

std::shared_ptr<const Kernel> kernel_in(std::shared_ptr<ModuleTag> module, const gpu::Source& source) {
  auto kernel = std::make_shared<Kernel>();
  kernel->module = std::move(module);
  kernel->threads = source.geometry.threads;
  kernel->shared_bytes = static_cast<unsigned>(source.needs.shared_bytes);
  check(driver().get_function(&kernel->function, kernel->module.get(), function_name(source).c_str()),
        "find a kernel");
  check(driver().set_function_attribute(kernel->function, FunctionAttribute::MaxDynamicSharedBytes,
                                        static_cast<int>(kernel->shared_bytes)),
        "give a kernel its shared memory");
  if (source.prefers_shared_memory) {
    check(driver().set_function_attribute(kernel->function, FunctionAttribute::PreferredSharedPercent, 100),
          "set a kernel's share of shared memory");
  }
  if (source.geometry.cluster > 1) require_room_for_cluster(*kernel, source.geometry.cluster);
  return kernel;
}

}  // namespace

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

std::vector<gpu::Loading> KernelLibrary::load(std::span<const gpu::Source* const> sources,
                                              gpu::Deadline deadline) {
  const ContextScope scope(context_);
  std::vector<std::shared_ptr<ModuleTag>> modules;
  std::vector<const gpu::Source*> missing;
  std::unique_lock lock(mutex_);
  // A kernel that is loaded already must still reach a new folder.
  if (const std::string folder = disk_cache::folder(); std::exchange(folder_, folder) != folder)
    by_kernel_.clear();
  for (const gpu::Source* source : sources) {
    if (modules.emplace_back(by_kernel_[source->digest].lock()) == nullptr) missing.push_back(source);
  }
  lock.unlock();
  const std::vector<std::shared_ptr<const Binary>> binaries = compiler_.compile(missing, deadline);
  lock.lock();

  std::vector<gpu::Loading> loadings(sources.size());
  auto next_binary = binaries.begin();
  for (std::size_t i = 0; i < sources.size(); ++i) {
    try {
      if (modules[i] == nullptr) {
        const Binary* binary = next_binary++->get();
        if (binary == nullptr) continue;
        if (binary->code.empty()) fail_device("{}", binary->errors);
        by_kernel_[sources[i]->digest] = modules[i] = module_of(*binary);
      }
      loadings[i].kernel = kernel_in(modules[i], *sources[i]);
    } catch (const Error& error) {
      loadings[i].refusal = error.what();
    }
  }
  return loadings;
}

}  // namespace ingot::cuda
