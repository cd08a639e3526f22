#pragma once

#include <cstdint>
#include <string>

#include "devices/metal/objc.h"

// All that Ingot uses of Foundation and Metal. Namespaces and enumerations have the names of Apple's C++
// headers, which scripts/check_metal_api.py holds them against.
namespace ingot::metal {

using UInteger = std::uint64_t;

namespace ns {

enum class StringEncoding : UInteger { UTF8StringEncoding = 4 };

namespace object {
inline constexpr Message<"alloc", Id> kAllocate;
inline constexpr Message<"init", Id> kInitialise;
inline constexpr Message<"respondsToSelector:", bool, const void*> kRespondsTo;
}  // namespace object

namespace string {
inline constexpr Message<"stringWithCString:encoding:", Id, const char*, StringEncoding> kMake;
inline constexpr Message<"UTF8String", const char*> kText;
}  // namespace string

namespace error {
inline constexpr Message<"code", std::int64_t> kCode;
inline constexpr Message<"localizedDescription", Id> kDescription;
}  // namespace error

namespace process_info {
inline constexpr Message<"processInfo", Id> kShared;
inline constexpr Message<"operatingSystemVersionString", Id> kSystemVersion;
}  // namespace process_info

}  // namespace ns

namespace mtl {

enum class BarrierScope : UInteger { Buffers = 1 };
enum class CommandBufferError : UInteger { Timeout = 2, NotPermitted = 7, OutOfMemory = 8 };
enum class CommandBufferStatus : UInteger { Completed = 4, Error = 5 };
enum class DispatchType : UInteger { Concurrent = 1 };
enum class GPUFamily : std::int64_t { Apple6 = 1006, Apple7 = 1007, Metal3 = 5001 };
enum class LanguageVersion : UInteger { V3_0 = 196608, V3_1 = 196609 };
enum class MathFloatingPointFunctions : std::int64_t { Precise = 1 };
enum class MathMode : std::int64_t { Safe = 0 };
enum class ResourceOptions : UInteger { StorageModeShared = 0 };
enum class ResourceUsage : UInteger { Read = 1, Write = 2 };
enum class StorageMode : UInteger { Shared = 0 };

struct Size {
  UInteger width;
  UInteger height;
  UInteger depth;
};

namespace device {
inline constexpr Message<"name", Id> kName;
inline constexpr Message<"registryID", UInteger> kRegistryId;
inline constexpr Message<"architecture", Id> kArchitecture;
inline constexpr Message<"supportsFamily:", bool, GPUFamily> kSupports;
inline constexpr Message<"maxBufferLength", UInteger> kLongestBuffer;
inline constexpr Message<"maxThreadgroupMemoryLength", UInteger> kSharedBytes;
inline constexpr Message<"newCommandQueue", Id> kNewQueue;
inline constexpr Message<"newBufferWithLength:options:", Id, UInteger, ResourceOptions> kNewBuffer;
inline constexpr Message<"newBufferWithBytesNoCopy:length:options:deallocator:", Id, const void*, UInteger,
                         ResourceOptions, const void*>
    kNewBufferOver;
inline constexpr Message<"newLibraryWithSource:options:error:", Id, Id, Id, Id*> kNewLibrary;
inline constexpr Message<"newComputePipelineStateWithFunction:error:", Id, Id, Id*> kNewPipeline;
}  // namespace device

namespace resource {
inline constexpr Message<"device", Id> kDevice;
inline constexpr Message<"storageMode", StorageMode> kStorageMode;
}  // namespace resource

namespace buffer {
inline constexpr Message<"contents", void*> kContents;
inline constexpr Message<"gpuAddress", UInteger> kGpuAddress;
inline constexpr Message<"length", UInteger> kLength;
}  // namespace buffer

namespace compile_options {
inline constexpr Message<"setFastMathEnabled:", void, bool> kSetFastMath;
inline constexpr Message<"setMathMode:", void, MathMode> kSetMathMode;
inline constexpr Message<"setMathFloatingPointFunctions:", void, MathFloatingPointFunctions> kSetFunctions;
inline constexpr Message<"setLanguageVersion:", void, LanguageVersion> kSetLanguage;
}  // namespace compile_options

namespace library {
inline constexpr Message<"newFunctionWithName:", Id, Id> kNewFunction;
}  // namespace library

namespace compute_pipeline_state {
inline constexpr Message<"maxTotalThreadsPerThreadgroup", UInteger> kMostThreads;
inline constexpr Message<"threadExecutionWidth", UInteger> kSubgroupSize;
}  // namespace compute_pipeline_state

namespace command_queue {
inline constexpr Message<"commandBuffer", Id> kCommandBuffer;
inline constexpr Message<"device", Id> kDevice;
}  // namespace command_queue

namespace command_buffer {
inline constexpr Message<"computeCommandEncoderWithDispatchType:", Id, DispatchType> kEncoder;
inline constexpr Message<"commit", void> kCommit;
inline constexpr Message<"waitUntilCompleted", void> kWait;
inline constexpr Message<"status", CommandBufferStatus> kStatus;
inline constexpr Message<"error", Id> kError;
inline constexpr Message<"GPUStartTime", double> kStartTime;
inline constexpr Message<"GPUEndTime", double> kEndTime;
}  // namespace command_buffer

namespace command_encoder {
inline constexpr Message<"endEncoding", void> kEnd;
}  // namespace command_encoder

namespace compute_command_encoder {
inline constexpr Message<"setComputePipelineState:", void, Id> kSetPipeline;
inline constexpr Message<"setBytes:length:atIndex:", void, const void*, UInteger, UInteger> kSetBytes;
inline constexpr Message<"setThreadgroupMemoryLength:atIndex:", void, UInteger, UInteger> kSetSharedBytes;
inline constexpr Message<"useResources:count:usage:", void, const Id*, UInteger, ResourceUsage> kUse;
inline constexpr Message<"memoryBarrierWithScope:", void, BarrierScope> kBarrier;
inline constexpr Message<"dispatchThreadgroups:threadsPerThreadgroup:", void, Size, Size> kDispatch;
}  // namespace compute_command_encoder

}  // namespace mtl

/// An autoreleased NSString.
inline Id string_of(const std::string& text) {
  return ns::string::kMake(runtime().find_class("NSString"), text.c_str(),
                           ns::StringEncoding::UTF8StringEncoding);
}

inline std::string text_of(Id string) {
  const char* const text = ns::string::kText(string);
  return text != nullptr ? text : "";
}

}  // namespace ingot::metal
