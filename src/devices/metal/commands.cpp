#include "devices/metal/commands.h"

#include <set>

#include "core/fail.h"
#include "devices/metal/pipelines.h"

namespace ingot::metal {
namespace {

using Base = gpu::Argument::Base;

const Pipeline& pipeline_of(const gpu::Launch& launch) {
  return static_cast<const Pipeline&>(*launch.kernel);
}

Owned new_command_buffer(Id queue) {
  Owned commands = retain(mtl::command_queue::kCommandBuffer(queue));
  if (!commands) fail_device("metal: the queue gives no command buffer");
  return commands;
}

std::string_view remedy_for(mtl::CommandBufferError error) {
  switch (error) {
    case mtl::CommandBufferError::Timeout: return "; use smaller inputs";
    case mtl::CommandBufferError::NotPermitted:
      return "; iOS takes the GPU away in the background, so call again in the foreground or use the cpu "
             "device";
    case mtl::CommandBufferError::OutOfMemory: return "; use a smaller model";
  }
  return "";
}

void await(const Owned& commands) {
  const AutoreleasePool pool;
  mtl::command_buffer::kWait(commands);
  if (mtl::command_buffer::kStatus(commands) == mtl::CommandBufferStatus::Completed) return;
  Id error = mtl::command_buffer::kError(commands);
  fail_device("metal: the GPU did not finish its work: {}{}", text_of(ns::error::kDescription(error)),
              remedy_for(static_cast<mtl::CommandBufferError>(ns::error::kCode(error))));
}

class CommandFence final : public Fence {
 public:
  void watch(Owned commands) { commands_ = std::move(commands); }
  bool is_reached() override {
    return mtl::command_buffer::kStatus(commands_) >= mtl::CommandBufferStatus::Completed;
  }
  void wait() override { await(commands_); }

 private:
  Owned commands_;
};

}  // namespace

/// Metal cannot replay a command buffer, so each call encodes its own.
class Commands::Encoding final : public gpu::Recording {
 public:
  Encoding(Commands& owner, gpu::LaunchSpan launches) : owner_(owner), launches_(launches) {
    std::set<Id> constants;
    std::set<std::pair<Base, int>> bound;
    for (const gpu::Launch& launch : launches) {
      for (std::size_t i = 0; i < launch.arguments.size(); ++i) {
        const gpu::Argument& argument = launch.arguments[i];
        if (pipeline_of(launch).parameters[i].kind == gpu::Parameter::Kind::Size) continue;
        if (argument.base == Base::None) {
          constants.insert(owner.memory_.holding(argument.offset, 1).handle);
        } else if (bound.emplace(argument.base, argument.slot).second) {
          (argument.base == Base::Input ? inputs_ : changed_).push_back({argument.base, argument.slot});
        }
      }
    }
    read_.resize(inputs_.size());
    read_.insert(read_.end(), constants.begin(), constants.end());
    written_.resize(changed_.size());
  }

  void run(const gpu::Addresses& addresses) override { await(commit(addresses)); }

  std::unique_ptr<Fence> start(const gpu::Addresses& addresses) override {
    Id queue = owner_.queue_for(addresses.bindings.stream);
    // Metal orders command buffers only within a queue.
    if (const Owned last = owner_.last_started_.lock(); last && queue != owner_.last_queue_)
      mtl::command_buffer::kWait(last);
    auto fence = std::make_unique<CommandFence>();
    const Owned commands = commit(addresses);
    owner_.last_queue_ = queue;
    owner_.last_started_ = commands;
    fence->watch(commands);
    return fence;
  }

  Owned commit(const gpu::Addresses& addresses) {
    const auto find = [&](const gpu::Argument& base) {
      return owner_.memory_.holding(base.resolve(addresses), 1).handle;
    };
    std::transform(inputs_.begin(), inputs_.end(), read_.begin(), find);
    std::transform(changed_.begin(), changed_.end(), written_.begin(), find);
    const AutoreleasePool pool;
    Owned commands = new_command_buffer(owner_.queue_for(addresses.bindings.stream));
    Id encoder = mtl::command_buffer::kEncoder(commands, mtl::DispatchType::Concurrent);
    if (encoder == nullptr) fail_device("metal: the command buffer gives no encoder");
    encode(encoder, addresses);
    mtl::command_buffer::kCommit(commands);
    return commands;
  }

