#include "devices/vulkan/gpu.h"

#include <chrono>

namespace ingot::vulkan {

Gpu::Gpu(const Adapter& adapter, const Features& features)
    : adapter_(adapter), features_(features), device_(create_device(adapter, features)) {
  api().GetDeviceQueue(device_, adapter.queue_family, 0, &queue_);
  const VkPushConstantRange range{VK_SHADER_STAGE_COMPUTE_BIT, 0,
                                  static_cast<uint32_t>(features.push_constant_bytes)};
  const VkPipelineLayoutCreateInfo info{.sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                        .pushConstantRangeCount = 1,
                                        .pPushConstantRanges = &range};
  check(api().CreatePipelineLayout(device_, &info, nullptr, &layout_), "opening the device");
}

void Gpu::submit(VkCommandBuffer commands, VkFence fence) {
  const VkSubmitInfo info{
      .sType = VK_STRUCTURE_TYPE_SUBMIT_INFO, .commandBufferCount = 1, .pCommandBuffers = &commands};
  const std::scoped_lock lock(queue_mutex_);
  check(api().QueueSubmit(queue_, 1, &info, fence), "submitting work");
}

Commands::Commands(Gpu& gpu) : gpu_(gpu), pool_(gpu), fence_(gpu) {
  constexpr std::string_view kDoing = "creating a command buffer";
  const VkCommandPoolCreateInfo pool{.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                     .queueFamilyIndex = gpu.adapter().queue_family};
  check(api().CreateCommandPool(gpu.handle(), &pool, nullptr, pool_.out()), kDoing);
  const VkCommandBufferAllocateInfo buffer{.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
                                           .commandPool = pool_.get(),
                                           .commandBufferCount = 1};
  check(api().AllocateCommandBuffers(gpu.handle(), &buffer, &buffer_), kDoing);
  const VkFenceCreateInfo fence{.sType = VK_STRUCTURE_TYPE_FENCE_CREATE_INFO};
  check(api().CreateFence(gpu.handle(), &fence, nullptr, fence_.out()), kDoing);
}

bool Commands::settle() noexcept {
  if (!std::exchange(is_running_, false)) return !has_failed_;
  return api().WaitForFences(gpu_.handle(), 1, fence_.out(), VK_TRUE, UINT64_MAX) == VK_SUCCESS &&
         api().ResetFences(gpu_.handle(), 1, fence_.out()) == VK_SUCCESS;
}

VkCommandBuffer Commands::begin() {
  wait();
  check(api().ResetCommandPool(gpu_.handle(), pool_.get(), 0), "recording commands");
  const VkCommandBufferBeginInfo info{.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
  check(api().BeginCommandBuffer(buffer_, &info), "recording commands");
  return buffer_;
}

void Commands::end() {
  const VkMemoryBarrier to_all{
      .sType = VK_STRUCTURE_TYPE_MEMORY_BARRIER,
      .srcAccessMask = VK_ACCESS_SHADER_WRITE_BIT | VK_ACCESS_TRANSFER_WRITE_BIT,
      .dstAccessMask = VK_ACCESS_HOST_READ_BIT | VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_SHADER_WRITE_BIT};
  api().CmdPipelineBarrier(buffer_, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT,
                           VK_PIPELINE_STAGE_HOST_BIT | VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, 0, 1, &to_all,
                           0, nullptr, 0, nullptr);
  check(api().EndCommandBuffer(buffer_), "recording commands");
}

void Commands::submit() {
  gpu_.submit(buffer_, fence_.get());
  is_running_ = true;
}

bool Commands::has_finished() const {
  return !is_running_ || api().GetFenceStatus(gpu_.handle(), fence_.get()) != VK_NOT_READY;
}

void Commands::wait() {
  if (!std::exchange(is_running_, false)) return;
  using Clock = std::chrono::steady_clock;
  // Waking from sleep takes as long as a small model runs. Software needs the core for itself.
  const Clock::time_point end_of_spin =
      Clock::now() + std::chrono::milliseconds(gpu_.adapter().is_software() ? 0 : 5);
  VkResult status = VK_NOT_READY;
  while (status == VK_NOT_READY && Clock::now() < end_of_spin) {
    status = api().GetFenceStatus(gpu_.handle(), fence_.get());
  }
  if (status == VK_NOT_READY)
    status = api().WaitForFences(gpu_.handle(), 1, fence_.out(), VK_TRUE, UINT64_MAX);
  if (status == VK_SUCCESS) status = api().ResetFences(gpu_.handle(), 1, fence_.out());
  has_failed_ = status != VK_SUCCESS;
  check(status, "waiting for the device");
}

}  // namespace ingot::vulkan
