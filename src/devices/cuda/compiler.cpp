#include "devices/cuda/compiler.h"

#include <algorithm>
#include <atomic>
#include <future>
#include <map>

#include "core/disk_cache.h"
#include "core/fail.h"
#include "core/os.h"
#include "core/progress.h"
#include "core/switches.h"
#include "devices/cuda/printer.h"

namespace ingot::cuda {
namespace {

// A kernel's entry names the binary that it was compiled into, together with others.
constexpr std::string_view kKernelShelf = "cuda-kernels";
constexpr std::string_view kBinaryShelf = "cuda-binaries";

/// Starting NVRTC costs as much as a small kernel, so kernels go in batches, but not so large that cores
/// idle.
constexpr int64_t kLargestBatch = 6;
/// About two seconds of compiling. A batch that has begun runs past any deadline.
constexpr std::size_t kMostBytesInBatch = 64 << 10;

using Sources = std::span<const gpu::Source* const>;

std::vector<Sources> batches_of(Sources kernels, int64_t cores) {
  const std::size_t most = std::clamp<int64_t>(std::ssize(kernels) / (2 * cores), 1, kLargestBatch);
  std::vector<Sources> batches;
  std::size_t bytes = 0;
  for (const gpu::Source* const& kernel : kernels) {
    bytes += kernel->text.size();
    if (!batches.empty() && batches.back().size() < most && bytes <= kMostBytesInBatch) {
      batches.back() = {batches.back().data(), batches.back().size() + 1};
    } else {
      batches.emplace_back(&kernel, 1);
      bytes = kernel->text.size();
    }
  }
  return batches;
}

}  // namespace

Compiler::Compiler(const Target& target, NvrtcFinder find_nvrtc)
    : architecture_(target.name()), prelude_(kernel_prelude(target)) {
  constexpr std::string_view kVersionShelf = "cuda-compilers";
  const Digest key = Digest::of(architecture_ + prelude_);
  const std::optional<std::string> prepared = disk_cache::find(kVersionShelf, key);
  try {
    nvrtc_ = &find_nvrtc(target.architecture);
    version_ = nvrtc_->version();
  } catch (const Error& error) {
    if (!prepared) throw;
    why_no_nvrtc_ = error.what();
    version_ = *prepared;
  }
  disk_cache::keep_for_preparing(kVersionShelf, key, version_);
  fingerprint_ = Digest::of(architecture_ + version_ + prelude_).hex();
}

Digest Compiler::key_of(Digest kernel) const { return Digest::of(fingerprint_ + kernel.hex()); }

std::shared_ptr<const Binary> Compiler::compile_batch(std::span<const gpu::Source* const> kernels) const {
  std::string source = prelude_;
  for (const gpu::Source* kernel : kernels) {
    source += fmt::format("\n// {}\n#define KERNEL {}\n{}#undef KERNEL\n", kernel->title,
                          function_name(*kernel), kernel->text);
  }
  if (is_dumping()) dump("kernels.cu", source);
  const std::string name = key_of(Digest::of(source)).hex();
  auto binary = std::make_shared<Binary>(Binary{Digest::of(name)});
  try {
    binary->code = nvrtc_->compile(source, architecture_);
  } catch (const Error& error) {
    binary->errors = error.what();
    return binary;
  }
  disk_cache::put(kBinaryShelf, binary->digest, binary->code);
  for (const gpu::Source* kernel : kernels) disk_cache::put(kKernelShelf, key_of(kernel->digest), name);
  return binary;
}

std::vector<std::shared_ptr<const Binary>> Compiler::compile(std::span<const gpu::Source* const> kernels,
                                                             gpu::Deadline deadline) const {
  std::map<Digest, std::shared_ptr<const Binary>> by_kernel;
  std::map<std::string, std::shared_ptr<const Binary>> by_name;
  std::vector<const gpu::Source*> missing;
  for (const gpu::Source* kernel : kernels) {
    const auto [entry, is_new] = by_kernel.try_emplace(kernel->digest);
    if (!is_new) continue;
    if (const std::optional<std::string> name = disk_cache::find(kKernelShelf, key_of(kernel->digest))) {
      std::shared_ptr<const Binary>& binary = by_name[*name];
      std::optional<std::string> code =
          binary ? std::nullopt : disk_cache::find(kBinaryShelf, Digest::of(*name));
      if (code) binary = std::make_shared<const Binary>(Binary{Digest::of(*name), std::move(*code)});
      entry->second = binary;
    }
    if (entry->second == nullptr) missing.push_back(kernel);
  }

  if (nvrtc_ == nullptr && !missing.empty()) {
    if (deadline == gpu::Deadline::max())
      fail_device("{} lacks the kernel '{}', and {}", disk_cache::folder(), missing.front()->title,
                  why_no_nvrtc_);
    missing.clear();
  }

  const auto count = static_cast<int64_t>(missing.size());
  const int64_t cores = os::core_count();
  const std::vector<Sources> batches = batches_of(missing, cores);
  std::atomic<std::size_t> next = 0;
  Progress progress("compiling kernels", count);
  const auto work = [&] {
    for (std::size_t i = 0; (i = next++) < batches.size() && std::chrono::steady_clock::now() < deadline;) {
      const Sources batch = batches[i];
      const std::shared_ptr<const Binary> binary = compile_batch(batch);
      // One kernel that does not compile must not take the others of its batch with it.
      const bool is_shared = !binary->code.empty() || batch.size() == 1;
      for (const gpu::Source* kernel : batch)
        by_kernel.at(kernel->digest) = is_shared ? binary : compile_batch({&kernel, 1});
      progress.advance(batch.size());
    }
  };
  std::vector<std::future<void>> workers(std::min(cores, count));
  for (std::future<void>& worker : workers)
    worker = std::async(count > 1 ? std::launch::async : std::launch::deferred, work);
  for (std::future<void>& worker : workers) worker.get();

  std::vector<std::shared_ptr<const Binary>> binaries;
  binaries.reserve(kernels.size());
  for (const gpu::Source* kernel : kernels) binaries.push_back(by_kernel.at(kernel->digest));
  return binaries;
}

}  // namespace ingot::cuda
