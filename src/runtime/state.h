#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/backend.h"
#include "ingot/tensor.h"
#include "ingot_internal/function.h"

namespace ingot::runtime {

/// One mutable buffer.
struct StateBuffer {
  TensorType type;
  /// Null for zeros.
  std::shared_ptr<const ir::Weight> first_value;
  /// Undefined until a call needs it.
  Tensor tensor;
  /// A call that may write it was cancelled half way.
  bool is_torn = false;
};

/// Throws if any is torn.
void require_whole(std::span<const std::shared_ptr<StateBuffer>> buffers);
/// Executable::run, for a plan whose states these are.
void run_on_states(Executable& executable, const Bindings& bindings,
                   std::span<const std::shared_ptr<StateBuffer>> buffers);

/// The buffers that several methods on one device have in common, by ops::Variable::shared_as.
struct SharedState {
  std::mutex mutex;
  std::map<std::string, std::shared_ptr<StateBuffer>> buffers;
};

/// The mutable buffers of one method: those of its own, and those that it finds in or adds to `shared`.
class State {
 public:
  State(const ops::Function& function, Device device, std::shared_ptr<SharedState> shared,
        std::optional<std::uint64_t> seed = {});

  const std::shared_ptr<SharedState>& shared() const { return shared_; }
  /// Keeps the other methods off the shared buffers, if this one has any. Hold it to use `addresses`.
  std::unique_lock<std::mutex> take_turn() const;
  /// Of the states of a graph, which are the function's and then any that operators added.
  std::span<void* const> addresses(std::span<const TensorType> types);
  /// The first `count` of those.
  std::span<const std::shared_ptr<StateBuffer>> buffers(std::size_t count) const {
    return {buffers_.data(), count};
  }
  void mark_torn() const;
  void reset() const;
  std::size_t device_bytes() const;

 private:
  std::shared_ptr<StateBuffer> join(const ops::Variable& variable) const;

  Device device_;
  std::shared_ptr<SharedState> shared_;
  /// Of the counter that random operators add to the states.
  std::shared_ptr<const ir::Weight> first_count_;
  bool has_shared_buffers_ = false;
  std::vector<std::shared_ptr<StateBuffer>> buffers_;
  /// Of the buffers that this method has used so far.
  std::vector<void*> addresses_;
};

}  // namespace ingot::runtime
