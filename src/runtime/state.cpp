#include "runtime/state.h"

#include <algorithm>
#include <array>
#include <bit>

#include "core/fail.h"
#include "runtime/constants.h"
#include "runtime/queue.h"

namespace ingot::runtime {
namespace {

void write_first_value(const StateBuffer& buffer, const Tensor& destination) {
  if (!destination.defined() || destination.byte_count() == 0) return;
  if (buffer.first_value) {
    destination.copy_from(host_tensor(buffer.first_value));
  } else {
    destination.device().backend().fill_zero(destination.data(), destination.byte_count());
  }
}

/// Runs count up from it, so the counts of nearby seeds must lie far apart.
std::shared_ptr<const ir::Weight> count_for_seed(std::uint64_t seed) {
  const auto bytes =
      std::bit_cast<std::array<std::byte, sizeof seed>>(seed * 0xd1342543de82ef95ULL + 0x9e3779b97f4a7c15ULL);
  return ir::Weight::own({DType::Int64, {}}, {bytes.begin(), bytes.end()});
}

}  // namespace

void require_whole(std::span<const std::shared_ptr<StateBuffer>> buffers) {
  if (std::any_of(buffers.begin(), buffers.end(), [](const auto& buffer) { return buffer->is_torn; }))
    fail("a call was cancelled half way, so the state is neither the old nor the new one; call reset_state");
}

void run_on_states(Executable& executable, const Bindings& bindings,
                   std::span<const std::shared_ptr<StateBuffer>> buffers) {
  require_whole(buffers);
  try {
    executable.run(bindings);
  } catch (const Error& error) {
    for (const auto& buffer : buffers) buffer->is_torn = error.kind() == ErrorKind::Cancelled;
    throw;
  }
}

State::State(const ops::Function& function, Device device, std::shared_ptr<SharedState> shared,
             std::optional<std::uint64_t> seed)
    : device_(device), shared_(std::move(shared)), first_count_(seed ? count_for_seed(*seed) : nullptr) {
  for (const ops::VariableId id : function.states) {
    const ops::Variable& variable = function.variables[id.index];
    if (variable.shared_as.empty()) {
      buffers_.push_back(std::make_shared<StateBuffer>(StateBuffer{variable.type, variable.weight}));
    } else {
      buffers_.push_back(join(variable));
      has_shared_buffers_ = true;
    }
  }
}

std::shared_ptr<StateBuffer> State::join(const ops::Variable& variable) const {
  if (variable.kind != ops::Variable::Kind::Tensor) fail("a shared buffer is a number: the file is damaged");
  const std::lock_guard lock(shared_->mutex);
  std::shared_ptr<StateBuffer>& buffer = shared_->buffers[variable.shared_as];
  if (!buffer) buffer = std::make_shared<StateBuffer>(StateBuffer{variable.type});
  if (buffer->type != variable.type) {
    fail("the shared buffer {} is {} here, but {} in another method", variable.shared_as,
         to_string(variable.type), to_string(buffer->type));
  }
  // A plan takes its states to lie apart.
  if (std::find(buffers_.begin(), buffers_.end(), buffer) != buffers_.end()) {
    fail_unsupported("two delegates of the method hold the shared buffer {}", variable.shared_as);
  }
  // ExecuTorch may store the first value with only some of the methods.
  if (variable.weight && !buffer->first_value) {
    buffer->first_value = variable.weight;
    Queue::finish(device_);
    write_first_value(*buffer, buffer->tensor);
  }
  return buffer;
}

std::unique_lock<std::mutex> State::take_turn() const {
  return has_shared_buffers_ ? std::unique_lock(shared_->mutex) : std::unique_lock<std::mutex>();
}

std::span<void* const> State::addresses(std::span<const TensorType> types) {
  for (std::size_t i = addresses_.size(); i < types.size(); ++i) {
    if (i == buffers_.size())
      buffers_.push_back(std::make_shared<StateBuffer>(StateBuffer{types[i], first_count_}));
    StateBuffer& buffer = *buffers_[i];
    if (!buffer.tensor.defined()) {
      const Tensor tensor = Tensor::empty(types[i].dtype, types[i].shape, device_);
      write_first_value(buffer, tensor);
      buffer.tensor = tensor;
    }
    addresses_.push_back(buffer.tensor.data());
  }
  return std::span(addresses_).first(types.size());
}

void State::mark_torn() const {
  for (const auto& buffer : buffers_) buffer->is_torn = true;
}

void State::reset() const {
  const auto turn = take_turn();
  Queue::finish(device_);
  for (const auto& buffer : buffers_) {
    write_first_value(*buffer, buffer->tensor);
    buffer->is_torn = false;
  }
}

std::size_t State::device_bytes() const {
  std::size_t bytes = 0;
  for (std::size_t i = 0; i < addresses_.size(); ++i) bytes += buffers_[i]->tensor.byte_count();
  return bytes;
}

}  // namespace ingot::runtime
