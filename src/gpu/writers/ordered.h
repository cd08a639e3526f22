#pragma once

#include "gpu/writers/emitter.h"

// The kernels whose columns are taken in an order. Each function is a Variant::write.
namespace ingot::gpu {

/// Each thread takes a run of a row. It first learns the total of the runs before its own, then scans its
/// own.
Size write_scan(Emitter& emitter, int threads);

/// One workgroup per row runs a bitonic network over the result's buffer. In this form of the network every
/// exchange ascends, so the places beyond the row's end can simply be left out.
Size write_sort(Emitter& emitter, int threads);

/// A thread for each row, and no atomics, so that the result is the same in every call.
Size write_accumulate(Emitter& emitter, int threads);

}  // namespace ingot::gpu
