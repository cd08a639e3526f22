#pragma once

#include <cstddef>
#include <cstdint>

// The part of the CUDA driver's interface that Ingot uses. It is declared here, and the driver is opened at
// run time, so that Ingot builds without a CUDA toolkit and starts without a GPU.
namespace ingot::cuda {

using Status = int;
using ContextHandle = struct ContextTag*;
using Stream = struct StreamTag*;
using EventHandle = struct EventTag*;
using Module = struct ModuleTag*;
using Function = struct FunctionTag*;
using GraphHandle = struct GraphTag*;
using GraphNode = struct GraphNodeTag*;
using GraphExec = struct GraphExecTag*;
using MemoryPool = struct MemoryPoolTag*;

inline constexpr Status kOutOfMemory = 2;
inline constexpr Status kNotReady = 600;

/// This thread's own stream in the context of its ContextScope. It also orders itself after the legacy
/// default stream.
Stream thread_stream() noexcept;

enum class DeviceAttribute : int {
  MultiprocessorCount = 16,
  ComputeCapabilityMajor = 75,
  ComputeCapabilityMinor = 76,
  MaxSharedMemoryPerBlockOptIn = 97,
  MemoryPoolsSupported = 115,
};
enum class FunctionAttribute : int { MaxDynamicSharedBytes = 8, PreferredSharedPercent = 9 };
enum class PoolAttribute : int { ReleaseThreshold = 4, ReservedBytes = 5 };

struct KernelNodeParameters {
  Function function;
  unsigned grid[3];
  unsigned block[3];
  unsigned shared_bytes;
  void** arguments;
  void** extra;
};

struct GraphEdge {
  unsigned char from_port;
  unsigned char to_port;
  unsigned char type;
  unsigned char reserved[5];
};
/// Lets a kernel start once the one before it has said so, rather than when that has finished.
inline constexpr GraphEdge kProgrammaticEdge{.from_port = 1, .type = 1};

struct LaunchAttribute {
  int id;
  int padding;
  int value[16];
};
/// The same, for a kernel that is launched by itself.
alignas(8) inline constexpr LaunchAttribute kProgrammaticLaunch{.id = 6, .value = {1}};

struct LaunchConfig {
  unsigned grid[3];
  unsigned block[3];
  unsigned shared_bytes;
  Stream stream;
  const LaunchAttribute* attributes;
  unsigned attribute_count;
};

struct PoolProperties {
  int allocation_type = 1;  // pinned
  int handle_types = 0;
  int location_type = 1;  // a device
  int device = 0;
  unsigned char reserved[72] = {};
};

/// What the copy engine knows of a tensor.
struct alignas(64) TensorMap {
  std::uint64_t words[16];
};

struct Driver {
  Status (*init)(unsigned flags);
  Status (*error_text)(Status, const char**);
  Status (*version)(int*);
  Status (*device_count)(int*);
  Status (*device_get)(int* device, int ordinal);
  Status (*device_name)(char*, int length, int device);
  Status (*device_attribute)(int*, DeviceAttribute, int device);
  Status (*device_memory)(std::size_t*, int device);
  Status (*retain_primary_context)(ContextHandle*, int device);
  Status (*push_context)(ContextHandle);
  Status (*pop_context)(ContextHandle*);

  Status (*allocate)(void**, std::size_t);
  Status (*free)(void*);
  Status (*create_pool)(MemoryPool*, const PoolProperties*);
  Status (*set_pool_attribute)(MemoryPool, PoolAttribute, void*);
  Status (*get_pool_attribute)(MemoryPool, PoolAttribute, void*);
  Status (*trim_pool)(MemoryPool, std::size_t keep);
  Status (*allocate_from_pool)(void**, std::size_t, MemoryPool, Stream);
  Status (*free_to_pool)(void*, Stream);
  Status (*allocate_pinned)(void**, std::size_t, unsigned flags);
  Status (*free_pinned)(void*);
  Status (*copy)(void* destination, const void* source, std::size_t, Stream);
  Status (*fill)(void*, unsigned char, std::size_t, Stream);

  Status (*create_stream)(Stream*, unsigned flags);
  Status (*synchronize)(Stream);
  Status (*follow_event)(Stream, EventHandle, unsigned flags);
  Status (*capture_status)(Stream, int*);
  Status (*exchange_capture_mode)(int*);

  Status (*load_module)(Module*, const void* image);
  Status (*unload_module)(Module);
  Status (*get_function)(Function*, Module, const char* name);
  Status (*set_function_attribute)(Function, FunctionAttribute, int);
  Status (*count_resident_clusters)(int*, Function, const LaunchConfig*);
  Status (*launch_kernel)(const LaunchConfig*, Function, void** arguments, void** extra);
  Status (*encode_tensor_map)(TensorMap*, int element_type, unsigned rank, void* address,
                              const std::uint64_t* extents, const std::uint64_t* stride_bytes,
                              const unsigned* box, const unsigned* steps, int interleave, int swizzle,
                              int promotion, int fill);

  Status (*create_graph)(GraphHandle*, unsigned flags);
  Status (*destroy_graph)(GraphHandle);
  Status (*add_kernel_node)(GraphNode*, GraphHandle, const GraphNode* after, std::size_t,
                            const KernelNodeParameters*);
  Status (*instantiate)(GraphExec*, GraphHandle, unsigned long long flags);
  Status (*destroy_exec)(GraphExec);
  Status (*update_kernel_node)(GraphExec, GraphNode, const KernelNodeParameters*);
  Status (*launch_graph)(GraphExec, Stream);
  /// Null before CUDA 12.3.
  Status (*add_edges)(GraphHandle, const GraphNode* from, const GraphNode* to, const GraphEdge*, std::size_t);

  Status (*create_event)(EventHandle*, unsigned flags);
  Status (*destroy_event)(EventHandle);
  Status (*record_event)(EventHandle, Stream);
  Status (*query_event)(EventHandle);
  Status (*await_event)(EventHandle);
  Status (*elapsed_milliseconds)(float*, EventHandle start, EventHandle end);
};

/// Throws a Device error that says why, if there is no usable driver.
const Driver& driver();

/// A driver is installed and a GPU may be there, but it would not start, as after a fork or an upgrade.
bool has_driver_failed_to_start();

/// Throws a Device error unless `status` is success. `doing` completes "CUDA failed to ...".
void check(Status status, const char* doing);

/// Makes a context current on this thread, and leaves the host's own in place afterwards. Meanwhile the
/// thread may allocate and wait, which would otherwise break any capture of a graph that the host has begun.
class ContextScope {
 public:
  explicit ContextScope(ContextHandle context) noexcept;
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;
  ~ContextScope();

 private:
  static constexpr int kRelaxedCapture = 2;
  bool entered_;
  ContextHandle outer_;
  int capture_mode_ = kRelaxedCapture;
};

}  // namespace ingot::cuda
