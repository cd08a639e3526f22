#pragma once

#include "ingot_internal/process.h"

// What keeps Ingot sound across fork(). A child has only the thread that forked, so any lock that another
// thread held stays locked there, and a GPU's driver has lost its threads and its connection.
namespace ingot {

/// This process was forked while a ForkBarrier of another thread lasted.
bool was_forked_in_a_call();

/// From now on, children of this process cannot use a GPU.
void note_gpu_driver_started();
/// This process was forked after that. It must not even free what its parent has on a GPU.
bool was_forked_after_gpu_start();

/// For a driver whose exit handlers harm the parent when a child runs them. The `exit` of a child forked from
/// now on runs only the handlers that are added later, and flushes its streams. It needs glibc.
void skip_earlier_exit_handlers_in_children();

}  // namespace ingot
