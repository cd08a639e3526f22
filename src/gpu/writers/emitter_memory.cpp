// The loads and stores of the Emitter.
#include <algorithm>
#include <map>
#include <tuple>

#include "gpu/writers/emitter.h"

namespace ingot::gpu {

using schedule::Buffer;
using schedule::Expr;
using schedule::Store;

std::vector<Emitter::Vector> Emitter::group(std::span<const Access> accesses) {
  constexpr int64_t kWidestBytes = 16;
  // Accesses that differ only by a constant, by that constant.
  std::map<std::tuple<schedule::BufferId, ExprId, ExprId>, std::map<int64_t, std::size_t>> runs;
  for (std::size_t i = 0; i < accesses.size(); ++i) {
    const Index& position = accesses[i].index;
    const ExprId terms = body_.position(position - position.constant().offset());
    runs[{accesses[i].buffer, terms, accesses[i].mask}][position.constant().offset()] = i;
  }
  std::vector<Vector> vectors;
  for (const auto& entry : runs) {
    const std::map<int64_t, std::size_t>& run = entry.second;
    for (auto next = run.begin(); next != run.end();) {
      const Access& first = accesses[next->second];
      const int64_t start = next->first;
      const int64_t most =
          kWidestBytes / static_cast<int64_t>(size_of(context_.plan.buffers[first.buffer].dtype));
      int64_t present = 1;
      while (present < most && run.contains(start + present)) ++present;
      int64_t width = most;
      while (width > present || start % width != 0 || first.index.common_factor() % width != 0) width /= 2;
      // NVIDIA's Vulkan compiler stores zeros for two bytes that change places.
      if (width == 2 && most == kWidestBytes) width = 1;
      Vector& vector = vectors.emplace_back();
      for (; width > 0; --width) vector.members.push_back(next++->second);
    }
  }
  std::sort(vectors.begin(), vectors.end(),
            [](const Vector& a, const Vector& b) { return a.members[0] < b.members[0]; });
  return vectors;
}

std::vector<std::vector<ExprId>> Emitter::load_vectors(const std::vector<ExprId>& exprs) {
  std::vector<ExprId> loads;
  std::vector<Access> accesses;
  for (const ExprId id : exprs) {
    if (body_[id].kind != Expr::Kind::Load || is_visible(written(id).loaded)) continue;
    loads.push_back(id);
    accesses.push_back({body_[id].buffer, body_[id].index, body_[id].operands[0]});
  }
  std::vector<std::vector<ExprId>> vectors;
  for (const Vector& vector : group(accesses)) {
    std::vector<ExprId>& lanes = vectors.emplace_back();
    for (const std::size_t member : vector.members) lanes.push_back(loads[member]);
  }
  return vectors;
}

Value Emitter::address(schedule::BufferId id, const Index& element) {
  const Buffer& buffer = context_.plan.buffers[id];
  return code_.make(Op::Address, {code_.buffer({id, buffer.kind}), index(element)}, size_of(buffer.dtype));
}

void Emitter::start_load(const std::vector<ExprId>& lanes) {
  const Expr first = body_[lanes[0]];
  const auto bytes = static_cast<int64_t>(lanes.size() * size_of(first.dtype));
  const Value source = address(first.buffer, first.index);
  const Value words = code_.let("words", masked_load(code_, source, bytes, value(first.operands[0])));
  for (int lane = 0; lane < lanes.size(); ++lane)
    written(lanes[lane]).loaded = {{words, lane}, code_.current_block()};
}

Emitter::Readiness Emitter::address_readiness(ExprId load) {
  Readiness latest = Readiness::Early;
  body_[load].for_each_dependency(
      [&](ExprId dependency) { latest = std::max(latest, readiness(dependency)); });
  return latest;
}

Emitter::Readiness Emitter::readiness(ExprId id) {
  for (auto next = static_cast<ExprId>(readiness_.size()); next <= id; ++next) {
    const Expr& expr = body_[next];
    Readiness own = Readiness::Early;
    if (expr.kind == Expr::Kind::Result && !stand_ins_[expr.extent].is_early) own = Readiness::Later;
    if (expr.kind == Expr::Kind::Load) {
      const Buffer::Kind kind = context_.plan.buffers[expr.buffer].kind;
      if (kind != Buffer::Kind::Constant && kind != Buffer::Kind::Input) own = Readiness::AfterAwait;
    }
    readiness_.push_back(std::max(own, address_readiness(next)));
  }
  return readiness_[id];
}

void Emitter::start_early_loads(std::span<const ExprId> roots) {
  for (const std::vector<ExprId>& lanes : load_vectors(unwritten(roots))) {
    if (readiness(lanes[0]) == Readiness::Early && !is_visible(written(lanes[0]).loaded)) start_load(lanes);
  }
}

void Emitter::start_loads(std::span<const ExprId> roots) {
  for (const std::vector<ExprId>& lanes : load_vectors(unwritten(roots))) {
    if (address_readiness(lanes[0]) != Readiness::Later && !is_visible(written(lanes[0]).loaded))
      start_load(lanes);
  }
}

void Emitter::prefetch(std::span<const ExprId> roots) {
  for (const std::vector<ExprId>& lanes : load_vectors(unwritten(roots))) {
    const Expr first = body_[lanes[0]];
    const Buffer::Kind kind = context_.plan.buffers[first.buffer].kind;
    if (kind != Buffer::Kind::Constant && kind != Buffer::Kind::State) continue;
    if (address_readiness(lanes[0]) != Readiness::Early) continue;
    const Value target = address(first.buffer, first.index);
    code_.when(value(first.operands[0]), [&] { code_.emit(Op::Prefetch, {target}); });
  }
}

std::optional<Emitter::VectorLoad> Emitter::as_vector_load(std::span<const ExprId> lanes) {
  const Expr first = body_[lanes[0]];
  const auto width = static_cast<int64_t>(lanes.size());
  if (first.index.constant().offset() % width != 0 || first.index.common_factor() % width != 0)
    return std::nullopt;
  for (int64_t lane = 0; lane < width; ++lane) {
    const Expr& load = body_[lanes[lane]];
    if (load.kind != Expr::Kind::Load || load.buffer != first.buffer || load.operands != first.operands ||
        !(load.index == first.index + lane)) {
      return std::nullopt;
    }
  }
  const Buffer& buffer = context_.plan.buffers[first.buffer];
  const Value start = code_.buffer({first.buffer, buffer.kind});
  const Value element = index(first.index);
  VectorLoad load{code_.make(Op::Address, {start, element}, size_of(buffer.dtype)), value(first.operands[0])};
  if (buffer.element_count.lowest() >= width)
    load.safe_address =
        code_.make(Op::Address, {start, code_.select(load.mask, element, 0)}, size_of(buffer.dtype));
  return load;
}

void Emitter::store(std::span<const Store> given) {
  std::vector<Store> stores(given.begin(), given.end());
  std::vector<Access> accesses;
  for (Store& store : stores) {
    // Packing rounds, so a cast that only rounds would do it twice.
    const Expr& stored = body_[store.value];
    if (stored.kind == Expr::Kind::Cast && is_half(stored.dtype) &&
        register_type(body_[stored.operands[0]].dtype) == Type::Float) {
      store.value = stored.operands[0];
    }
    accesses.push_back({store.buffer, store.index, store.mask});
  }
  evaluate(roots_of(stores));
  for (const Vector& vector : group(accesses)) {
    const Store& first = stores[vector.members[0]];
    const DType dtype = context_.plan.buffers[first.buffer].dtype;
    std::vector<Value> lanes;
    for (const std::size_t member : vector.members) lanes.push_back(value(stores[member].value));
    const Value target = address(first.buffer, first.index);
    code_.when(value(first.mask), [&] {
      code_.emit(Op::Store, {target, pack(code_, dtype, lanes)}, lanes.size() * size_of(dtype));
    });
  }
}

}  // namespace ingot::gpu