 private:
  /// Metal aborts if an encoder is dropped before its end, so nothing in here may throw.
  void encode(Id encoder, const gpu::Addresses& addresses) const noexcept {
    using namespace mtl::compute_command_encoder;
    constexpr auto kReadAndWrite = static_cast<mtl::ResourceUsage>(
        static_cast<UInteger>(mtl::ResourceUsage::Read) | static_cast<UInteger>(mtl::ResourceUsage::Write));
    // Metal does not see which buffers the addresses lie in. This makes them resident, and orders their uses.
    if (!read_.empty()) kUse(encoder, read_.data(), read_.size(), mtl::ResourceUsage::Read);
    if (!written_.empty()) kUse(encoder, written_.data(), written_.size(), kReadAndWrite);
    std::array<std::uint64_t, kMostParameters> values{};
    const gpu::Launch* previous = nullptr;
    for (const gpu::Launch& launch : launches_) {
      const Pipeline& pipeline = pipeline_of(launch);
      if (previous != nullptr && previous->stage != launch.stage)
        kBarrier(encoder, mtl::BarrierScope::Buffers);
      if (previous == nullptr || previous->kernel != launch.kernel) {
        kSetPipeline(encoder, pipeline.handle.get());
        if (pipeline.shared_bytes > 0) kSetSharedBytes(encoder, pipeline.shared_bytes, 0);
      }
      for (std::size_t i = 0; i < launch.arguments.size(); ++i)
        values[i] = launch.arguments[i].resolve(addresses);
      kSetBytes(encoder, values.data(), launch.arguments.size() * sizeof(values[0]), 0);
      kDispatch(encoder, {launch.grid[0], launch.grid[1], 1},
                {static_cast<UInteger>(pipeline.threads), 1, 1});
      previous = &launch;
    }
    mtl::command_encoder::kEnd(encoder);
  }

  Commands& owner_;
  gpu::LaunchSpan launches_;
  /// The call's addresses that the launches use, each once.
  std::vector<gpu::Argument> inputs_;
  std::vector<gpu::Argument> changed_;
  /// The buffers of the inputs, then those of the constants.
  std::vector<Id> read_;
  std::vector<Id> written_;
};

Commands::Commands(Id device, const Memory& memory) : device_(device), memory_(memory) {
  const AutoreleasePool pool;
  queue_ = adopt(mtl::device::kNewQueue(device));
  if (!queue_) fail_device("metal: the GPU gives no command queue");
}

Id Commands::queue_for(void* stream) const {
  if (stream == nullptr) return queue_.get();
  const AutoreleasePool pool;
  Id queue = static_cast<Id>(stream);
  if (!ns::object::kRespondsTo(queue, mtl::command_queue::kCommandBuffer.selector()))
    fail("on a Metal device the stream must be an MTLCommandQueue");
  require_same_device(device_, mtl::command_queue::kDevice(queue), "command queue");
  return queue;
}

std::unique_ptr<gpu::Recording> Commands::record(gpu::LaunchSpan launches) {
  return std::make_unique<Encoding>(*this, launches);
}

gpu::Stopwatch Commands::stopwatch(const std::vector<gpu::LaunchSpan>& pieces,
                                   const gpu::Addresses& addresses) {
  std::vector<std::shared_ptr<Encoding>> encodings;
  encodings.reserve(pieces.size());
  for (const gpu::LaunchSpan piece : pieces) encodings.push_back(std::make_shared<Encoding>(*this, piece));
  return [encodings, addresses] {
    std::vector<double> microseconds;
    for (const std::shared_ptr<Encoding>& encoding : encodings) {
      const Owned commands = encoding->commit(addresses);
      await(commands);
      microseconds.push_back(
          (mtl::command_buffer::kEndTime(commands) - mtl::command_buffer::kStartTime(commands)) * 1e6);
    }
    return microseconds;
  };
}

void Commands::finish(void* stream) const {
  const AutoreleasePool pool;
  const Owned marker = new_command_buffer(queue_for(stream));
  mtl::command_buffer::kCommit(marker);
  await(marker);
}

}  // namespace ingot::metal
