#pragma once

// Between the stand-in and the kernels that it compiles. It includes nothing, since those see no system
// header.
namespace stand_in {

constexpr int kLanes = 32;
constexpr int kSlots = 31;

/// What the lanes of a SIMD-group hand each other.
struct alignas(16) Mailbox {
  float lanes[kLanes][4];
};

/// The thread that runs.
struct Thread {
  unsigned index;
  unsigned group[3];
  unsigned grid[3];
  const void* const* buffers;
  void* const* threadgroup_memory;
  /// Returns what all lanes have posted, once they have.
  const Mailbox* (*exchange)(const float* post);
  void (*await_threadgroup)();
};

}  // namespace stand_in
