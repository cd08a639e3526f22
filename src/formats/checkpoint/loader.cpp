#include "formats/checkpoint/loader.h"

#include <algorithm>
#include <atomic>
#include <exception>
#include <functional>
#include <mutex>
#include <system_error>
#include <thread>

#include "core/backend.h"
#include "core/device_use.h"
#include "core/os.h"
#include "core/progress.h"
#include "formats/checkpoint/limits.h"

namespace ingot::checkpoint {
namespace {

/// The share of a record that one job checks or copies.
constexpr std::size_t kPieceBytes = 8 * limits::kMiB;
/// Neighbours in a file share one allocation and one transfer, up to this size.
constexpr std::size_t kSlabBytes = 128 * limits::kMiB;
constexpr std::size_t kSlabGapBytes = 8192;
constexpr std::size_t kSlabAlignment = 64;
/// With two, one allocates while the other transfers.
constexpr std::size_t kUploadLanes = 2;
/// Enough to reach the memory's bandwidth, and leaves cores to the transfers.
constexpr std::size_t kMostLoadThreads = 8;

/// Starts the jobs in order, stops at the first failure and throws it.
void run_jobs(const std::vector<std::function<void()>>& jobs, std::size_t thread_count) {
  Progress progress("reading", jobs.size());
  std::atomic<std::size_t> next = 0;
  std::mutex mutex;
  std::exception_ptr failure;
  const auto work = [&] {
    try {
      for (std::size_t index = next++; index < jobs.size(); index = next++) {
        jobs[index]();
        progress.advance();
      }
    } catch (...) {
      next = jobs.size();
      const std::lock_guard lock(mutex);
      if (!failure) failure = std::current_exception();
    }
  };
  std::vector<std::thread> helpers;
  while (helpers.size() + 1 < std::min(thread_count, jobs.size())) {
    try {
      helpers.emplace_back(work);
    } catch (const std::exception&) {
      break;  // fewer threads only take longer
    }
  }
  work();
  for (std::thread& helper : helpers) helper.join();
  if (failure) std::rethrow_exception(failure);
}

class RecordLoader {
 public:
  RecordLoader(const std::vector<LoadRequest>& requests, Mapping mapping, bool verify)
      : requests_(requests),
        mapping_(mapping),
        verify_(verify),
        storages_(requests.size()),
        piece_crcs_(requests.size()) {}

  std::vector<std::shared_ptr<const Storage>> run() && {
    for (std::size_t lane = 0; lane < kUploadLanes; ++lane) jobs_.emplace_back([this] { upload_slabs(); });
    std::size_t total = 0;
    for (const std::size_t index : in_file_order()) {
      plan(index);
      total += record(index).size;
    }
    run_jobs(jobs_, total < kPieceBytes ? 1 : std::min<std::size_t>(os::core_count() + 1, kMostLoadThreads));
    for (std::size_t index = 0; index < requests_.size(); ++index) check_pieces(index);
    return std::move(storages_);
  }

 private:
  struct Slab {
    Device device;
    const char* begin;
    std::size_t size;
    std::vector<std::size_t> members;
  };

  const Record& record(std::size_t index) const { return *requests_[index].record; }
  const char* source(std::size_t index) const { return record(index).stored.bytes.data(); }

  std::vector<std::size_t> in_file_order() const {
    std::vector<std::size_t> order(requests_.size());
    for (std::size_t index = 0; index < order.size(); ++index) order[index] = index;
    std::sort(order.begin(), order.end(), [&](std::size_t left, std::size_t right) {
      return std::less<>()(source(left), source(right));
    });
    return order;
  }

  void plan(std::size_t index) {
    const Device device = requests_[index].device;
    if (!record(index).is_plain() || record(index).size == 0) {
      jobs_.emplace_back([this, index] { decode_and_move(index); });
    } else if (device != Device::cpu()) {
      add_to_slab(index);
      plan_pieces(index, nullptr);
    } else if (can_map(index)) {
      set_storage(index, const_cast<char*>(source(index)), record(index).stored.owner);
      plan_pieces(index, nullptr);
    } else {
      const auto memory = allocate_for_host(device, record(index).size);
      set_storage(index, memory->address, memory);
      plan_pieces(index, static_cast<char*>(memory->address));
    }
  }

