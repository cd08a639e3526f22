#include "devices/vulkan/recording.h"

#include <algorithm>
#include <cstring>

namespace ingot::vulkan {
namespace {

constexpr std::size_t kFirstTableEntry = 4;
static_assert(sizeof(codegen::IndexError) <= kFirstTableEntry * sizeof(uint64_t));

void separate_stages(VkCommandBuffer commands) {
  const VkMemoryBarrier barrier{.sType = VK_STRUCTURE_TYPE_MEMORY_BARRIER,
                                .srcAccessMask = VK_ACCESS_SHADER_WRITE_BIT,
                                .dstAccessMask = VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_SHADER_WRITE_BIT};
  api().CmdPipelineBarrier(commands, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT,
                           VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, 0, 1, &barrier, 0, nullptr, 0, nullptr);
}

}  // namespace

Recording::Recording(Gpu& gpu, Heap& tables, std::vector<Dispatch> dispatches, Timing timing)
    : gpu_(gpu), dispatches_(std::move(dispatches)), timing_(timing), timestamps_(gpu), commands_(gpu) {
  const auto is_errors = [](const Argument& argument) { return argument.kind == Argument::Kind::Errors; };
  std::size_t entries = kFirstTableEntry;
  for (const Dispatch& dispatch : dispatches_) {
    entries += dispatch.tabled.size();
    reports_errors_ = reports_errors_ ||
                      std::any_of(dispatch.pushed.begin(), dispatch.pushed.end(), is_errors) ||
                      std::any_of(dispatch.tabled.begin(), dispatch.tabled.end(), is_errors);
  }
  table_ = tables.allocate(entries * sizeof(uint64_t));
  std::memset(table_->host, 0, sizeof(codegen::IndexError));
  if (timing == Timing::None) return;
  const VkQueryPoolCreateInfo info{.sType = VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO,
                                   .queryType = VK_QUERY_TYPE_TIMESTAMP,
                                   .queryCount = timestamp_count()};
  check(api().CreateQueryPool(gpu.handle(), &info, nullptr, timestamps_.out()), "preparing to time kernels");
}

uint32_t Recording::timestamp_count() const {
  return timing_ == Timing::Whole ? 2 : static_cast<uint32_t>(dispatches_.size()) + 1;
}

uint64_t Recording::value_of(const Argument& argument, std::size_t table_entry) const {
  switch (argument.kind) {
    case Argument::Kind::Buffer: return addresses_[argument.value];
    case Argument::Kind::Number: return argument.value;
    case Argument::Kind::Errors: return table_->address;
    case Argument::Kind::Table: break;
  }
  return table_->address + table_entry * sizeof(uint64_t);
}

void Recording::fill_table() {
  auto* entry = reinterpret_cast<uint64_t*>(table_->host) + kFirstTableEntry;
  for (const Dispatch& dispatch : dispatches_) {
    for (const Argument& argument : dispatch.tabled) *entry++ = value_of(argument, 0);
  }
}

void Recording::record() {
  const Api& vk = api();
  VkCommandBuffer commands = commands_.begin();
  uint32_t stamps = 0;
  const auto stamp = [&] {
    vk.CmdWriteTimestamp(commands, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, timestamps_.get(), stamps++);
  };
  if (timing_ != Timing::None) {
    vk.CmdResetQueryPool(commands, timestamps_.get(), 0, timestamp_count());
    stamp();
  }
  const bool overlaps = gpu_.features().overlaps_kernels && timing_ != Timing::EachDispatch;
  is_pushed_.assign(addresses_.size(), false);
  std::size_t table_entry = kFirstTableEntry;
  std::vector<uint64_t> values;
  const Dispatch* previous = nullptr;
  for (const Dispatch& dispatch : dispatches_) {
    if (previous != nullptr && (previous->stage != dispatch.stage || !overlaps)) separate_stages(commands);
    if (previous == nullptr || previous->pipeline != dispatch.pipeline) {
      vk.CmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, dispatch.pipeline->get());
    }
    values.clear();
    for (const Argument& argument : dispatch.pushed) {
      values.push_back(value_of(argument, table_entry));
      if (argument.kind == Argument::Kind::Buffer) is_pushed_[argument.value] = true;
    }
    vk.CmdPushConstants(commands, gpu_.layout(), VK_SHADER_STAGE_COMPUTE_BIT, 0,
                        static_cast<uint32_t>(values.size() * sizeof(uint64_t)), values.data());
    vk.CmdDispatch(commands, dispatch.grid[0], dispatch.grid[1], 1);
    if (timing_ == Timing::EachDispatch) stamp();
    table_entry += dispatch.tabled.size();
    previous = &dispatch;
  }
  if (timing_ == Timing::Whole) stamp();
  commands_.end();
  is_recorded_ = true;
}

void Recording::run(std::span<const VkDeviceAddress> addresses) {
  if (!is_recorded_ || !std::equal(addresses.begin(), addresses.end(), addresses_.begin())) {
    for (std::size_t id = 0; is_recorded_ && id < addresses.size(); ++id) {
      is_recorded_ = !is_pushed_[id] || addresses[id] == addresses_[id];
    }
    addresses_.assign(addresses.begin(), addresses.end());
    fill_table();
    if (!is_recorded_) record();
  }
  commands_.submit();
  commands_.wait();
}

void Recording::check_indices() {
  if (reports_errors_) reinterpret_cast<codegen::IndexError*>(table_->host)->check();
}

std::vector<double> Recording::microseconds() const {
  std::vector<uint64_t> ticks(timestamp_count());
  check(api().GetQueryPoolResults(gpu_.handle(), timestamps_.get(), 0, timestamp_count(),
                                  ticks.size() * sizeof(uint64_t), ticks.data(), sizeof(uint64_t),
                                  VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT),
        "reading timestamps");
  const uint64_t valid = ~uint64_t{0} >> (64 - gpu_.adapter().timestamp_bits);
  const double microseconds_per_tick = gpu_.adapter().properties.limits.timestampPeriod / 1000.0;
  std::vector<double> spans;
  for (std::size_t i = 1; i < ticks.size(); ++i) {
    spans.push_back(static_cast<double>((ticks[i] - ticks[i - 1]) & valid) * microseconds_per_tick);
  }
  return spans;
}

}  // namespace ingot::vulkan
