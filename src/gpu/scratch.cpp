#include "gpu/scratch.h"

#include <algorithm>

#include "core/sizes/trace.h"

namespace ingot::gpu {

namespace {

/// Integers may be indices that no kernel checks. With places of their own they stay valid when only a
/// stretch of the plan runs.
schedule::MemoryLayout with_lasting_integers(const schedule::Plan& plan, SizeValues sizes) {
  constexpr int64_t kAlignment = 256;
  schedule::MemoryLayout memory = plan.memory_at(sizes);
  for (std::size_t id = 0; id < plan.buffers.size(); ++id) {
    const schedule::Buffer& buffer = plan.buffers[id];
    if (buffer.kind != schedule::Buffer::Kind::Temporary || is_float(buffer.dtype)) continue;
    const auto bytes = static_cast<std::size_t>(buffer.byte_count().at(sizes));
    auto start = static_cast<std::size_t>(round_up(static_cast<int64_t>(memory.blocks.back()), kAlignment));
    if (start + bytes > memory.block_bytes) start = memory.blocks.emplace_back(0);
    memory.offsets[id] = (memory.blocks.size() - 1) * memory.block_bytes + start;
    memory.blocks.back() = start + bytes;
  }
  return memory;
}

}  // namespace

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
    : sizes_(std::move(sizes)),
      memory_(with_lasting_integers(plan, sizes_)),
      fault_(backend.allocate_fault()) {
  const auto add_zeros = [&](std::vector<void*>& addresses, std::size_t size) {
    addresses.push_back(storages_.emplace_back(backend.allocate(size))->address);
    backend.fill_zero(addresses.back(), size);
  };
  for (const ValueType& type : plan.inputs) {
    const std::size_t size = type.at(sizes_).byte_count();
    add_zeros(inputs_, size);
    // A mask of zeros would hide all the work.
    if (is_float(type.dtype) || type.rank() < 2 || size == 0) continue;
    std::vector<std::uint8_t> ones(size);
    for (std::size_t byte = 0; byte < size; byte += size_of(type.dtype)) ones[byte] = 1;
    backend.upload(inputs_.back(), ones.data(), size);
  }
  for (const ValueType& type : plan.outputs) add_zeros(outputs_, type.at(sizes_).byte_count());
  for (const TensorType& type : plan.states) add_zeros(states_, type.byte_count());
  for (const std::size_t size : memory_.blocks) add_zeros(arena_, size);
  addresses_ = {{inputs_, outputs_, states_, arena_}, fault_.device_address};
}

}  // namespace ingot::gpu
