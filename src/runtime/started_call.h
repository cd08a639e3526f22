#pragma once

#include <atomic>
#include <exception>
#include <memory>
#include <string>
#include <vector>

#include "core/backend.h"
#include "ingot/event.h"
#include "runtime/arena.h"
#include "runtime/state.h"

namespace ingot {
namespace runtime {

class Queue;
using StartedCall = Event::Impl;

/// All that a call works on. Holding it keeps that alive, whatever becomes of the method and the tensors.
struct BoundCall {
  std::shared_ptr<Executable> executable;
  std::vector<Tensor> inputs;
  std::vector<Tensor> outputs;
  std::vector<std::shared_ptr<StateBuffer>> states;
  std::shared_ptr<const Arena> arena;
  void* stream = nullptr;
  /// In place of all but the executable, from a caller that keeps the memory valid itself. The call must be
  /// one submission, and is handed to the device at once.
  const Bindings* bare = nullptr;

  /// Lets `use` have the call's addresses.
  template <class Use>
  auto with_bindings(const Use& use) const {
    if (bare != nullptr) return use(*bare);
    std::vector<void*> addresses;
    for (const Tensor& tensor : inputs) addresses.push_back(tensor.data());
    for (const Tensor& tensor : outputs) addresses.push_back(tensor.data());
    for (const auto& state : states) addresses.push_back(state->tensor.data());
    const std::span all(addresses);
    return use(Bindings{all.first(inputs.size()), all.subspan(inputs.size(), outputs.size()),
                        all.last(states.size()), arena->addresses(), stream});
  }
};

}  // namespace runtime

/// A call in a Queue, whose mutex guards all but the atomics.
struct Event::Impl {
  /// Tells of an error that nobody waited for.
  ~Impl();

  runtime::Queue& queue;
  /// Starts its error messages.
  std::string context;
  /// Null once it is done, unless it is captured.
  std::unique_ptr<runtime::BoundCall> bound;
  /// Null for a call that the host drives.
  std::unique_ptr<Fence> fence = nullptr;
  /// It went into the caller's graph, and runs whenever that does.
  bool is_captured = false;
  bool is_done = false;
  std::exception_ptr error = nullptr;
  bool was_error_seen = false;
  std::atomic<bool> is_cancelled = false;
};

}  // namespace ingot
