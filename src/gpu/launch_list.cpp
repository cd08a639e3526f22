#include "gpu/launch_list.h"

#include <algorithm>

namespace ingot::gpu {

std::uint64_t Argument::resolve(const Addresses& addresses) const {
  const void* start = nullptr;
  switch (base) {
    case Base::None: break;
    case Base::Input: start = addresses.bindings.inputs[slot]; break;
    case Base::Output: start = addresses.bindings.outputs[slot]; break;
    case Base::State: start = addresses.bindings.states[slot]; break;
    case Base::Arena: start = addresses.bindings.arena[slot]; break;
    case Base::Fault: start = addresses.fault; break;
  }
  return reinterpret_cast<std::uintptr_t>(start) + offset;
}

std::vector<LaunchSpan> submissions_of(LaunchSpan launches) {
  constexpr double kMostSeconds = 0.1;
  std::vector<LaunchSpan> submissions;
  std::size_t first = 0;
  double seconds = 0;
  for (std::size_t next = 0; next < launches.size(); seconds += launches[next++].seconds) {
    if (next == first || seconds + launches[next].seconds <= kMostSeconds) continue;
    submissions.push_back(launches.subspan(first, next - first));
    first = next;
    seconds = 0;
  }
  submissions.push_back(launches.subspan(first));
  return submissions;
}

bool AddressWatch::has_changed(const Addresses& addresses) {
  const Bindings& bindings = addresses.bindings;
  const auto groups = {bindings.inputs, bindings.outputs, bindings.states, bindings.arena,
                       std::span<void* const>(&addresses.fault, 1)};
  std::size_t count = 0;
  for (const auto group : groups) count += group.size();
  bool changed = count != last_.size();
  last_.resize(count);
  auto slot = last_.begin();
  for (const auto group : groups) {
    changed |= !std::equal(group.begin(), group.end(), slot);
    slot = std::copy(group.begin(), group.end(), slot);
  }
  return changed;
}

}  // namespace ingot::gpu
