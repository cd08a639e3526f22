// Command queues, buffers and encoders. Work runs as late as it may, which shows a missing wait.
#include <algorithm>
#include <chrono>
#include <cstring>
#include <deque>
#include <map>
#include <utility>

#include "resources.h"

namespace stand_in {
namespace {

constexpr Word kNotEnqueued = 0;
constexpr Word kCommitted = 2;
constexpr Word kCompleted = 4;
constexpr Word kFailed = 5;

double seconds_now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

Object::Method giving_real(double value) {
  Reply reply;
  reply.real = value;
  return giving(reply);
}

struct CommandBuffer;

struct CommandQueue final : Object {
  Method method_for(std::string_view selector) override;
  void run_up_to(const CommandBuffer& last);
  /// Each is retained.
  std::deque<CommandBuffer*> committed;
};

struct CommandBuffer final : Object {
  explicit CommandBuffer(CommandQueue& owner) : queue(owner) { queue.retain(); }
  ~CommandBuffer() override {
    for (const auto& [buffer, usage] : resident) buffer->release();
    queue.release();
  }
  Method method_for(std::string_view selector) override;

  void commit() {
    require(status == kNotEnqueued, "a command buffer is committed twice");
    require(!is_encoding, "a command buffer is committed while its encoder is open");
    status = kCommitted;
    queue.committed.push_back(this);
    retain();
  }

  void execute() {
    status = has_quirk("background") ? kFailed : kCompleted;
    if (status == kFailed) return;
    for (const auto& [buffer, usage] : resident) buffer->allow(usage);
    start_time = seconds_now();
    // Dispatches with no barrier between them may run in any order.
    for (const std::vector<Dispatch>& stage : stages) std::for_each(stage.rbegin(), stage.rend(), run);
    end_time = seconds_now();
    for (const auto& [buffer, usage] : resident) buffer->allow(0);
  }

  CommandQueue& queue;
  Word status = kNotEnqueued;
  bool is_encoding = false;
  bool was_polled = false;
  std::vector<std::vector<Dispatch>> stages;
  std::map<Buffer*, Word> resident;
  double start_time = 0;
  double end_time = 0;
};

class Encoder final : public Object {
 public:
  Encoder(CommandBuffer& commands, bool is_concurrent) : commands_(commands), is_concurrent_(is_concurrent) {
    require(commands.status == kNotEnqueued && !commands.is_encoding,
            "a command buffer cannot take this encoder");
    commands.is_encoding = true;
    commands.stages.emplace_back();
  }
  ~Encoder() override { require(has_ended_, "an encoder is released without endEncoding"); }

  Method method_for(std::string_view selector) override {
    static const auto& commands = *new std::map<std::string_view, void (Encoder::*)(const Arguments&)>{
        {"setComputePipelineState:", &Encoder::set_pipeline},
        {"setBytes:length:atIndex:", &Encoder::set_bytes},
        {"setThreadgroupMemoryLength:atIndex:", &Encoder::set_threadgroup_memory},
        {"useResources:count:usage:", &Encoder::use_resources},
        {"memoryBarrierWithScope:", &Encoder::add_barrier},
        {"dispatchThreadgroups:threadsPerThreadgroup:", &Encoder::dispatch},
        {"endEncoding", &Encoder::end}};
    const auto found = commands.find(selector);
    if (found == commands.end()) return {};
    return [this, found](const Arguments& given) {
      require(!has_ended_, "an encoder is used after endEncoding");
      (this->*found->second)(given);
      return Reply();
    };
  }

 private:
  void set_pipeline(const Arguments& given) {
    const PipelineState& pipeline = object_of<PipelineState>(given.words[0], "a pipeline state");
    next_.kernel = pipeline.kernel;
    most_threads_ = pipeline.most_threads();
  }

  void set_bytes(const Arguments& given) {
    const auto [bytes, length, slot, unused] = given.words;
    require(length > 0 && length <= 4096, "setBytes takes from 1 to 4,096 bytes");
    require(slot < kSlots, "there are 31 slots for buffers");
    next_.buffers[slot].assign((length + sizeof(Word) - 1) / sizeof(Word), 0);
    std::memcpy(next_.buffers[slot].data(), reinterpret_cast<const void*>(bytes), length);
  }

