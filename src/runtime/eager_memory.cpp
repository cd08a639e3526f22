#include <algorithm>
#include <bit>
#include <map>
#include <mutex>

#include "core/device_use.h"
#include "core/fork.h"
#include "ingot/error.h"
#include "ingot_internal/eager.h"
#include "runtime/queue.h"

namespace ingot::runtime {
namespace {

using Block = std::shared_ptr<const Storage>;

/// Nothing is queued on the CPU, and its allocator is quick.
class HostMemory final : public EagerMemory {
 public:
  Block allocate(std::size_t size) override { return Device::cpu().backend().allocate(size); }
  Block adopt(Block storage) override { return storage; }
  void finish() override { Queue::finish(Device::cpu()); }
  void empty_cache() override { Device::cpu().empty_cache(); }
};

class CachingMemory final : public EagerMemory {
 public:
  explicit CachingMemory(Device device) : device_(device) {}

  Block allocate(std::size_t size) override {
    Backend& backend = usable_backend(device_);
    // At most an eighth more, so that sizes that creep up find their blocks again.
    const std::size_t step = std::max<std::size_t>(std::bit_floor(size) / 8, 512);
    const std::size_t rounded = std::max(size, (size + step - 1) / step * step);
    Blocks::node_type spare = take_spare(rounded);
    if (spare) return lend(std::move(spare), size);
    if (holds_too_much()) drop_spares();
    try {
      return lend(node_for(rounded, backend.allocate(rounded)), size);
    } catch (const Error&) {
      drop_spares();
      return lend(node_for(size, backend.allocate(size)), size);
    }
  }

  Block adopt(Block storage) override {
    const std::size_t size = storage->size;
    return lend(node_for(kForeign, std::move(storage)), size);
  }

  void finish() override {
    // Only what was dropped before the wait is sure to be idle after it.
    Blocks idle;
    while (Blocks::node_type foreign = take_spare(kForeign)) idle.insert(std::move(foreign));
    Queue::finish(device_);
  }

  void empty_cache() override {
    drop_spares();
    device_.empty_cache();
  }

 private:
  /// By size. A lent block keeps its node, so that giving it back cannot fail.
  using Blocks = std::multimap<std::size_t, Block>;
  /// In place of the size of an adopted block, which others may hold too.
  static constexpr std::size_t kForeign = SIZE_MAX;

  struct Loan {
    Loan(CachingMemory& memory, Blocks::node_type node) : memory(memory), node(std::move(node)) {}
    Loan(const Loan&) = delete;
    Loan& operator=(const Loan&) = delete;
    ~Loan() { memory.give_back(std::move(node)); }
    CachingMemory& memory;
    Blocks::node_type node;
  };

  static Blocks::node_type node_for(std::size_t key, Block block) {
    Blocks one{{key, std::move(block)}};
    return one.extract(one.begin());
  }

  Block lend(Blocks::node_type node, std::size_t size) {
    void* const address = node.mapped()->address;
    return std::make_shared<const Storage>(
        Storage{device_, address, size, std::make_shared<Loan>(*this, std::move(node))});
  }

  void give_back(Blocks::node_type node) noexcept {
    // A child shares the driver's files with its parent, whose memory it would free.
    if (is_lost_to_fork(device_)) {
      std::ignore = new (std::nothrow) Blocks::node_type(std::move(node));
      return;
    }
    const std::scoped_lock lock(mutex_);
    spare_bytes_ += node.mapped()->size;
    // The latest is taken first, since the cache may still hold it.
    const auto place = spares_.lower_bound(node.key());
    spares_.insert(place, std::move(node));
  }

  Blocks::node_type take_spare(std::size_t key) {
    const std::scoped_lock lock(mutex_);
    const auto found = spares_.lower_bound(key);
    if (found == spares_.end() || found->first != key) return {};
    spare_bytes_ -= found->second->size;
    return spares_.extract(found);
  }

  /// More than twice the most that was ever in use at once.
  bool holds_too_much() {
    constexpr std::size_t kLittleBytes = 256 << 20;
    const std::size_t allocated = device_.memory_use().allocated_bytes;
    const std::scoped_lock lock(mutex_);
    most_in_use_ = std::max(most_in_use_, allocated - std::min(allocated, spare_bytes_));
    return spare_bytes_ > std::max(kLittleBytes, 2 * most_in_use_);
  }

  void drop_spares() {
    Blocks idle;
    {
      const std::scoped_lock lock(mutex_);
      idle.swap(spares_);
      spare_bytes_ = 0;
    }
    Queue::finish(device_);
  }

  Device device_;
  std::mutex mutex_;
  Blocks spares_;
  std::size_t spare_bytes_ = 0;
  std::size_t most_in_use_ = 0;
};

}  // namespace

EagerMemory& EagerMemory::on(Device device) {
  static auto& host = *new HostMemory;
  if (device == Device::cpu()) return host;
  static auto& mutex = *new std::mutex;
  static auto& memories = *new std::map<const Backend*, CachingMemory>;
  Backend& backend = usable_backend(device);
  const std::scoped_lock lock(mutex);
  return memories.try_emplace(&backend, device).first->second;
}

}  // namespace ingot::runtime
