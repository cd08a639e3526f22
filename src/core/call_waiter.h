#pragma once

#include <cstdint>

#include "ingot/tensor.h"

// Waiting for the calls that Method::start began. Tensors and devices must do that, but lie below the
// runtime, which has the queues. So the runtime hands down its functions before it starts the first call.
namespace ingot {

enum class Access : std::uint8_t { Read, Write };

struct CallWaiter {
  void (*await_calls_on)(Device device);
  void (*await_calls_using)(const Tensor& tensor, Access access);
};

/// `waiter` must last until the process ends.
void set_call_waiter(const CallWaiter& waiter);

void await_calls_on(Device device);
/// Only for those that must precede this access to the tensor.
void await_calls_using(const Tensor& tensor, Access access);

}  // namespace ingot
