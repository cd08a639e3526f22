#include "gpu/writers/streamed/register_epilogue.h"

#include <numeric>

#include "gpu/writers/epilogue.h"

namespace ingot::gpu {

RegisterEpilogue::RegisterEpilogue(Emitter& emitter, Index batch, int length)
    : emitter_(emitter), batch_(std::move(batch)), length_(length) {}

void RegisterEpilogue::add(std::span<const Emitter::Guarded> rows, const Index& column, Reader reader) {
  const auto vector = static_cast<int>(std::gcd(emitter_.kernel().extents[kColumn].granule(), length_));
  Round& round = rounds_.emplace_back(Round{std::move(reader), std::vector<std::vector<Value>>(rows.size())});
  for (int first = 0; first < length_; first += vector) {
    const Emitter::Guarded place = guard_vector(emitter_, column + first, vector);
    for (std::size_t row = 0; row < rows.size(); ++row) {
      const ExprId valid = emitter_.body().both(rows[row].valid, place.valid);
      for (int lane = 0; lane < vector; ++lane) {
        const Value result = emitter_.code().reserve("result", Type::Float, Variable::Kind::Constant);
        round.results[row].push_back(result);
        const std::vector<schedule::Store> stores = emitter_.stores_at(
            {{kBatch, batch_}, {kRow, rows[row].index}, {kColumn, place.index * vector + lane}},
            emitter_.expr_for(DType::Float32, result), valid);
        round.stores.insert(round.stores.end(), stores.begin(), stores.end());
      }
    }
  }
}

int RegisterEpilogue::registers_of(const Round& round) const {
  const schedule::Kernel& kernel = emitter_.kernel();
  const std::vector<bool> used = kernel.body.reachable(kernel.store_roots());
  std::size_t bytes = 0;
  for (ExprId id = 0; id < kernel.body.size(); ++id) {
    const std::uint32_t variables = kernel.body.variables(id);
    if (!used[id] || kernel.body[id].kind != schedule::Expr::Kind::Load || (variables >> kColumn & 1U) == 0)
      continue;
    bytes +=
        size_of(kernel.body[id].dtype) * length_ * ((variables >> kRow & 1U) != 0 ? round.results.size() : 1);
  }
  return static_cast<int>(bytes / 4);
}

void RegisterEpilogue::start_loads(int registers) {
  spare_registers_ += registers;
  for (; started_ < rounds_.size() && registers_of(rounds_[started_]) <= spare_registers_; ++started_) {
    spare_registers_ -= registers_of(rounds_[started_]);
    emitter_.start_loads(roots_of(rounds_[started_].stores));
  }
}

void RegisterEpilogue::write() {
  for (const Round& round : rounds_) {
    for (int row = 0; row < round.results.size(); ++row) {
      const std::vector<Value> results = round.reader(row);
      for (int i = 0; i < length_; ++i) emitter_.code().declare(round.results[row][i], results[i]);
    }
    emitter_.store(round.stores);
    start_loads(registers_of(round) + length_ * static_cast<int>(round.results.size()));
  }
}

}  // namespace ingot::gpu
