#include "core/device_use.h"

#include "core/backend.h"
#include "core/fail.h"
#include "core/fork.h"

namespace ingot {

bool is_lost_to_fork(Device device) {
  return was_forked_after_gpu_start() && device.backend().capabilities().is_gpu;
}

Backend& usable_backend(Device device) {
  if (is_lost_to_fork(device)) fail_device("{} cannot be used: {}", device.backend().name(), kGpusLostToFork);
  return device.backend();
}

std::shared_ptr<const Storage> allocate_for_host(Device device, std::size_t size) {
  using Block = std::shared_ptr<const Storage>;
  Block block = usable_backend(device).allocate(size);
  if (!device.backend().capabilities().is_gpu) return block;
  void* const address = block->address;
  // A child shares the driver's files with its parent, whose memory it would free.
  const std::shared_ptr<const Block> owner(new Block(std::move(block)), [device](const Block* held) {
    if (!is_lost_to_fork(device)) delete held;
  });
  return std::make_shared<const Storage>(Storage{device, address, size, owner});
}

}  // namespace ingot
