#pragma once

#include <nanobind/nanobind.h>

#include <chrono>

#include "gil.h"
#include "ingot/error.h"
#include "ingot_internal/process.h"

namespace ingot::python {

/// Cancels the engine's work on this thread when the user presses Ctrl-C.
class InterruptWatch final : public CancellationScope {
 public:
  bool is_cancelled() override {
    const Clock::time_point now = Clock::now();
    if (has_fired_ || now < next_look_) return has_fired_;
    const Interrupt interrupt = take_interrupt();
    has_fired_ = interrupt == Interrupt::Pressed;
    next_look_ = interrupt == Interrupt::NotOurs ? Clock::time_point::max() : now + kPeriod;
    return has_fired_;
  }
  bool has_fired() const { return has_fired_; }

 private:
  using Clock = std::chrono::steady_clock;
  /// Looking takes the GIL, which a busy thread gives up only after some milliseconds.
  static constexpr std::chrono::milliseconds kPeriod{100};
  Clock::time_point next_look_ = Clock::now() + kPeriod;
  bool has_fired_ = false;
};

/// Does `work` without the GIL. Ctrl-C stops it at its next step, and raises KeyboardInterrupt.
template <class Work>
auto interruptibly(const Work& work) {
  InterruptWatch watch;
  try {
    const LockingCall call;
    return work();
  } catch (const Error&) {
    if (!watch.has_fired()) throw;
  }
  PyErr_SetNone(PyExc_KeyboardInterrupt);
  throw nanobind::python_error();
}

}  // namespace ingot::python
