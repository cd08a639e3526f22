#include "devices/vulkan/transfers.h"

#include <algorithm>
#include <cstring>

namespace ingot::vulkan {
namespace {

constexpr std::size_t kPieceBytes = 4 << 20;

void start_copy(Commands& commands, VkBuffer destination, VkBuffer source, const VkBufferCopy& region) {
  api().CmdCopyBuffer(commands.begin(), source, destination, 1, &region);
  commands.end();
  commands.submit();
}

}  // namespace

Transfers::Transfers(Gpu& gpu, Heap& tensors)
    : tensors_(tensors), staging_(gpu, Heap::Use::Staging), lanes_{{{Commands(gpu)}, {Commands(gpu)}}} {}

Transfers::Lane& Transfers::idle_lane(std::size_t offset) {
  Lane& lane = lanes_[offset / kPieceBytes % lanes_.size()];
  if (!lane.staging) lane.staging = staging_.allocate(kPieceBytes);
  lane.commands.wait();
  return lane;
}

void Transfers::upload(VkDeviceAddress destination, const std::byte* source, std::size_t size) {
  if (size == 0) return;
  const Place to = tensors_.locate(destination, size);
  if (to.host != nullptr) {
    std::memcpy(to.host, source, size);
    return;
  }
  const std::scoped_lock lock(mutex_);
  for (std::size_t done = 0; done < size; done += kPieceBytes) {
    const std::size_t piece = std::min(kPieceBytes, size - done);
    Lane& lane = idle_lane(done);
    std::memcpy(lane.staging->host, source + done, piece);
    start_copy(lane.commands, to.buffer, lane.staging->buffer,
               {lane.staging->offset, to.offset + done, piece});
  }
  for (Lane& lane : lanes_) lane.commands.wait();
}

void Transfers::download(std::byte* destination, VkDeviceAddress source, std::size_t size) {
  constexpr std::size_t kLargestUncachedRead = 4096;
  if (size == 0) return;
  const Place from = tensors_.locate(source, size);
  if (from.host != nullptr && (tensors_.is_host_cached() || size <= kLargestUncachedRead)) {
    std::memcpy(destination, from.host, size);
    return;
  }
  const std::scoped_lock lock(mutex_);
  const auto request = [&](std::size_t offset) {
    Lane& lane = idle_lane(offset);
    start_copy(lane.commands, lane.staging->buffer, from.buffer,
               {from.offset + offset, lane.staging->offset, std::min(kPieceBytes, size - offset)});
  };
  request(0);
  for (std::size_t done = 0; done < size; done += kPieceBytes) {
    if (done + kPieceBytes < size) request(done + kPieceBytes);
    std::memcpy(destination + done, idle_lane(done).staging->host, std::min(kPieceBytes, size - done));
  }
}

void Transfers::copy(VkDeviceAddress destination, VkDeviceAddress source, std::size_t size) {
  if (size == 0 || destination == source) return;
  const Place to = tensors_.locate(destination, size);
  const Place from = tensors_.locate(source, size);
  if (tensors_.is_host_cached()) {
    std::memmove(to.host, from.host, size);
  } else if (destination + size <= source || source + size <= destination) {
    copy_apart(to, from, size);
  } else {
    const std::shared_ptr<const Place> relay = tensors_.allocate(size);
    copy_apart(*relay, from, size);
    copy_apart(to, *relay, size);
  }
}

void Transfers::copy_apart(const Place& destination, const Place& source, std::size_t size) {
  const std::scoped_lock lock(mutex_);
  start_copy(lanes_[0].commands, destination.buffer, source.buffer,
             {source.offset, destination.offset, size});
  lanes_[0].commands.wait();
}

void Transfers::fill_zero(VkDeviceAddress destination, std::size_t size) {
  if (size == 0) return;
  const Place to = tensors_.locate(destination, size);
  if (to.host != nullptr) {
    std::memset(to.host, 0, size);
    return;
  }
  // The device fills whole words only.
  constexpr std::array<std::byte, 4> kWord{};
  const std::size_t head = std::min<std::size_t>(size, -to.offset % kWord.size());
  const std::size_t tail = (size - head) % kWord.size();
  upload(destination, kWord.data(), head);
  upload(destination + size - tail, kWord.data(), tail);
  if (head + tail == size) return;
  const std::scoped_lock lock(mutex_);
  Commands& commands = lanes_[0].commands;
  api().CmdFillBuffer(commands.begin(), to.buffer, to.offset + head, size - head - tail, 0);
  commands.end();
  commands.submit();
  commands.wait();
}

}  // namespace ingot::vulkan
