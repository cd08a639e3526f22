#include "core/call_waiter.h"

#include <atomic>

namespace ingot {
namespace {

std::atomic<const CallWaiter*> call_waiter = nullptr;

}  // namespace

void set_call_waiter(const CallWaiter& waiter) { call_waiter = &waiter; }

void await_calls_on(Device device) {
  if (const CallWaiter* waiter = call_waiter) waiter->await_calls_on(device);
}

void await_calls_using(const Tensor& tensor, Access access) {
  if (const CallWaiter* waiter = call_waiter) waiter->await_calls_using(tensor, access);
}

}  // namespace ingot
