#pragma once

#include "ingot_internal/process.h"

namespace ingot {

/// Throws a Cancelled error if the innermost CancellationScope of this thread says so.
void stop_if_cancelled();

}  // namespace ingot
