#include <algorithm>
#include <limits>
#include <numeric>

#include "schedule/draft.h"
#include "schedule/occupancy.h"

namespace ingot::schedule {
namespace {

constexpr int64_t kArenaAlignment = 64;

struct Lifetime {
  BufferId buffer = -1;
  std::size_t size = 0;
  int first_stage = std::numeric_limits<int>::max();
  int last_stage = -1;
  /// The most bytes that are alive in any of those stages.
  std::size_t pressure = 0;
  std::size_t offset = 0;
};

std::vector<Lifetime> lifetimes_of_temporaries(const Plan& plan) {
  std::vector<Lifetime> lifetimes(plan.buffers.size());
  for (const Kernel& kernel : plan.kernels) {
    for (const auto& buffers : {kernel.buffers_read(), kernel.buffers_written()}) {
      for (const BufferId id : buffers) {
        if (plan.buffers[id].kind != Buffer::Kind::Temporary) continue;
        Lifetime& lifetime = lifetimes[id];
        lifetime.buffer = id;
        lifetime.size = round_up(plan.buffers[id].byte_count().typical(), kArenaAlignment);
        lifetime.first_stage = std::min(lifetime.first_stage, kernel.stage);
        lifetime.last_stage = std::max(lifetime.last_stage, kernel.stage);
      }
    }
  }
  std::erase_if(lifetimes, [](const Lifetime& lifetime) { return lifetime.buffer < 0; });
  return lifetimes;
}

/// Gives each, in the order given, the lowest offset that is free for its whole life. Returns the arena's
/// size.
std::size_t place_in_order(std::vector<Lifetime>& lifetimes, int stage_count, std::size_t block_bytes) {
  Occupancy occupancy(stage_count, block_bytes);
  std::size_t arena_bytes = 0;
  for (Lifetime& lifetime : lifetimes) {
    lifetime.offset = occupancy.take(lifetime.size, lifetime.first_stage, lifetime.last_stage);
    arena_bytes = std::max(arena_bytes, lifetime.offset + lifetime.size);
  }
  return arena_bytes;
}

std::vector<std::size_t> used_block_sizes(const std::vector<Lifetime>& lifetimes, std::size_t block_bytes) {
  std::vector<std::size_t> sizes;
  for (const Lifetime& lifetime : lifetimes) {
    const std::size_t block = lifetime.offset / block_bytes;
    if (block >= sizes.size()) sizes.resize(block + 1);
    sizes[block] = std::max(sizes[block], lifetime.offset % block_bytes + lifetime.size);
  }
  return sizes;
}

/// Sets each one's pressure, and returns the highest.
std::size_t measure_pressure(std::vector<Lifetime>& lifetimes, int stage_count) {
  std::vector<std::size_t> live_bytes(stage_count + 1);
  for (const Lifetime& lifetime : lifetimes) {
    live_bytes[lifetime.first_stage] += lifetime.size;
    live_bytes[lifetime.last_stage + 1] -= lifetime.size;
  }
  std::partial_sum(live_bytes.begin(), live_bytes.end(), live_bytes.begin());

  // Each round doubles the run of stages that an entry is the peak of. Two runs cover a life.
  for (int run = 1; run <= stage_count; run *= 2) {
    for (Lifetime& lifetime : lifetimes) {
      if (lifetime.last_stage - lifetime.first_stage + 1 < run) continue;
      lifetime.pressure =
          std::max(live_bytes[lifetime.first_stage], live_bytes[lifetime.last_stage + 1 - run]);
    }
    for (int stage = 0; stage + run < stage_count; ++stage) {
      live_bytes[stage] = std::max(live_bytes[stage], live_bytes[stage + run]);
    }
  }
  return live_bytes.front();
}

/// A tensor that is too large for the device gets a block all the same, which the device then refuses.
std::size_t block_size_for(const std::vector<Lifetime>& lifetimes, std::size_t max_allocation_bytes) {
  std::size_t bytes = max_allocation_bytes / kArenaAlignment * kArenaAlignment;
  for (const Lifetime& lifetime : lifetimes) bytes = std::max(bytes, lifetime.size);
  return bytes;
}

void note_places(const std::vector<Lifetime>& lifetimes, MemoryLayout& memory) {
  memory.arena_bytes = 0;
  for (const Lifetime& lifetime : lifetimes) {
    memory.offsets[lifetime.buffer] = lifetime.offset;
    memory.arena_bytes = std::max(memory.arena_bytes, lifetime.offset + lifetime.size);
  }
  memory.blocks = used_block_sizes(lifetimes, memory.block_bytes);
}

}  // namespace

void plan_memory(Plan& plan) {
  MemoryLayout& memory = plan.memory;
  memory.offsets.resize(plan.buffers.size());
  std::vector<Lifetime> lifetimes = lifetimes_of_temporaries(plan);
  if (lifetimes.empty()) return;
  const int stage_count = plan.kernels.back().stage + 1;
  memory.peak_live_bytes = measure_pressure(lifetimes, stage_count);
  memory.block_bytes = block_size_for(lifetimes, plan.max_allocation_bytes);

  // No one greedy order always packs best.
  const auto size = [](const Lifetime& t) { return t.size; };
  const auto area = [](const Lifetime& t) { return t.size * (t.last_stage - t.first_stage + 1); };
  const auto pressure = [](const Lifetime& t) { return t.pressure; };
  memory.arena_bytes = std::numeric_limits<std::size_t>::max();
  for (const auto& priority :
       std::initializer_list<std::function<std::size_t(const Lifetime&)>>{size, pressure, area}) {
    std::stable_sort(lifetimes.begin(), lifetimes.end(),
                     [&](const Lifetime& a, const Lifetime& b) { return priority(a) > priority(b); });
    if (place_in_order(lifetimes, stage_count, memory.block_bytes) < memory.arena_bytes)
      note_places(lifetimes, memory);
    if (memory.arena_bytes == memory.peak_live_bytes) break;
  }

  const auto is_fixed = [&](const Lifetime& t) { return plan.buffers[t.buffer].element_count.is_constant(); };
  if (std::all_of(lifetimes.begin(), lifetimes.end(), is_fixed)) return;
  for (const Lifetime& t : lifetimes) plan.stacking.push_back({t.buffer, t.first_stage, t.last_stage});
  std::stable_sort(plan.stacking.begin(), plan.stacking.end(), [&](const Tenancy& a, const Tenancy& b) {
    return memory.offsets[a.buffer] < memory.offsets[b.buffer];
  });
}

MemoryLayout Plan::memory_at(SizeValues sizes) const {
  MemoryLayout layout = memory;
  if (stacking.empty()) return layout;
  std::vector<Lifetime> lifetimes;
  lifetimes.reserve(stacking.size());
  for (const auto [id, first_stage, last_stage] : stacking) {
    const int64_t bytes =
        buffers[id].element_count.at(sizes) * static_cast<int64_t>(size_of(buffers[id].dtype));
    lifetimes.push_back(
        {id, static_cast<std::size_t>(round_up(bytes, kArenaAlignment)), first_stage, last_stage});
  }
  const int stage_count = kernels.back().stage + 1;
  layout.peak_live_bytes = measure_pressure(lifetimes, stage_count);
  layout.block_bytes = block_size_for(lifetimes, max_allocation_bytes);

  // Each comes to rest on the highest of those before it that share a stage with it.
  std::vector<std::size_t> tops(stage_count);
  for (Lifetime& lifetime : lifetimes) {
    const auto life =
        std::span(tops).subspan(lifetime.first_stage, lifetime.last_stage - lifetime.first_stage + 1);
    lifetime.offset = *std::max_element(life.begin(), life.end());
    const std::size_t room = layout.block_bytes - lifetime.offset % layout.block_bytes;
    if (lifetime.size > room) lifetime.offset += room;
    std::fill(life.begin(), life.end(), lifetime.offset + lifetime.size);
  }
  note_places(lifetimes, layout);
  return layout;
}

}  // namespace ingot::schedule
