#include "devices/vulkan/recording.h"

#include <algorithm>
#include <atomic>

#include "devices/vulkan/pipelines.h"

namespace ingot::vulkan {
namespace {

const Pipeline& pipeline_of(const gpu::Launch& launch) {
  return static_cast<const Pipeline&>(*launch.kernel);
}

void separate_stages(VkCommandBuffer commands) {
  const VkMemoryBarrier barrier{.sType = VK_STRUCTURE_TYPE_MEMORY_BARRIER,
                                .srcAccessMask = VK_ACCESS_SHADER_WRITE_BIT,
                                .dstAccessMask = VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_SHADER_WRITE_BIT};
  api().CmdPipelineBarrier(commands, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT,
                           VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, 0, 1, &barrier, 0, nullptr, 0, nullptr);
}

/// Launches in one command buffer, which is recorded again only when a pushed address changes.
class Submission {
 public:
  /// If it is timed, a timestamp precedes the first piece and follows each.
  Submission(Recorder& recorder, std::vector<gpu::LaunchSpan> pieces, bool is_timed)
      : gpu_(recorder.gpu()),
        pieces_(std::move(pieces)),
        timestamps_(gpu_),
        commands_(recorder.borrow_commands()) {
    std::size_t tabled = 0;
    std::size_t pushed = 0;
    for_each_launch([&](const gpu::Launch& launch) {
      tabled += pipeline_of(launch).places.tabled.size();
      pushed += pipeline_of(launch).places.pushed.size() + 1;
    });
    table_ = recorder.tables().allocate(tabled * sizeof(uint64_t));
    pushed_.resize(pushed);
    if (!is_timed) return;
    const VkQueryPoolCreateInfo info{.sType = VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO,
                                     .queryType = VK_QUERY_TYPE_TIMESTAMP,
                                     .queryCount = timestamp_count()};
    check(api().CreateQueryPool(gpu_.handle(), &info, nullptr, timestamps_.out()),
          "preparing to time kernels");
  }

  /// It must not be running.
  void submit(const gpu::Addresses& addresses) {
    if (watch_.has_changed(addresses)) resolve(addresses);
    if (!is_recorded_) record();
    commands_->submit();
  }
  Commands& commands() { return *commands_; }

  /// Of each piece, in the last run.
  std::vector<double> microseconds() const {
    std::vector<uint64_t> ticks(timestamp_count());
    check(api().GetQueryPoolResults(gpu_.handle(), timestamps_.get(), 0, timestamp_count(),
                                    ticks.size() * sizeof(uint64_t), ticks.data(), sizeof(uint64_t),
                                    VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT),
          "reading timestamps");
    const uint64_t valid = ~uint64_t{0} >> (64 - gpu_.adapter().timestamp_bits);
    const double microseconds_per_tick = gpu_.adapter().properties.limits.timestampPeriod / 1000.0;
    std::vector<double> spans;
    for (std::size_t i = 1; i < ticks.size(); ++i)
      spans.push_back(static_cast<double>((ticks[i] - ticks[i - 1]) & valid) * microseconds_per_tick);
    return spans;
  }

  /// From its start until its Fence is dropped, which another thread may do.
  std::atomic<bool> is_taken = false;

 private:
  template <class Visit>
  void for_each_launch(const Visit& visit) const {
    for (const gpu::LaunchSpan piece : pieces_) std::for_each(piece.begin(), piece.end(), visit);
  }
  uint32_t timestamp_count() const { return static_cast<uint32_t>(pieces_.size()) + 1; }

  void resolve(const gpu::Addresses& addresses) {
    auto* const table = reinterpret_cast<uint64_t*>(table_->host);
    std::size_t entry = 0;
    auto slot = pushed_.begin();
    const auto push = [&](uint64_t value) { is_recorded_ &= std::exchange(*slot++, value) == value; };
    for_each_launch([&](const gpu::Launch& launch) {
      const ParameterPlaces& places = pipeline_of(launch).places;
      for (const std::size_t position : places.pushed) push(launch.arguments[position].resolve(addresses));
      push(table_->address + entry * sizeof(uint64_t));
      for (const std::size_t position : places.tabled)
        table[entry++] = launch.arguments[position].resolve(addresses);
    });
  }

