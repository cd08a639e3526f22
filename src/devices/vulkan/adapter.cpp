#include "devices/vulkan/adapter.h"

#include <algorithm>
#include <array>
#include <climits>

#include "core/fail.h"
#include "core/fork.h"

namespace ingot::vulkan {
namespace {

constexpr const char* kMatrixExtension = "VK_KHR_cooperative_matrix";
constexpr const char* kBfloat16Extension = "VK_KHR_shader_bfloat16";
constexpr const char* kSubgroupSizeExtension = "VK_EXT_subgroup_size_control";

bool is_vulkan_13(const Adapter& adapter) { return adapter.properties.apiVersion >= VK_API_VERSION_1_3; }

bool has_subgroup_size_control(const Adapter& adapter) {
  return is_vulkan_13(adapter) || lists_extension(adapter.extensions, kSubgroupSizeExtension);
}

/// The feature structures, both for asking and for enabling.
struct FeatureChain {
  VkPhysicalDeviceFeatures2 base{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2};
  VkPhysicalDeviceVulkan11Features v11{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES};
  VkPhysicalDeviceVulkan12Features v12{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES};
  VkPhysicalDeviceSubgroupSizeControlFeatures sizes{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_FEATURES};
  VkPhysicalDeviceCooperativeMatrixFeaturesKHR matrix{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_COOPERATIVE_MATRIX_FEATURES_KHR};
  VkPhysicalDeviceShaderBfloat16FeaturesKHR bfloat16{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_BFLOAT16_FEATURES_KHR};

  FeatureChain(bool with_sizes, bool with_matrix, bool with_bfloat16) {
    chain(base, v11);
    chain(base, v12);
    if (with_sizes) chain(base, sizes);
    if (with_matrix) chain(base, matrix);
    if (with_bfloat16) chain(base, bfloat16);
  }
  FeatureChain(const FeatureChain&) = delete;
  FeatureChain& operator=(const FeatureChain&) = delete;
};

struct PropertyChain {
  VkPhysicalDeviceProperties2 base{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2};
  VkPhysicalDeviceVulkan11Properties v11{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES};
  VkPhysicalDeviceVulkan12Properties v12{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_PROPERTIES};
  VkPhysicalDeviceSubgroupSizeControlProperties sizes{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_PROPERTIES};
  VkPhysicalDeviceMaintenance4Properties buffers{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_4_PROPERTIES};
  VkPhysicalDeviceShaderSMBuiltinsPropertiesNV multiprocessors{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_SM_BUILTINS_PROPERTIES_NV};
  VkPhysicalDeviceShaderCoreProperties2AMD compute_units{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_CORE_PROPERTIES_2_AMD};