  bool can_map(std::size_t index) const {
    const bool aligned =
        reinterpret_cast<std::uintptr_t>(source(index)) % size_of(record(index).element) == 0;
    return mapping_ == Mapping::Always || (mapping_ == Mapping::IfAligned && aligned);
  }

  void set_storage(std::size_t index, void* address, std::shared_ptr<const void> owner) {
    storages_[index] = std::make_shared<const Storage>(
        Storage{requests_[index].device, address, record(index).size, std::move(owner)});
  }

  void decode_and_move(std::size_t index) {
    const auto host = decode(record(index), verify_);
    const auto size = static_cast<std::int64_t>(host->size);
    const Tensor moved = Tensor(host, DType::UInt8, {size}, {1}).to(requests_[index].device);
    set_storage(index, moved.data(), moved.storage());
  }

  /// Adds the jobs that compute a record's checksum, and copy it if there is a `target`.
  void plan_pieces(std::size_t index, char* target) {
    const bool check = verify_ && record(index).crc != 0;
    if (!check && target == nullptr) return;
    const std::size_t count = (record(index).size + kPieceBytes - 1) / kPieceBytes;
    if (check) piece_crcs_[index].resize(count);
    for (std::size_t piece = 0; piece < count; ++piece) {
      jobs_.emplace_back([this, index, target, check, piece] {
        const std::string_view bytes = record(index).stored.bytes.substr(piece * kPieceBytes, kPieceBytes);
        if (target != nullptr) std::memcpy(target + piece * kPieceBytes, bytes.data(), bytes.size());
        if (check) piece_crcs_[index][piece] = crc32_of(bytes);
      });
    }
  }

  void check_pieces(std::size_t index) const {
    const std::vector<std::uint32_t>& crcs = piece_crcs_[index];
    if (crcs.empty()) return;
    std::uint32_t crc = crcs[0];
    for (std::size_t piece = 1; piece < crcs.size(); ++piece) {
      crc = crc32_join(crc, crcs[piece], std::min(kPieceBytes, record(index).size - piece * kPieceBytes));
    }
    check_crc(record(index), crc);
  }

  bool continues(const Slab& slab, std::size_t index) const {
    if (slab.device != requests_[index].device) return false;
    if (record(slab.members[0]).stored.owner != record(index).stored.owner) return false;
    const auto offset = static_cast<std::size_t>(source(index) - slab.begin);
    return offset >= slab.size && offset - slab.size <= kSlabGapBytes && offset % kSlabAlignment == 0 &&
           offset + record(index).size <= kSlabBytes;
  }

  void add_to_slab(std::size_t index) {
    if (slabs_.empty() || !continues(slabs_.back(), index)) {
      slabs_.push_back({requests_[index].device, source(index), 0, {}});
    }
    Slab& slab = slabs_.back();
    slab.size = source(index) - slab.begin + record(index).size;
    slab.members.push_back(index);
  }

  void upload_slabs() {
    for (std::size_t number = next_slab_++; number < slabs_.size(); number = next_slab_++) {
      const Slab& slab = slabs_[number];
      const auto memory = allocate_for_host(slab.device, slab.size);
      slab.device.backend().upload(memory->address, slab.begin, slab.size);
      for (const std::size_t index : slab.members) {
        set_storage(index, static_cast<char*>(memory->address) + (source(index) - slab.begin), memory);
      }
    }
  }

  const std::vector<LoadRequest>& requests_;
  Mapping mapping_;
  bool verify_;
  std::vector<std::shared_ptr<const Storage>> storages_;
  std::vector<std::vector<std::uint32_t>> piece_crcs_;
  std::vector<Slab> slabs_;
  std::atomic<std::size_t> next_slab_ = 0;
  std::vector<std::function<void()>> jobs_;
};

}  // namespace

std::vector<std::shared_ptr<const Storage>> load_records(const std::vector<LoadRequest>& requests,
                                                         Mapping mapping, bool verify) {
  return RecordLoader(requests, mapping, verify).run();
}

}  // namespace ingot::checkpoint
