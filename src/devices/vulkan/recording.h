#pragma once

#include <memory>
#include <span>
#include <vector>

#include "devices/vulkan/heap.h"
#include "devices/vulkan/pipelines.h"

namespace ingot::vulkan {

struct Dispatch {
  std::shared_ptr<const Pipeline> pipeline;
  std::array<uint32_t, 2> grid;
  std::vector<Argument> pushed;
  std::vector<Argument> tabled;
  int stage;
};

/// Dispatches in one command buffer, which is recorded again only when a pushed address changes.
class Recording {
 public:
  enum class Timing : std::uint8_t { None, Whole, EachDispatch };

  Recording(Gpu& gpu, Heap& tables, std::vector<Dispatch> dispatches, Timing timing = Timing::None);

  const std::vector<Dispatch>& dispatches() const { return dispatches_; }
  /// `addresses` has one entry for each buffer of the plan. Returns when the device has finished.
  void run(std::span<const VkDeviceAddress> addresses);
  /// Throws BadInput if the last run met an index out of range.
  void check_indices();
  /// Of the last run: one number, or one for each dispatch. The device must have timestamps.
  std::vector<double> microseconds() const;

 private:
  uint64_t value_of(const Argument& argument, std::size_t table_entry) const;
  void record();
  void fill_table();
  uint32_t timestamp_count() const;

  Gpu& gpu_;
  std::vector<Dispatch> dispatches_;
  Timing timing_;
  bool reports_errors_ = false;
  /// The IndexError, then the tabled arguments of every dispatch.
  std::shared_ptr<const Place> table_;
  std::vector<bool> is_pushed_;
  /// What the commands and the table were made for; empty until they are.
  std::vector<VkDeviceAddress> addresses_;
  bool is_recorded_ = false;
  Owned<VkQueryPool, &Api::DestroyQueryPool> timestamps_;
  Commands commands_;
};

}  // namespace ingot::vulkan
