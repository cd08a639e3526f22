#include "gpu/writers/streamed/barriers.h"

#include <algorithm>

#include "core/switches.h"

namespace ingot::gpu {
namespace {

constexpr int kLanes = kWarpgroupThreads / kWarpgroupSubgroups;

}  // namespace

int staying_workgroups(const Capabilities& device) {
  return is_disabled("thresholds") ? 2 : std::max(device.processor_count, 2);
}

int Barriers::add(int count, int arrivals) {
  arrivals_.insert(arrivals_.end(), count, arrivals);
  return first_ + static_cast<int>(arrivals_.size()) - count;
}

void Barriers::init(int cluster) {
  code.when(code.thread() == 0, [&] {
    for (int i = 0; i < arrivals_.size(); ++i) code.emit(Op::InitBarrier, {array, first_ + i}, arrivals_[i]);
    code.emit(Op::PublishBarriers);
  });
  if (cluster > 1) code.emit(Op::ArriveInCluster);
  code.emit(cluster > 1 ? Op::AwaitCluster : Op::SyncWorkgroup);
}

StageRing::StageRing(Barriers& barriers, const Setup& setup)
    : code_(barriers.code),
      array_(barriers.array),
      setup_(setup),
      full_(barriers.add(setup.stages, setup.fillers)),
      empty_(barriers.add(setup.stages, setup.readers * kWarpgroupSubgroups * setup.cluster)) {}

StageRing::Cursor StageRing::start() {
  return {setup_.stages == 1 ? 0 : code_.variable("stage", 0), code_.variable("lap", 0)};
}

void StageRing::advance(const Cursor& cursor) {
  if (setup_.stages == 1) return code_.assign(cursor.lap, cursor.lap ^ 1);
  const Value wraps = code_.let("wraps", cursor.stage == setup_.stages - 1);
  code_.assign(cursor.lap, code_.select(wraps, cursor.lap ^ 1, cursor.lap));
  code_.assign(cursor.stage, code_.select(wraps, 0, cursor.stage + 1));
}

void StageRing::skip(const Cursor& cursor, Value count) {
  const Value place = code_.let("place", cursor.stage + code_.convert(Type::Int, count));
  code_.assign(cursor.lap, cursor.lap ^ (place / setup_.stages & 1));
  code_.assign(cursor.stage, place % setup_.stages);
}

// A new barrier acts as if an odd phase had ended, so every stage starts empty.
void StageRing::await_empty(const Cursor& cursor) {
  code_.emit(Op::AwaitBarrier, {array_, cursor.stage + empty_, cursor.lap ^ 1});
}

void StageRing::await_full(const Cursor& cursor) {
  code_.emit(Op::AwaitBarrier, {array_, full(cursor), cursor.lap});
}

void StageRing::release(Value stage) {
  const Value lane = code_.thread() % kLanes;
  code_.when(lane < setup_.cluster, [&] {
    if (setup_.cluster == 1) return code_.emit(Op::Arrive, {array_, stage + empty_});
    code_.emit(Op::ArriveAt, {array_, stage + empty_, lane});
  });
}

Turns::Turns(Barriers& barriers, int teams)
    : code_(barriers.code),
      array_(barriers.array),
      teams_(teams),
      first_(barriers.add(teams, kWarpgroupSubgroups)) {}

void Turns::join(Value team) {
  team_ = team;
  parity_ = code_.variable("turn", code_.select(team == 0, 1, 0));
}

void Turns::take() {
  code_.emit(Op::AwaitBarrier, {array_, team_ + first_, parity_});
  code_.assign(parity_, parity_ ^ 1);
}

void Turns::pass() {
  code_.when(code_.thread() % kLanes == 0, [&] {
    code_.emit(Op::Arrive, {array_, (team_ + 1) % teams_ + first_});
  });
}

void deal_jobs(Builder& code, int teams, int producer_registers, const Builder::Block& produce,
               const std::function<void(Value team)>& consume) {
  // A thread starts with an equal share of the processor's registers, and all counts are multiples of 8.
  constexpr int kRegistersPerLane = (64 << 10) / kWarpgroupThreads;
  const int in_all = kRegistersPerLane / (teams + 1) / 8 * 8 * (teams + 1);
  const Value warpgroup = code.let("warpgroup", code.make(Op::Warpgroup));
  code.when(
      warpgroup == 0,
      [&] {
        code.emit(Op::ReleaseRegisters, {}, producer_registers);
        produce();
      },
      [&] {
        code.emit(Op::ClaimRegisters, {}, (in_all - producer_registers) / teams / 8 * 8);
        consume(code.let("team", warpgroup - 1));
      });
}

}  // namespace ingot::gpu
