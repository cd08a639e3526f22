#include <algorithm>
#include <limits>

#include "schedule/draft.h"

namespace ingot::schedule {
namespace {

constexpr int64_t kArenaAlignment = 64;

struct Lifetime {
  BufferId buffer = -1;
  std::size_t size = 0;
  int first_stage = std::numeric_limits<int>::max();
  int last_stage = -1;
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
        lifetime.size = round_up(static_cast<int64_t>(plan.buffers[id].byte_count()), kArenaAlignment);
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
std::size_t place_in_order(std::vector<Lifetime>& lifetimes, int stage_count) {
  using Span = std::pair<std::size_t, std::size_t>;
  std::vector<std::vector<Span>> taken(stage_count);
  std::vector<Span> obstacles;
  std::size_t arena_bytes = 0;
  for (Lifetime& lifetime : lifetimes) {
    obstacles.clear();
    for (int stage = lifetime.first_stage; stage <= lifetime.last_stage; ++stage) {
      obstacles.insert(obstacles.end(), taken[stage].begin(), taken[stage].end());
    }
    std::sort(obstacles.begin(), obstacles.end());
    lifetime.offset = 0;
    for (const auto& [begin, end] : obstacles) {
      if (begin >= lifetime.offset + lifetime.size) break;
      lifetime.offset = std::max(lifetime.offset, end);
    }
    const Span span{lifetime.offset, lifetime.offset + lifetime.size};
    for (int stage = lifetime.first_stage; stage <= lifetime.last_stage; ++stage) {
      // Joining neighbours keeps the lists short when many tensors are alive.
      auto& spans = taken[stage];
      const auto before =
          std::find_if(spans.begin(), spans.end(), [&](Span s) { return s.second == span.first; });
      if (before != spans.end()) {
        before->second = span.second;
      } else {
        spans.push_back(span);
      }
    }
    arena_bytes = std::max(arena_bytes, span.second);
  }
  return arena_bytes;
}

}  // namespace

void plan_memory(Plan& plan) {
  std::vector<Lifetime> lifetimes = lifetimes_of_temporaries(plan);
  if (lifetimes.empty()) return;
  const int stage_count = plan.kernels.back().stage + 1;
  std::vector<std::size_t> live_bytes(stage_count);
  for (const Lifetime& lifetime : lifetimes) {
    for (int stage = lifetime.first_stage; stage <= lifetime.last_stage; ++stage)
      live_bytes[stage] += lifetime.size;
  }
  plan.peak_live_bytes = *std::max_element(live_bytes.begin(), live_bytes.end());

  // No one greedy order always packs best.
  const auto size = [](const Lifetime& t) { return t.size; };
  const auto area = [](const Lifetime& t) { return t.size * (t.last_stage - t.first_stage + 1); };
  const auto pressure = [&](const Lifetime& t) {
    return *std::max_element(live_bytes.begin() + t.first_stage, live_bytes.begin() + t.last_stage + 1);
  };
  plan.arena_bytes = std::numeric_limits<std::size_t>::max();
  for (const auto& priority :
       std::initializer_list<std::function<std::size_t(const Lifetime&)>>{size, pressure, area}) {
    std::stable_sort(lifetimes.begin(), lifetimes.end(),
                     [&](const Lifetime& a, const Lifetime& b) { return priority(a) > priority(b); });
    const std::size_t arena_bytes = place_in_order(lifetimes, stage_count);
    if (arena_bytes >= plan.arena_bytes) continue;
    plan.arena_bytes = arena_bytes;
    for (const Lifetime& lifetime : lifetimes) plan.buffers[lifetime.buffer].offset = lifetime.offset;
    if (arena_bytes == plan.peak_live_bytes) break;
  }
}

}  // namespace ingot::schedule