  explicit PropertyChain(const Adapter& adapter) {
    chain(base, v11);
    chain(base, v12);
    if (has_subgroup_size_control(adapter)) chain(base, sizes);
    if (is_vulkan_13(adapter) || lists_extension(adapter.extensions, "VK_KHR_maintenance4"))
      chain(base, buffers);
    if (lists_extension(adapter.extensions, "VK_NV_shader_sm_builtins")) chain(base, multiprocessors);
    if (lists_extension(adapter.extensions, "VK_AMD_shader_core_properties2")) chain(base, compute_units);
    api().GetPhysicalDeviceProperties2(adapter.handle, &base);
  }
  PropertyChain(const PropertyChain&) = delete;
  PropertyChain& operator=(const PropertyChain&) = delete;
};

std::string missing_features(const FeatureChain& offered) {
  std::string missing;
  const auto need = [&](VkBool32 present, std::string_view name) {
    if (present == VK_FALSE) missing.append(missing.empty() ? "its driver lacks " : ", ").append(name);
  };
  need(offered.v12.bufferDeviceAddress, "bufferDeviceAddress");
  need(offered.base.features.shaderInt64, "shaderInt64");
  need(offered.v11.storageBuffer16BitAccess, "storageBuffer16BitAccess");
  need(offered.v12.storageBuffer8BitAccess, "storageBuffer8BitAccess");
  return missing;
}

int count_processors(const Adapter& adapter, const PropertyChain& properties) {
  const uint32_t told =
      std::max(properties.multiprocessors.shaderSMCount, properties.compute_units.activeComputeUnitCount);
  if (told > 0) return static_cast<int>(told);
  // Core Vulkan does not say. The number only steers first guesses, which tuning corrects.
  if (adapter.is_software()) return 4;
  return adapter.properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU ? 32 : 16;
}

/// A tensor lies in one allocation and one buffer, which the heap needs some bytes of for itself.
std::size_t largest_allocation(const PropertyChain& properties) {
  const VkDeviceSize buffer = properties.buffers.maxBufferSize;
  const VkDeviceSize memory = properties.v11.maxMemoryAllocationSize;
  return (buffer > 0 ? std::min(buffer, memory) : memory) / kHeapGranule * kHeapGranule - kHeapGranule;
}

/// Kernels are written for one size, so a driver that may pick another for each shader gets none.
void choose_subgroup_size(Adapter& adapter, const FeatureChain& offered, const PropertyChain& properties) {
  const VkPhysicalDeviceSubgroupSizeControlProperties& sizes = properties.sizes;
  if ((properties.v11.subgroupSupportedOperations & VK_SUBGROUP_FEATURE_SHUFFLE_BIT) == 0) return;
  if (offered.sizes.computeFullSubgroups == VK_FALSE) return;
  Capabilities& capabilities = adapter.features.capabilities;
  const uint32_t size = std::clamp(32U, sizes.minSubgroupSize, sizes.maxSubgroupSize);
  if (sizes.minSubgroupSize != sizes.maxSubgroupSize) {
    if (offered.sizes.subgroupSizeControl == VK_FALSE) return;
    if ((sizes.requiredSubgroupSizeStages & VK_SHADER_STAGE_COMPUTE_BIT) == 0) return;
    adapter.must_request_subgroup_size = true;
    capabilities.max_workgroup_size = static_cast<int>(std::min<uint64_t>(
        capabilities.max_workgroup_size, uint64_t{sizes.maxComputeWorkgroupSubgroups} * size));
  }
  capabilities.subgroup_size = static_cast<int>(size);
}

/// The shapes that divide 16 by 16 by 16, for factors of one type and sums in float32.
std::vector<std::array<int, 3>> matrix_shapes(const Adapter& adapter, VkComponentTypeNV factors) {
  std::vector<std::array<int, 3>> shapes;
  for (const VkCooperativeMatrixPropertiesKHR& offer :
       enumerate(VkCooperativeMatrixPropertiesKHR{VK_STRUCTURE_TYPE_COOPERATIVE_MATRIX_PROPERTIES_KHR},
                 api().GetPhysicalDeviceCooperativeMatrixPropertiesKHR, adapter.handle)) {
    if (offer.scope != VK_SCOPE_SUBGROUP_NV || offer.AType != factors || offer.BType != factors ||
        offer.CType != VK_COMPONENT_TYPE_FLOAT32_NV || offer.ResultType != offer.CType) {
      continue;
    }
    const auto fits = [](uint32_t size) { return size == 8 || size == 16; };
    if (!fits(offer.MSize) || !fits(offer.NSize) || !fits(offer.KSize)) continue;
    shapes.push_back(
        {static_cast<int>(offer.MSize), static_cast<int>(offer.NSize), static_cast<int>(offer.KSize)});
  }
  return shapes;
}

/// Of the largest shape.
std::optional<gpu::MatrixUnits> choose_matrix_units(const Adapter& adapter, bool has_bfloat16) {
  const std::vector<std::array<int, 3>> shapes = matrix_shapes(adapter, VK_COMPONENT_TYPE_FLOAT16_NV);
  if (shapes.empty()) return std::nullopt;
  const std::array<int, 3> largest =
      std::ranges::max(shapes, {}, [](const auto& shape) { return shape[0] * shape[1] * shape[2]; });
  return gpu::MatrixUnits{
      largest[0], largest[1], largest[2],
      has_bfloat16 &&
          std::ranges::count(matrix_shapes(adapter, VK_COMPONENT_TYPE_BFLOAT16_KHR), largest) > 0};
}

void read_features(Adapter& adapter) {
  FeatureChain offered(has_subgroup_size_control(adapter),
                       lists_extension(adapter.extensions, kMatrixExtension),
                       lists_extension(adapter.extensions, kBfloat16Extension));
  api().GetPhysicalDeviceFeatures2(adapter.handle, &offered.base);
  const PropertyChain properties(adapter);
  const VkPhysicalDeviceLimits& limits = adapter.properties.limits;
  const VkPhysicalDeviceVulkan12Properties& floats = properties.v12;
  adapter.description += fmt::format(", {} {}", properties.v12.driverName, properties.v12.driverInfo);
  adapter.shortcoming = missing_features(offered);

  Features& features = adapter.features;
  Capabilities& capabilities = features.capabilities;
  capabilities.has_float64 = offered.base.features.shaderFloat64 == VK_TRUE;
  capabilities.processor_count = count_processors(adapter, properties);
  capabilities.max_workgroup_size = static_cast<int>(
      std::min({limits.maxComputeWorkGroupInvocations, limits.maxComputeWorkGroupSize[0], 1024U}));
  capabilities.shared_memory_bytes = static_cast<int>(limits.maxComputeSharedMemorySize);
  if (capabilities.max_workgroup_size < 256)
    adapter.shortcoming = "its workgroups hold fewer than 256 threads";
  choose_subgroup_size(adapter, offered, properties);

  const bool has_float16 = offered.v12.shaderFloat16 == VK_TRUE;
  if (offered.matrix.cooperativeMatrix == VK_TRUE && offered.v12.vulkanMemoryModel == VK_TRUE &&
      has_float16 && capabilities.subgroup_size > 0) {
    features.matrices =
        choose_matrix_units(adapter, offered.bfloat16.shaderBFloat16CooperativeMatrix == VK_TRUE);
  }
  features.rounds_float16 = has_float16 && floats.shaderRoundingModeRTEFloat16 == VK_TRUE &&
                            floats.shaderDenormPreserveFloat16 == VK_TRUE &&
                            floats.roundingModeIndependence == VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_ALL &&
                            floats.denormBehaviorIndependence == VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_ALL;
  features.nan_preserving_widths = static_cast<int>(16 * floats.shaderSignedZeroInfNanPreserveFloat16 +
                                                    32 * floats.shaderSignedZeroInfNanPreserveFloat32 +
                                                    64 * floats.shaderSignedZeroInfNanPreserveFloat64);
  features.has_unified_memory = adapter.properties.deviceType != VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU;
  features.unrolls_loops = !adapter.is_software();
  features.push_constant_bytes = static_cast<int>(std::min(limits.maxPushConstantsSize, 256U));
  features.max_grid_width = std::min<int64_t>(limits.maxComputeWorkGroupCount[0], INT_MAX);
  capabilities.max_allocation_bytes = largest_allocation(properties);
  capabilities.queue_depth = 8;  // each has a command buffer of its own
}

/// Every implementation has a family that computes. The first is the one that drivers care for most.
void choose_queue(Adapter& adapter) {
  const std::vector<VkQueueFamilyProperties> families =
      enumerate(VkQueueFamilyProperties{}, api().GetPhysicalDeviceQueueFamilyProperties, adapter.handle);
  for (uint32_t family = 0; family < families.size(); ++family) {
    if ((families[family].queueFlags & VK_QUEUE_COMPUTE_BIT) == 0) continue;
    adapter.queue_family = family;
    adapter.timestamp_bits = families[family].timestampValidBits;
    return;
  }
  adapter.shortcoming = "it has no compute queue";
}

/// When a forked child exits, NVIDIA's driver destroys the parent's devices, and then crashes the child.
void protect_from_children(const Adapter& adapter) {
  constexpr uint32_t kNvidia = 0x10de;
  if (adapter.properties.vendorID == kNvidia) skip_earlier_exit_handlers_in_children();
}

std::vector<Adapter> find_adapters() {
  std::vector<Adapter> found;
  for (VkPhysicalDevice handle :
       enumerate(VkPhysicalDevice{}, api().EnumeratePhysicalDevices, api().instance)) {
    protect_from_children(found.emplace_back(read_adapter(handle)));
  }
  const auto rank = [](const Adapter& adapter) {
    if (!adapter.shortcoming.empty()) return 3;
    if (adapter.is_software()) return 2;
    return adapter.properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU ? 0 : 1;
  };
  std::stable_sort(found.begin(), found.end(),
                   [&](const Adapter& a, const Adapter& b) { return rank(a) < rank(b); });
  return found;
}

}  // namespace

Adapter read_adapter(VkPhysicalDevice handle) {
  Adapter adapter{.handle = handle};
  api().GetPhysicalDeviceProperties(handle, &adapter.properties);
  api().GetPhysicalDeviceMemoryProperties(handle, &adapter.memory);
  adapter.extensions =
      enumerate(VkExtensionProperties{}, api().EnumerateDeviceExtensionProperties, handle, nullptr);
  adapter.description = adapter.properties.deviceName;
  if (adapter.properties.apiVersion < VK_API_VERSION_1_2) {
    adapter.shortcoming = "its driver is older than Vulkan 1.2";
    return adapter;
  }
  read_features(adapter);
  choose_queue(adapter);
  return adapter;
}

const std::vector<Adapter>& adapters() {
  static const auto* const found = new std::vector<Adapter>(find_adapters());
  return *found;
}

VkDevice create_device(const Adapter& adapter, const Features& features) {
  const bool has_subgroups = features.capabilities.subgroup_size > 0;
  const bool has_matrices = features.matrices.has_value();
  const bool has_bfloat16 = has_matrices && features.matrices->has_bfloat16;
  FeatureChain wanted(has_subgroups, has_matrices, has_bfloat16);
  wanted.base.features.shaderInt64 = VK_TRUE;
  wanted.base.features.shaderFloat64 = static_cast<VkBool32>(features.capabilities.has_float64);
  wanted.v11.storageBuffer16BitAccess = VK_TRUE;
  wanted.v12.storageBuffer8BitAccess = VK_TRUE;
  wanted.v12.bufferDeviceAddress = VK_TRUE;
  wanted.v12.shaderFloat16 = static_cast<VkBool32>(has_matrices || features.rounds_float16);
  wanted.v12.vulkanMemoryModel = static_cast<VkBool32>(has_matrices);
  wanted.sizes.computeFullSubgroups = VK_TRUE;
  wanted.sizes.subgroupSizeControl = static_cast<VkBool32>(adapter.must_request_subgroup_size);
  wanted.matrix.cooperativeMatrix = VK_TRUE;
  wanted.bfloat16.shaderBFloat16Type = VK_TRUE;
  wanted.bfloat16.shaderBFloat16CooperativeMatrix = VK_TRUE;

  std::vector<const char*> extensions;
  if (has_subgroups && !is_vulkan_13(adapter)) extensions.push_back(kSubgroupSizeExtension);
  if (has_matrices) extensions.push_back(kMatrixExtension);
  if (has_bfloat16) extensions.push_back(kBfloat16Extension);
  constexpr const char* kSubset = "VK_KHR_portability_subset";  // whoever lists it requires it
  if (lists_extension(adapter.extensions, kSubset)) extensions.push_back(kSubset);

  const float priority = 1;
  const VkDeviceQueueCreateInfo queue{.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                      .queueFamilyIndex = adapter.queue_family,
                                      .queueCount = 1,
                                      .pQueuePriorities = &priority};
  const VkDeviceCreateInfo info{.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                                .pNext = &wanted.base,
                                .queueCreateInfoCount = 1,
                                .pQueueCreateInfos = &queue,
                                .enabledExtensionCount = static_cast<uint32_t>(extensions.size()),
                                .ppEnabledExtensionNames = extensions.data()};
  VkDevice device = VK_NULL_HANDLE;
  check(api().CreateDevice(adapter.handle, &info, nullptr, &device), "opening " + adapter.description);
  protect_from_children(adapter);
  return device;
}

}  // namespace ingot::vulkan
