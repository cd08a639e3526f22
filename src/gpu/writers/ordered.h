#pragma once

#include "gpu/writers/variants.h"

// The kernels whose columns are taken in an order.
namespace ingot::gpu {

/// As Variant::write. The lanes of a row take a few adjacent columns each, round after round.
Size write_scan(Emitter& emitter, int threads);

/// As Variant::write. A thread for each row, and no atomics, so that the result is the same in every call.
Size write_accumulate(Emitter& emitter, int threads);

/// A merge sort in shared memory, for one row or a few short ones in each workgroup.
std::vector<Variant> merge_sort_variants(const Context& context, const schedule::Kernel& kernel);

/// A radix sort in shared memory, four bits at a time. Empty for short rows, and for over 16 bits.
std::vector<Variant> counting_sort_variants(const Context& context, const schedule::Kernel& kernel);

}  // namespace ingot::gpu
