#pragma once

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>

#include <string_view>
#include <vector>

// The few declarations of two extensions that are used, for headers that predate them.
#ifndef VK_KHR_cooperative_matrix
struct VkPhysicalDeviceCooperativeMatrixFeaturesKHR {
  VkStructureType sType;
  void* pNext;
  VkBool32 cooperativeMatrix, cooperativeMatrixRobustBufferAccess;
};
struct VkCooperativeMatrixPropertiesKHR {
  VkStructureType sType;
  void* pNext;
  uint32_t MSize, NSize, KSize;
  VkComponentTypeNV AType, BType, CType, ResultType;
  VkBool32 saturatingAccumulation;
  VkScopeNV scope;
};
using PFN_vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR =
    VkResult(VKAPI_PTR*)(VkPhysicalDevice, uint32_t*, VkCooperativeMatrixPropertiesKHR*);
#define VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_COOPERATIVE_MATRIX_FEATURES_KHR VkStructureType(1000506000)
#define VK_STRUCTURE_TYPE_COOPERATIVE_MATRIX_PROPERTIES_KHR VkStructureType(1000506001)
#endif

#ifndef VK_KHR_shader_bfloat16
struct VkPhysicalDeviceShaderBfloat16FeaturesKHR {
  VkStructureType sType;
  void* pNext;
  VkBool32 shaderBFloat16Type, shaderBFloat16DotProduct, shaderBFloat16CooperativeMatrix;
};
#define VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_BFLOAT16_FEATURES_KHR VkStructureType(1000141000)
#define VK_COMPONENT_TYPE_BFLOAT16_KHR VkComponentTypeNV(1000141000)
#endif

namespace ingot::vulkan {

// clang-format off
#define INGOT_VULKAN_FUNCTIONS(F)                                                                         \
  F(AllocateCommandBuffers) F(AllocateMemory) F(BeginCommandBuffer) F(BindBufferMemory)                   \
  F(CmdBindPipeline) F(CmdCopyBuffer) F(CmdDispatch) F(CmdFillBuffer) F(CmdPipelineBarrier)               \
  F(CmdPushConstants) F(CmdResetQueryPool) F(CmdWriteTimestamp) F(CreateBuffer) F(CreateCommandPool)      \
  F(CreateComputePipelines) F(CreateDebugUtilsMessengerEXT) F(CreateDevice) F(CreateFence)                \
  F(CreatePipelineCache) F(CreatePipelineLayout) F(CreateQueryPool) F(CreateShaderModule)                 \
  F(DestroyBuffer) F(DestroyCommandPool) F(DestroyFence) F(DestroyPipeline) F(DestroyPipelineCache)       \
  F(DestroyQueryPool) F(DestroyShaderModule) F(EndCommandBuffer) F(EnumerateDeviceExtensionProperties)    \
  F(EnumeratePhysicalDevices) F(FreeMemory) F(GetBufferDeviceAddress) F(GetBufferMemoryRequirements)      \
  F(GetDeviceQueue) F(GetFenceStatus) F(GetPhysicalDeviceCooperativeMatrixPropertiesKHR)                  \
  F(GetPhysicalDeviceFeatures2) F(GetPhysicalDeviceMemoryProperties) F(GetPhysicalDeviceProperties)       \
  F(GetPhysicalDeviceProperties2) F(GetPhysicalDeviceQueueFamilyProperties) F(GetPipelineCacheData)       \
  F(GetQueryPoolResults) F(MapMemory) F(QueueSubmit) F(ResetCommandPool) F(ResetFences) F(WaitForFences)
// clang-format on

/// The process's Vulkan instance and the functions of its loader.
struct Api {
  VkInstance instance = VK_NULL_HANDLE;
#define INGOT_DECLARE(name) PFN_vk##name name = nullptr;
  INGOT_VULKAN_FUNCTIONS(INGOT_DECLARE)
#undef INGOT_DECLARE
};

/// Opens the loader on first use. Throws a Device error if there is no loader or no driver.
const Api& api();

/// Throws a Device error for a failure, and for whatever the validation layers have reported, if
/// INGOT_VULKAN_VALIDATE has turned them on. `doing` completes "while ...".
void check(VkResult result, std::string_view doing);

/// The list from a function that is called once for the count and once for the items.
template <class Item, class Function, class... Arguments>
std::vector<Item> enumerate(const Item& blank, Function function, Arguments... arguments) {
  uint32_t count = 0;
  function(arguments..., &count, nullptr);
  std::vector<Item> items(count, blank);
  if (count > 0) function(arguments..., &count, items.data());
  items.resize(count);
  return items;
}

bool lists_extension(const std::vector<VkExtensionProperties>& extensions, std::string_view name);

/// Links `extra` into the pNext chain of `head`.
template <class Head, class Extra>
void chain(Head& head, Extra& extra) {
  extra.pNext = const_cast<void*>(head.pNext);
  head.pNext = &extra;
}

}  // namespace ingot::vulkan
