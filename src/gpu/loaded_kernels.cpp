#include "gpu/loaded_kernels.h"

#include <atomic>
#include <utility>

#include "core/disk_cache.h"
#include "core/fail.h"
#include "core/in_parallel.h"
#include "core/progress.h"

namespace ingot::gpu {

std::shared_ptr<const LoadedKernel> LoadedKernels::find(Digest digest) {
  const std::scoped_lock lock(mutex_);
  // A kernel that is loaded already must still reach a new folder.
  if (const std::string folder = disk_cache::folder(); std::exchange(folder_, folder) != folder)
    alive_.clear();
  const auto found = alive_.find(digest);
  return found == alive_.end() ? nullptr : found->second.lock();
}

std::vector<Loading> LoadedKernels::load(std::span<const Source* const> sources, Deadline deadline,
                                         const Build& build) {
  std::vector<Loading> loadings(sources.size());
  std::map<Digest, std::size_t> first_with;
  std::vector<std::size_t> missing;
  for (std::size_t i = 0; i < sources.size(); ++i) {
    if (!first_with.emplace(sources[i]->digest, i).second) continue;
    loadings[i].kernel = find(sources[i]->digest);
    if (!loadings[i].kernel) missing.push_back(i);
  }

  // The pool deals its tasks out in any order, but the first sources must be the first to start.
  std::atomic<std::size_t> next = 0;
  Progress progress("compiling kernels", missing.size());
  in_parallel(ThreadPool::for_compiling(), missing.size(), [&](std::size_t /*task*/, int /*worker*/) {
    if (std::chrono::steady_clock::now() >= deadline) return;
    const std::size_t i = missing[next++];
    try {
      loadings[i].kernel = build(*sources[i]);
    } catch (const Error& error) {
      loadings[i].refusal = error.what();
    }
    progress.advance();
  });

  const std::scoped_lock lock(mutex_);
  for (const std::size_t i : missing) alive_[sources[i]->digest] = loadings[i].kernel;
  for (std::size_t i = 0; i < sources.size(); ++i) loadings[i] = loadings[first_with.at(sources[i]->digest)];
  return loadings;
}

}  // namespace ingot::gpu
