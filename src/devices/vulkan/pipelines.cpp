#include "devices/vulkan/pipelines.h"

#include "core/disk_cache.h"
#include "core/fail.h"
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
  driver_ = fmt::format("{} {} {}", gpu.adapter().description, device.driverVersion,
                        Digest::of(device.pipelineCacheUUID, VK_UUID_SIZE).hex());
}

std::string Pipelines::identity() const {
  const Features& features = gpu_.features();
  const gpu::Needs everything{.subgroups = true, .matrices = features.matrices.has_value()};
  return fmt::format("{} {} {}", driver_, features.nan_preserving_widths,
                     Digest::of(shader_prelude(features, everything)).hex());
}

std::shared_ptr<const Pipeline> Pipelines::build(const gpu::Source& source) const {
  const std::string glsl =
      fmt::format("{}// {}\n{}", shader_prelude(gpu_.features(), source.needs), source.title, source.text);
  const std::vector<uint32_t> spirv = compile_glsl(glsl, gpu_.features(), source.needs);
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
  const SavedPipeline saved(gpu_, Digest::of(driver_ + Digest::of(code.pCode, code.codeSize).hex()));
  auto pipeline = std::make_shared<Pipeline>(gpu_, source);
  check(api().CreateComputePipelines(gpu_.handle(), saved.cache(), 1, &info, nullptr, pipeline->handle.out()),
        kCompiling);
  saved.save();
  return pipeline;
}

std::vector<gpu::Loading> Pipelines::load(std::span<const gpu::Source* const> sources,
                                          gpu::Deadline deadline) {
  return kernels_.load(sources, deadline, [this](const gpu::Source& source) { return build(source); });
}

}  // namespace ingot::vulkan
