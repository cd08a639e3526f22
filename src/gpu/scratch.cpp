#include "gpu/scratch.h"

#include <algorithm>

#include "core/sizes/trace.h"

namespace ingot::gpu {

std::vector<int64_t> sizes_for_tuning(const schedule::Plan& plan, const SizeTrace* trace) {
  if (trace == nullptr) return {};
  const auto bytes_at = [&](SizeValues sizes) {
    std::size_t bytes = plan.memory_at(sizes).arena_bytes;
    for (const auto* types : {&plan.inputs, &plan.outputs}) {
      for (const ValueType& type : *types) bytes += type.at(sizes).byte_count();
    }
    return bytes;
  };
  constexpr std::size_t kBytesAlwaysSpared = std::size_t{512} << 20;
  const std::size_t room =
      std::min(plan.max_allocation_bytes, std::max(kBytesAlwaysSpared, 2 * bytes_at(trace->traced_values())));
  const bool is_typical_usable =
      trace->domain().admits(trace->typical_values()) && bytes_at(trace->typical_values()) <= room;
  return is_typical_usable ? trace->typical_values() : trace->traced_values();
}

Scratch::Scratch(GpuBackend& backend, const schedule::Plan& plan, std::vector<int64_t> sizes)
    : sizes_(std::move(sizes)), memory_(plan.memory_at(sizes_)), fault_(backend.allocate_fault()) {
  const auto add_zeros = [&](std::vector<void*>& addresses, std::size_t size) {
    addresses.push_back(storages_.emplace_back(backend.allocate(size))->address);
    backend.fill_zero(addresses.back(), size);
  };
  for (const ValueType& type : plan.inputs) add_zeros(inputs_, type.at(sizes_).byte_count());
  for (const ValueType& type : plan.outputs) add_zeros(outputs_, type.at(sizes_).byte_count());
  for (const TensorType& type : plan.states) add_zeros(states_, type.byte_count());
  for (const std::size_t size : memory_.blocks) add_zeros(arena_, size);
  addresses_ = {{inputs_, outputs_, states_, arena_}, fault_.device_address};
}

}  // namespace ingot::gpu
