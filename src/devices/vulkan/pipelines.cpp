#include "devices/vulkan/pipelines.h"

#include <atomic>
#include <exception>

#include "core/disk_cache.h"
#include "core/progress.h"
#include "core/thread_pool.h"
#include "devices/vulkan/spirv.h"

namespace ingot::vulkan {
namespace {

constexpr std::string_view kCompiling = "compiling a shader";

/// The driver's own form of one pipeline, kept on disk. With a cache for each, processes never have to merge
/// their work.
class SavedPipeline {
 public:
  SavedPipeline(const Gpu& gpu, Digest key)
      : gpu_(gpu), key_(key), found_(disk_cache::find(kShelf, key).value_or("")), cache_(gpu) {
    const VkPipelineCacheCreateInfo info{.sType = VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO,
                                         .initialDataSize = found_.size(),
                                         .pInitialData = found_.empty() ? nullptr : found_.data()};
    check(api().CreatePipelineCache(gpu.handle(), &info, nullptr, cache_.out()), kCompiling);
  }

  VkPipelineCache cache() const { return cache_.get(); }

  void save() const {
    if (!found_.empty()) return;
    std::size_t size = 0;
    api().GetPipelineCacheData(gpu_.handle(), cache(), &size, nullptr);
    if (size <= sizeof(VkPipelineCacheHeaderVersionOne)) return;
    std::string data(size, '\0');
    if (api().GetPipelineCacheData(gpu_.handle(), cache(), &size, data.data()) != VK_SUCCESS) return;
    data.resize(size);
    disk_cache::put(kShelf, key_, data);
  }

 private:
  static constexpr std::string_view kShelf = "vulkan-pipelines";
  const Gpu& gpu_;
  Digest key_;
  std::string found_;
  Owned<VkPipelineCache, &Api::DestroyPipelineCache> cache_;
};

}  // namespace

Pipelines::Pipelines(const Gpu& gpu) : gpu_(gpu) {
  const VkPhysicalDeviceProperties& device = gpu.adapter().properties;
  identity_ = fmt::format("{} {} {} {}", gpu.adapter().description, device.driverVersion,
                          Digest::of(device.pipelineCacheUUID, VK_UUID_SIZE).hex(),
                          Digest::of(glsl_of(gpu.features(), {})).hex());
}

std::shared_ptr<const Pipeline> Pipelines::build(const Shader& shader) const {
  const std::vector<uint32_t> spirv = compile_glsl(glsl_of(gpu_.features(), shader), gpu_.features());
  const VkShaderModuleCreateInfo code{.sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                      .codeSize = spirv.size() * sizeof(uint32_t),
                                      .pCode = spirv.data()};
  Owned<VkShaderModule, &Api::DestroyShaderModule> module(gpu_);
  check(api().CreateShaderModule(gpu_.handle(), &code, nullptr, module.out()), kCompiling);

  VkComputePipelineCreateInfo info{.sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
                                   .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                                             .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                                             .module = module.get(),
                                             .pName = "main"},
                                   .layout = gpu_.layout()};
  VkPipelineShaderStageRequiredSubgroupSizeCreateInfo subgroups{
      .sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO,
      .requiredSubgroupSize = static_cast<uint32_t>(gpu_.features().capabilities.subgroup_size)};
  if (subgroups.requiredSubgroupSize > 0) {
    info.stage.flags = VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT;
    if (gpu_.adapter().must_request_subgroup_size) chain(info.stage, subgroups);
  }
  const SavedPipeline saved(gpu_, Digest::of(identity_ + Digest::of(code.pCode, code.codeSize).hex()));
  auto pipeline = std::make_shared<Pipeline>(gpu_);
  check(api().CreateComputePipelines(gpu_.handle(), saved.cache(), 1, &info, nullptr, pipeline->out()),
        kCompiling);
  saved.save();
  return pipeline;
}

std::shared_ptr<const Pipeline> Pipelines::find(Digest digest) {
  const std::scoped_lock lock(mutex_);
  const auto found = alive_.find(digest);
  return found == alive_.end() ? nullptr : found->second.lock();
}

std::vector<std::shared_ptr<const Pipeline>> Pipelines::get(std::span<const Shader* const> shaders,
                                                            Deadline deadline) {
  std::vector<std::shared_ptr<const Pipeline>> pipelines(shaders.size());
  std::map<Digest, std::size_t> first_with;
  std::vector<std::size_t> missing;
  for (std::size_t i = 0; i < shaders.size(); ++i) {
    if (!first_with.emplace(shaders[i]->digest, i).second) continue;
    pipelines[i] = find(shaders[i]->digest);
    if (!pipelines[i]) missing.push_back(i);
  }

  std::vector<std::exception_ptr> failures(missing.size());
  std::atomic<std::size_t> next = 0;
  Progress progress("compiling kernels", missing.size());
  ThreadPool::shared().run(static_cast<int64_t>(missing.size()), [&](int64_t task, int /*worker*/) {
    if (std::chrono::steady_clock::now() >= deadline) return;
    const std::size_t i = missing[next++];
    try {
      pipelines[i] = build(*shaders[i]);
      progress.advance();
    } catch (...) {
      failures[task] = std::current_exception();
    }
  });
  for (const std::exception_ptr& failure : failures) {
    if (failure) std::rethrow_exception(failure);
  }

  const std::scoped_lock lock(mutex_);
  for (const std::size_t i : missing) alive_[shaders[i]->digest] = pipelines[i];
  for (std::size_t i = 0; i < shaders.size(); ++i)
    pipelines[i] = pipelines[first_with.at(shaders[i]->digest)];
  return pipelines;
}

}  // namespace ingot::vulkan