  void record() {
    const Api& vk = api();
    VkCommandBuffer commands = commands_->begin();
    const bool is_timed = timestamps_.get() != VK_NULL_HANDLE;
    uint32_t stamps = 0;
    const auto stamp = [&] {
      if (is_timed)
        vk.CmdWriteTimestamp(commands, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, timestamps_.get(), stamps++);
    };
    if (is_timed) vk.CmdResetQueryPool(commands, timestamps_.get(), 0, timestamp_count());
    stamp();
    const uint64_t* values = pushed_.data();
    const gpu::Launch* previous = nullptr;
    for (const gpu::LaunchSpan piece : pieces_) {
      for (const gpu::Launch& launch : piece) {
        const Pipeline& pipeline = pipeline_of(launch);
        const bool joins_previous =
            gpu_.features().overlaps_kernels && &launch != piece.data() && previous->stage == launch.stage;
        if (previous != nullptr && !joins_previous) separate_stages(commands);
        if (previous == nullptr || previous->kernel != launch.kernel)
          vk.CmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline.handle.get());
        const std::size_t count = pipeline.places.pushed.size() + 1;
        vk.CmdPushConstants(commands, gpu_.layout(), VK_SHADER_STAGE_COMPUTE_BIT, 0,
                            static_cast<uint32_t>(count * sizeof(uint64_t)), values);
        vk.CmdDispatch(commands, launch.grid[0], launch.grid[1], 1);
        values += count;
        previous = &launch;
      }
      stamp();
    }
    commands_->end();
    is_recorded_ = true;
  }

  Gpu& gpu_;
  std::vector<gpu::LaunchSpan> pieces_;
  std::shared_ptr<const Place> table_;
  /// For each launch, its pushed arguments and the address of its part of the table.
  std::vector<uint64_t> pushed_;
  gpu::AddressWatch watch_;
  bool is_recorded_ = false;
  Owned<VkQueryPool, &Api::DestroyQueryPool> timestamps_;
  std::shared_ptr<Commands> commands_;
};

class SubmissionFence final : public Fence {
 public:
  explicit SubmissionFence(std::shared_ptr<Submission> submission) : submission_(std::move(submission)) {
    submission_->is_taken = true;
  }
  ~SubmissionFence() override { submission_->is_taken = false; }

  bool is_reached() override { return submission_->commands().has_finished(); }
  void wait() override { submission_->commands().wait(); }

 private:
  std::shared_ptr<Submission> submission_;
};

/// Neither a command buffer nor its table can change while it runs, so calls in flight each have their own.
class VulkanRecording final : public gpu::Recording {
 public:
  VulkanRecording(Recorder& recorder, gpu::LaunchSpan launches, int borrowing_runs)
      : recorder_(recorder), launches_(launches), borrowing_runs_left_(borrowing_runs) {}

  void run(const gpu::Addresses& addresses) override {
    const std::shared_ptr<Submission> submission = idle_submission();
    submission->submit(addresses);
    submission->commands().wait();
  }

  std::unique_ptr<Fence> start(const gpu::Addresses& addresses) override {
    const std::shared_ptr<Submission> submission = idle_submission();
    auto fence = std::make_unique<SubmissionFence>(submission);
    submission->submit(addresses);
    return fence;
  }

 private:
  std::shared_ptr<Submission> idle_submission() {
    for (const std::shared_ptr<Submission>& submission : submissions_) {
      if (submission->is_taken) continue;
      submission->commands().wait();  // its Fence may have been dropped early, after a failure
      return submission;
    }
    auto submission = std::make_shared<Submission>(recorder_, std::vector{launches_}, false);
    if (borrowing_runs_left_ > 0) {
      --borrowing_runs_left_;
    } else {
      submissions_.push_back(submission);
    }
    return submission;
  }

  Recorder& recorder_;
  gpu::LaunchSpan launches_;
  int borrowing_runs_left_;
  std::vector<std::shared_ptr<Submission>> submissions_;
};

constexpr std::size_t kMostSpareCommands = 16;

}  // namespace

Recorder::Recorder(Gpu& gpu, Heap& tables) : gpu_(gpu), tables_(tables) {
  spare_commands_.reserve(kMostSpareCommands);  // so that giving one back cannot fail
}

std::shared_ptr<Commands> Recorder::borrow_commands() {
  std::unique_ptr<Commands> commands;
  if (const std::scoped_lock lock(mutex_); !spare_commands_.empty()) {
    commands = std::move(spare_commands_.back());
    spare_commands_.pop_back();
  }
  if (!commands) commands = std::make_unique<Commands>(gpu_);
  return {commands.release(), [this](Commands* returned) {
            std::unique_ptr<Commands> owned(returned);
            if (!owned->settle()) return;
            const std::scoped_lock lock(mutex_);
            if (spare_commands_.size() < kMostSpareCommands) spare_commands_.push_back(std::move(owned));
          }};
}

std::unique_ptr<gpu::Recording> Recorder::record(gpu::LaunchSpan launches, int borrowing_runs) {
  return std::make_unique<VulkanRecording>(*this, launches, borrowing_runs);
}

gpu::Stopwatch Recorder::stopwatch(std::vector<gpu::LaunchSpan> pieces, const gpu::Addresses& addresses) {
  return [submission = std::make_shared<Submission>(*this, std::move(pieces), true), addresses] {
    submission->submit(addresses);
    submission->commands().wait();
    return submission->microseconds();
  };
}

}  // namespace ingot::vulkan