  void use_resources(const Arguments& given) {
    const auto [resources, count, usage, unused] = given.words;
    require(usage > 0 && usage <= 3, "a buffer is used for reading, writing or both");
    for (Word i = 0; i < count; ++i) {
      auto& buffer = object_of<Buffer>(reinterpret_cast<const Word*>(resources)[i], "a buffer");
      if (!commands_.resident.contains(&buffer)) buffer.retain();
      commands_.resident[&buffer] |= usage;
    }
  }

  void set_threadgroup_memory(const Arguments& given) {
    require(given.words[0] % 16 == 0, "threadgroup memory comes in multiples of 16 bytes");
    require(given.words[0] <= kThreadgroupBytes, "threadgroup memory is past maxThreadgroupMemoryLength");
    require(given.words[1] == 0, "only slot 0 of threadgroup memory is emulated");
    next_.threadgroup_bytes = given.words[0];
  }

  void add_barrier(const Arguments& given) {
    if ((given.words[0] & 1) != 0) commands_.stages.emplace_back();
  }

  void dispatch(const Arguments& given) {
    const auto [grid, threads] = given.sizes;
    require(next_.kernel != nullptr, "a dispatch has no pipeline state");
    require(grid.depth == 1 && threads.height == 1 && threads.depth == 1, "that many dims are not emulated");
    require(grid.width > 0 && grid.height > 0 && threads.width > 0, "a dispatch is empty");
    require(grid.width * threads.width <= UINT32_MAX && grid.height <= UINT32_MAX,
            "a grid's positions do not fit 32 bits");
    require(threads.width <= most_threads_, "a threadgroup is past maxTotalThreadsPerThreadgroup");
    const Kernel& kernel = *next_.kernel;
    for (std::size_t i = 0; i < kernel.buffers.size(); ++i)
      require(next_.buffers[kernel.buffers[i]].size() * sizeof(Word) >= kernel.buffer_bytes[i],
              "a buffer is missing, or shorter than the kernel's argument");
    for (const int slot : kernel.threadgroup_memories)
      require(slot == 0 && next_.threadgroup_bytes > 0, "threadgroup memory is missing");
    next_.grid = grid;
    next_.threads = threads.width;
    if (!has_quirk("lost_dispatches") || grid.width == 1) commands_.stages.back().push_back(next_);
    if (!is_concurrent_) commands_.stages.emplace_back();
  }

  void end(const Arguments& /*given*/) {
    has_ended_ = true;
    commands_.is_encoding = false;
  }

  CommandBuffer& commands_;
  bool is_concurrent_;
  bool has_ended_ = false;
  Dispatch next_;
  std::size_t most_threads_ = 0;
};

Object::Method CommandBuffer::method_for(std::string_view selector) {
  if (selector == "computeCommandEncoderWithDispatchType:")
    return
        [this](const Arguments& given) { return (new Encoder(*this, given.words[0] == 1))->autorelease(); };
  if (selector == "commit") {
    return [this](const Arguments&) {
      commit();
      return Reply();
    };
  }
  if (selector == "waitUntilCompleted") {
    return [this](const Arguments&) {
      require(status != kNotEnqueued, "a command buffer is awaited before it is committed");
      queue.run_up_to(*this);
      return Reply();
    };
  }
  if (selector == "status") {
    return [this](const Arguments&) {
      if (std::exchange(was_polled, true)) queue.run_up_to(*this);
      return status;
    };
  }
  if (selector == "error")
    return [this](const Arguments&) {
      return status == kFailed ? new_error(7, "work from the background is not permitted") : nullptr;
    };
  if (selector == "GPUStartTime") return giving_real(start_time);
  if (selector == "GPUEndTime") return giving_real(end_time);
  return {};
}

void CommandQueue::run_up_to(const CommandBuffer& last) {
  // The caller holds `last`, and so this queue.
  while (last.status == kCommitted) {
    CommandBuffer* const first = committed.front();
    committed.pop_front();
    first->execute();
    first->release();
  }
}

Object::Method CommandQueue::method_for(std::string_view selector) {
  constexpr std::size_t kMostInFlight = 64;
  if (selector == "device") return giving(default_device());
  if (selector != "commandBuffer") return {};
  return [this](const Arguments&) {
    if (committed.size() >= kMostInFlight) {
      auto* const oldest = static_cast<CommandBuffer*>(committed.front()->retain());
      run_up_to(*oldest);
      oldest->release();
    }
    return (new CommandBuffer(*this))->autorelease();
  };
}

}  // namespace

Object* new_command_queue() { return new CommandQueue; }

}  // namespace stand_in
