#include "runtime/region_runner.h"

#include <algorithm>
#include <array>

#include "core/cancellation.h"
#include "core/fail.h"
#include "core/memory_limit.h"
#include "runtime/constants.h"

namespace ingot::runtime {

/// The variables of one call, and what each kind of step does to them.
struct RegionRunner::Call {
  RegionRunner& owner;
  void* stream;
  const Launcher& launch;
  std::vector<Tensor> values{owner.outline_.variables.size()};
  /// The storage that rows are being appended in, for each variable that is a stack.
  std::vector<std::shared_ptr<const Storage>> stacks{values.size()};
  int64_t trips = 0;

  void run(const ops::Steps& steps) {
    for (const ops::Step& step : steps) ops::visit_step([this](const auto& kind) { take(kind); }, step);
  }

  const Tensor& value_of(ops::VariableId id) {
    const ops::Variable& variable = owner.outline_.variables[id.index];
    Tensor& value = values[id.index];
    if (value.defined()) return value;
    if (!variable.weight) fail("value {} is read before anything defines it", id.index);
    return value = host_tensor(variable.weight);
  }

  std::vector<Tensor> inputs_of(const ops::Piece& piece) {
    std::vector<Tensor> inputs;
    inputs.reserve(piece.inputs.size());
    for (const ops::VariableId id : piece.inputs) inputs.push_back(value_of(id));
    return inputs;
  }

  Scalar number(ops::VariableId id) {
    const Tensor& tensor = value_of(id);
    std::array<std::byte, sizeof(int64_t)> bytes{};
    owner.device_.backend().download(bytes.data(), tensor.data(), tensor.byte_count());
    return Scalar::load(tensor.dtype(), bytes.data());
  }

  void take(const ops::step::Run& run) {
    const ops::Piece& piece = owner.outline_.pieces[run.piece];
    std::vector<Tensor> outputs;
    owner.runners_[run.piece].call(inputs_of(piece), outputs, stream, launch);
    for (std::size_t i = 0; i < outputs.size(); ++i) values[piece.outputs[i].index] = std::move(outputs[i]);
  }

  void take(const ops::step::Branch& branch) {
    const bool is_taken = number(branch.flag).to_bool();
    if (owner.is_rehearsal_)
      Call{owner, stream, launch, values, std::vector(stacks.size(), std::shared_ptr<const Storage>()), trips}
          .run(is_taken ? branch.otherwise : branch.taken);
    run(is_taken ? branch.taken : branch.otherwise);
  }

  void take(const ops::step::Loop& loop) {
    do {
      if (++trips > owner.max_trips_ && !owner.is_rehearsal_)
        fail("its loops ran more than {} times in one call; if that is meant, raise max_trips",
             owner.max_trips_);
      stop_if_cancelled();
      run(loop.body);
    } while (number(loop.flag).to_bool() && !(owner.is_rehearsal_ && trips >= owner.max_trips_));
  }

  void take(const ops::step::Append& append) {
    const Tensor& row = value_of(append.row);
    const Tensor old = number(append.position).to_int() == 0 ? Tensor() : value_of(append.stack);
    Shape shape = row.shape();
    shape.insert(shape.begin(), old.defined() ? old.shape().front() : 0);
    if (old.defined() && (old.shape() != shape || old.device() != owner.device_ || !old.is_contiguous()))
      fail("a row of shape {} does not fit the rows before it, {}", to_string(row.shape()),
           to_string(old.shape()));
    const Shape& bound = owner.outline_.variables[append.stack.index].type.shape;
    if (++shape.front() > bound.front())
      fail("a loop gives more than the {} rows that were declared", bound.front());

    Backend& backend = owner.device_.backend();
    const std::size_t filled = old.defined() ? old.byte_count() : 0;
    std::shared_ptr<const Storage>& storage = stacks[append.stack.index];
    if (!old.defined() || old.storage() != storage || filled + row.byte_count() > storage->size) {
      // Doubling keeps the copying linear in the number of rows.
      const std::size_t capacity = std::min(2 * shape.front(), bound.front()) * row.byte_count();
      MemoryBill(backend.capabilities()).add(capacity);
      storage = backend.allocate(capacity);
      if (filled > 0) backend.copy(storage->address, old.data(), filled);
    }
    if (row.byte_count() > 0)
      backend.copy(static_cast<std::byte*>(storage->address) + filled, row.data(), row.byte_count());
    values[append.stack.index] = Tensor(storage, row.dtype(), shape, row_major_strides(shape));
  }
};

RegionRunner::RegionRunner(Planner& whole, Workspace& workspace, int64_t max_trips, bool is_rehearsal)
    : function_(whole.routine().function),
      outline_(whole.regions().outline),
      device_(whole.device()),
      workspace_(workspace),
      max_trips_(max_trips),
      is_rehearsal_(is_rehearsal) {
  for (const std::shared_ptr<Planner>& planner : whole.regions().planners)
    runners_.emplace_back(planner, workspace);
}

std::vector<Tensor> RegionRunner::run_up_to_last(std::span<const Tensor> arguments, void* stream,
                                                 const Launcher& launch) {
  if (is_capturing(device_, stream))
    fail_unsupported("it has a loop or a branch that the host must wait for, so it cannot go into a graph");
  Call call{*this, stream, launch};
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    // A loop would otherwise copy an input to the device at every trip.
    const Tensor& given = arguments[i];
    if (stream != nullptr) given.device().backend().finish_stream(stream);
    Tensor& value = call.values[function_.inputs[i].index] = given;
    if (Staging(device_).is_usable_in_place(given)) continue;
    value = Tensor::empty(given.dtype(), given.shape(), device_);
    value.copy_from(given);
  }
  try {
    call.run(outline_.steps);
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::Cancelled) workspace_.state.mark_torn();
    throw;
  }
  return call.inputs_of(outline_.pieces.back());
}

}  // namespace ingot::runtime
