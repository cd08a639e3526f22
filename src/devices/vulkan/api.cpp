#include "devices/vulkan/api.h"

#include <algorithm>
#include <mutex>
#include <string>
#include <utility>

#include "core/fail.h"
#include "core/os.h"

namespace ingot::vulkan {
namespace {

/// What the validation layers have said since the last `check`.
class Complaints {
 public:
  static Complaints& shared() {
    static auto* const complaints = new Complaints;
    return *complaints;
  }
  static VKAPI_ATTR VkBool32 VKAPI_CALL add(VkDebugUtilsMessageSeverityFlagBitsEXT /*severity*/,
                                            VkDebugUtilsMessageTypeFlagsEXT /*types*/,
                                            const VkDebugUtilsMessengerCallbackDataEXT* data,
                                            void* /*user*/) {
    const std::scoped_lock lock(shared().mutex_);
    shared().text_.append("\n").append(data->pMessage);
    return VK_FALSE;
  }
  std::string take() {
    const std::scoped_lock lock(mutex_);
    return std::exchange(text_, {});
  }

 private:
  std::mutex mutex_;
  std::string text_;
};

std::string explanation(VkResult result) {
  switch (result) {
    case VK_ERROR_OUT_OF_HOST_MEMORY: return "the host is out of memory";
    case VK_ERROR_OUT_OF_DEVICE_MEMORY: return "out of memory; use a smaller model or another device";
    case VK_ERROR_DEVICE_LOST: return "the device was lost; use another device, or start the process again";
    case VK_ERROR_INCOMPATIBLE_DRIVER: return "no Vulkan driver is installed";
    case VK_ERROR_INITIALIZATION_FAILED: return "the driver could not start";
    case VK_ERROR_LAYER_NOT_PRESENT:
      return "the validation layers are not installed; install them or unset INGOT_VULKAN_VALIDATE";
    default: return fmt::format("the driver returned error {}", static_cast<int>(result));
  }
}

PFN_vkGetInstanceProcAddr open_loader() {
#ifdef _WIN32
  const std::vector<std::string> names{"vulkan-1.dll"};
#else
  const std::vector<std::string> names{"libvulkan.so.1", "libvulkan.so", "libvulkan.1.dylib",
                                       "/opt/homebrew/lib/libvulkan.1.dylib",
                                       "/usr/local/lib/libvulkan.1.dylib"};
#endif
  std::string failure;
  const std::optional<os::Library> library = os::Library::open(names, failure);
  void* const entry = library ? library->symbol("vkGetInstanceProcAddr") : nullptr;
  if (entry == nullptr) fail_device("no Vulkan loader ({}); install libvulkan1 or vulkan-loader", failure);
  return reinterpret_cast<PFN_vkGetInstanceProcAddr>(entry);
}

VkInstance create_instance(PFN_vkGetInstanceProcAddr find, bool validates) {
  const auto list_extensions = reinterpret_cast<PFN_vkEnumerateInstanceExtensionProperties>(
      find(nullptr, "vkEnumerateInstanceExtensionProperties"));
  const VkApplicationInfo application{
      .sType = VK_STRUCTURE_TYPE_APPLICATION_INFO, .pEngineName = "Ingot", .apiVersion = VK_API_VERSION_1_3};
  VkInstanceCreateInfo info{.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                            .pApplicationInfo = &application};
  std::vector<const char*> extensions;

  // Without this the loader hides MoltenVK. Newer headers no longer name the extension or its flag.
  constexpr const char* kPortability = "VK_KHR_portability_enumeration";
  constexpr VkInstanceCreateFlags kEnumeratePortability = 1;
  if (lists_extension(enumerate(VkExtensionProperties{}, list_extensions, nullptr), kPortability)) {
    extensions.push_back(kPortability);
    info.flags = kEnumeratePortability;
  }

  const char* const layer = "VK_LAYER_KHRONOS_validation";
  const VkValidationFeatureEnableEXT hazards = VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT;
  const VkValidationFeaturesEXT validation{.sType = VK_STRUCTURE_TYPE_VALIDATION_FEATURES_EXT,
                                           .enabledValidationFeatureCount = 1,
                                           .pEnabledValidationFeatures = &hazards};
  if (validates) {
    info.pNext = &validation;
    info.enabledLayerCount = 1;
    info.ppEnabledLayerNames = &layer;
    extensions.insert(extensions.end(), {"VK_EXT_debug_utils", "VK_EXT_validation_features"});
  }
  info.enabledExtensionCount = static_cast<uint32_t>(extensions.size());
  info.ppEnabledExtensionNames = extensions.data();
  VkInstance instance = VK_NULL_HANDLE;
  check(reinterpret_cast<PFN_vkCreateInstance>(find(nullptr, "vkCreateInstance"))(&info, nullptr, &instance),
        "starting");
  return instance;
}

void listen_to_validation(const Api& vk) {
  const VkDebugUtilsMessengerCreateInfoEXT info{
      .sType = VK_STRUCTURE_TYPE_DEBUG_UTILS_MESSENGER_CREATE_INFO_EXT,
      .messageSeverity =
          VK_DEBUG_UTILS_MESSAGE_SEVERITY_WARNING_BIT_EXT | VK_DEBUG_UTILS_MESSAGE_SEVERITY_ERROR_BIT_EXT,
      .messageType = VK_DEBUG_UTILS_MESSAGE_TYPE_VALIDATION_BIT_EXT,
      .pfnUserCallback = Complaints::add};
  VkDebugUtilsMessengerEXT messenger = VK_NULL_HANDLE;
  check(vk.CreateDebugUtilsMessengerEXT(vk.instance, &info, nullptr, &messenger), "starting validation");
}

Api load_api() {
  const PFN_vkGetInstanceProcAddr find = open_loader();
  const bool validates = os::environment("INGOT_VULKAN_VALIDATE") == "1";
  Api vk;
  vk.instance = create_instance(find, validates);
#define INGOT_LOAD(name) vk.name = reinterpret_cast<PFN_vk##name>(find(vk.instance, "vk" #name));
  INGOT_VULKAN_FUNCTIONS(INGOT_LOAD)
#undef INGOT_LOAD
  if (vk.GetBufferDeviceAddress == nullptr) fail_device("the Vulkan loader is older than 1.2; update it");
  if (validates) listen_to_validation(vk);
  return vk;
}

}  // namespace

const Api& api() {
  static Api loaded = load_api();  // not const, so that a test can make a function fail
  return loaded;
}

void check(VkResult result, std::string_view doing) {
  if (result < VK_SUCCESS) fail_device("vulkan, while {}: {}", doing, explanation(result));
  const std::string complaints = Complaints::shared().take();
  if (!complaints.empty()) fail_device("vulkan, while {}: the validation layers report{}", doing, complaints);
}

bool lists_extension(const std::vector<VkExtensionProperties>& extensions, std::string_view name) {
  return std::any_of(extensions.begin(), extensions.end(),
                     [&](const VkExtensionProperties& extension) { return extension.extensionName == name; });
}

}  // namespace ingot::vulkan
