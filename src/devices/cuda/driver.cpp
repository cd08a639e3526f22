#include "devices/cuda/driver.h"

#include <atomic>

#include "core/fail.h"
#include "core/os.h"

namespace ingot::cuda {
namespace {

constexpr Status kStubLibrary = 34;
constexpr Status kNoDevice = 100;

std::atomic<bool> driver_failed_to_start = false;

const char* describe(const Driver& api, Status status) {
  const char* text = nullptr;
  return api.error_text(status, &text) == 0 ? text : "an unknown error";
}

Driver load_driver() {
  std::string failure;
  const std::optional<os::Library> library = os::Library::open({"libcuda.so.1"}, failure);
  if (!library) fail_device("no NVIDIA driver was found ({})", failure);
  Driver api{};
  const auto find = [&]<class Pointer>(Pointer& function, const char* name, bool required = true) {
    function = reinterpret_cast<Pointer>(library->symbol(name));
    if (function == nullptr && required)
      fail_device("the NVIDIA driver lacks {}; update it to CUDA 12 or later", name);
  };
  find(api.init, "cuInit");
  find(api.error_text, "cuGetErrorString");
  find(api.version, "cuDriverGetVersion");
  find(api.device_count, "cuDeviceGetCount");
  find(api.device_get, "cuDeviceGet");
  find(api.device_name, "cuDeviceGetName");
  find(api.device_attribute, "cuDeviceGetAttribute");
  find(api.device_memory, "cuDeviceTotalMem_v2");
  find(api.retain_primary_context, "cuDevicePrimaryCtxRetain");
  find(api.push_context, "cuCtxPushCurrent_v2");
  find(api.pop_context, "cuCtxPopCurrent_v2");
  find(api.allocate, "cuMemAlloc_v2");
  find(api.free, "cuMemFree_v2");
  find(api.create_pool, "cuMemPoolCreate");
  find(api.set_pool_attribute, "cuMemPoolSetAttribute");
  find(api.get_pool_attribute, "cuMemPoolGetAttribute");
  find(api.trim_pool, "cuMemPoolTrimTo");
  find(api.allocate_from_pool, "cuMemAllocFromPoolAsync");
  find(api.free_to_pool, "cuMemFreeAsync");
  find(api.allocate_pinned, "cuMemHostAlloc");
  find(api.free_pinned, "cuMemFreeHost");
  find(api.copy, "cuMemcpyAsync");
  find(api.fill, "cuMemsetD8Async");
  find(api.synchronize, "cuStreamSynchronize");
  find(api.create_stream, "cuStreamCreate");
  find(api.follow_event, "cuStreamWaitEvent");
  find(api.capture_status, "cuStreamIsCapturing");
  find(api.exchange_capture_mode, "cuThreadExchangeStreamCaptureMode");
  find(api.count_resident_clusters, "cuOccupancyMaxActiveClusters");
  find(api.launch_kernel, "cuLaunchKernelEx");
  find(api.encode_tensor_map, "cuTensorMapEncodeTiled", false);
  find(api.load_module, "cuModuleLoadData");
  find(api.unload_module, "cuModuleUnload");
  find(api.get_function, "cuModuleGetFunction");
  find(api.set_function_attribute, "cuFuncSetAttribute");
  find(api.create_graph, "cuGraphCreate");
  find(api.destroy_graph, "cuGraphDestroy");
  find(api.add_kernel_node, "cuGraphAddKernelNode");
  find(api.instantiate, "cuGraphInstantiateWithFlags");
  find(api.destroy_exec, "cuGraphExecDestroy");
  find(api.update_kernel_node, "cuGraphExecKernelNodeSetParams");
  find(api.launch_graph, "cuGraphLaunch");
  find(api.add_edges, "cuGraphAddDependencies_v2", false);
  find(api.create_event, "cuEventCreate");
  find(api.destroy_event, "cuEventDestroy_v2");
  find(api.record_event, "cuEventRecord");
  find(api.query_event, "cuEventQuery");
  find(api.await_event, "cuEventSynchronize");
  find(api.elapsed_milliseconds, "cuEventElapsedTime");
  if (const Status status = api.init(0); status != 0) {
    driver_failed_to_start = status != kNoDevice && status != kStubLibrary;
    fail_device("the NVIDIA driver did not start: {}", describe(api, status));
  }
  return api;
}

}  // namespace

const Driver& driver() {
  static const Driver api = load_driver();
  return api;
}

bool has_driver_failed_to_start() { return driver_failed_to_start; }

void check(Status status, const char* doing) {
  if (status != 0) fail_device("CUDA failed to {}: {}", doing, describe(driver(), status));
}

}  // namespace ingot::cuda
