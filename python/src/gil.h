#pragma once

#include <nanobind/nanobind.h>

#include <cstdint>
#include <string>

#include "ingot_internal/process.h"

// Leaving and entering Python safely from a daemon thread. Once the interpreter is shutting down, Python ends
// any such thread that asks for the GIL, by unwinding its stack, which aborts the process at the first
// noexcept frame. So use these, and never nanobind's gil_scoped_release or gil_scoped_acquire.
namespace ingot::python {

/// Releases the GIL for as long as it lives.
class WithoutGil {
 public:
  WithoutGil();
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;
  ~WithoutGil();

 private:
  PyThreadState* state_;
};

/// For a call that takes a lock of the bindings' own, which a fork must not find held.
struct LockingCall {
  WithoutGil unlocked;
  ForkBarrier barrier;
};

/// Calls a Python function from text to text, inside a WithoutGil of this thread.
std::string call_with_gil(nanobind::handle function, const std::string& argument);

enum class Interrupt : std::uint8_t {
  None,
  Pressed,
  NotOurs,  // this is not the main thread, or the program has a handler of its own, which runs after the call
};
/// Looks for a Ctrl-C, and takes it if it would raise KeyboardInterrupt here. Inside a WithoutGil too.
Interrupt take_interrupt();
void note_main_thread();

/// Makes Python's exit wait for daemon threads to leave the engine, whose libraries are about to be torn
/// down.
void await_calls_at_exit();

}  // namespace ingot::python
