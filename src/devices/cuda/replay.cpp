#include "devices/cuda/replay.h"

#include <deque>
#include <optional>
#include <utility>

#include "devices/cuda/launch_graph.h"

namespace ingot::cuda {
namespace {

constexpr unsigned kEventWithoutTiming = 2;

std::shared_ptr<EventTag> new_event(unsigned flags) {
  EventHandle event = nullptr;
  check(driver().create_event(&event, flags), "create an event");
  return {event, driver().destroy_event};
}

/// All that can be said of captured work.
class ReachedFence final : public Fence {
 public:
  bool is_reached() override { return true; }
  void wait() override {}
};

}  // namespace

/// A point in a stream. Calls that share a fence share the point that follows the last of them, which is put
/// there only when somebody asks for it.
class Replayer::Mark {
 public:
  Mark(ContextHandle context, Stream stream)
      : context_(context), stream_(stream), event_(new_event(kEventWithoutTiming)) {}

  bool is_placed() const { return is_placed_; }
  EventHandle placed() {
    if (!std::exchange(is_placed_, true))
      check(driver().record_event(event_.get(), stream_), "record an event");
    return event_.get();
  }
  bool is_reached() {
    if (has_passed_) return true;
    const ContextScope scope(context_);
    // A failure counts as the end, and `wait` tells of it.
    if (!std::exchange(is_placed_, true) && driver().record_event(event_.get(), stream_) != 0) return true;
    return driver().query_event(event_.get()) != kNotReady;
  }
  void wait() {
    if (has_passed_) return;
    const ContextScope scope(context_);
    check(driver().await_event(placed()), "run a program");
    has_passed_ = true;
  }

 private:
  ContextHandle context_;
  Stream stream_;
  std::shared_ptr<EventTag> event_;
  bool is_placed_ = false;
  bool has_passed_ = false;
};

class Replayer::MarkFence final : public Fence {
 public:
  explicit MarkFence(std::shared_ptr<Mark> mark) : mark_(std::move(mark)) {}
  bool is_reached() override { return mark_->is_reached(); }
  void wait() override { mark_->wait(); }

 private:
  std::shared_ptr<Mark> mark_;
};

class Replayer::GraphRecording final : public gpu::Recording {
 public:
  GraphRecording(Replayer& replayer, gpu::LaunchSpan launches, int plain_runs)
      : replayer_(replayer), launches_(launches), plain_runs_left_(plain_runs) {}

  void run(const gpu::Addresses& addresses) override {
    const ContextScope scope(replayer_.context_);
    Stream stream = stream_of(addresses, thread_stream());
    launch(addresses, stream);
    check(driver().synchronize(stream), "run a program");
  }

  std::unique_ptr<Fence> start(const gpu::Addresses& addresses) override {
    const ContextScope scope(replayer_.context_);
    Stream own = replayer_.own_stream_;
    Stream stream = stream_of(addresses, own);
    if (stream != own && replayer_.is_capturing(stream)) {
      launch_each(launches_, addresses, replayer_.overlaps_launches_, stream);
      return std::make_unique<ReachedFence>();
    }
    const std::shared_ptr<Mark>& last = replayer_.last_end_;
    // Equal handles of a caller need not mean one stream.
    const bool follows_on = stream == own && replayer_.last_stream_ == own;
    const std::shared_ptr<Mark> end =
        follows_on && !last->is_placed() ? last : std::make_shared<Mark>(replayer_.context_, stream);
    auto fence = std::make_unique<MarkFence>(end);
    if (last != nullptr && !follows_on)
      check(driver().follow_event(stream, last->placed(), 0), "order two calls");
    launch(addresses, stream);
    if (!addresses.bindings.shares_fence) end->placed();
    replayer_.last_end_ = end;
    replayer_.last_stream_ = stream;
    return fence;
  }

 private:
  static Stream stream_of(const gpu::Addresses& addresses, Stream otherwise) {
    return addresses.bindings.stream != nullptr ? static_cast<Stream>(addresses.bindings.stream) : otherwise;
  }

  void launch(const gpu::Addresses& addresses, Stream stream) {
    // Pointing a few kernels of a graph at new tensors takes longer than launching them.
    constexpr std::size_t kFewLaunches = 8;
    const bool has_moved = launches_.size() <= kFewLaunches && watch_.has_changed(addresses);
    if (plain_runs_left_ > 0 || has_moved || launches_.size() == 1) {
      plain_runs_left_ = std::max(plain_runs_left_ - 1, 0);
      return launch_each(launches_, addresses, replayer_.overlaps_launches_, stream);
    }
    if (graph_) {
      graph_->rebind(addresses);
    } else {
      graph_.emplace(launches_, addresses, replayer_.overlaps_launches_);
    }
    graph_->launch(stream);
  }

  Replayer& replayer_;
  gpu::LaunchSpan launches_;
  int plain_runs_left_;
  gpu::AddressWatch watch_;
  std::optional<LaunchGraph> graph_;
};

Replayer::Replayer(ContextHandle context, bool overlaps_launches)
    : context_(context), overlaps_launches_(overlaps_launches) {
  const ContextScope scope(context_);
  check(driver().create_stream(&own_stream_, 0), "create a stream");
}

std::unique_ptr<gpu::Recording> Replayer::record(gpu::LaunchSpan launches, int plain_runs) {
  return std::make_unique<GraphRecording>(*this, launches, plain_runs);
}

bool Replayer::is_capturing(Stream stream) const {
  const ContextScope scope(context_);
  int status = 0;
  check(driver().capture_status(stream, &status), "look at the caller's stream");
  return status != 0;
}

gpu::Stopwatch Replayer::stopwatch(const std::vector<gpu::LaunchSpan>& pieces,
                                   const gpu::Addresses& addresses) const {
  const ContextScope scope(context_);
  const auto graphs = std::make_shared<std::deque<LaunchGraph>>();
  std::vector<std::shared_ptr<EventTag>> marks{new_event(0)};
  for (const gpu::LaunchSpan piece : pieces) {
    graphs->emplace_back(piece, addresses, overlaps_launches_);
    marks.push_back(new_event(0));
  }
  return [context = context_, graphs, marks] {
    const ContextScope inner(context);
    // An untimed round leaves the caches as a previous call would, and hides the host's delays.
    for (const LaunchGraph& graph : *graphs) graph.launch(thread_stream());
    for (std::size_t i = 0; i < marks.size(); ++i) {
      check(driver().record_event(marks[i].get(), thread_stream()), "record an event");
      if (i < graphs->size()) (*graphs)[i].launch(thread_stream());
    }
    check(driver().synchronize(thread_stream()), "run a graph");
    std::vector<double> microseconds;
    for (std::size_t i = 1; i < marks.size(); ++i) {
      float milliseconds = 0;
      check(driver().elapsed_milliseconds(&milliseconds, marks[i - 1].get(), marks[i].get()), "time a graph");
      microseconds.push_back(milliseconds * 1000.0);
    }
    return microseconds;
  };
}

}  // namespace ingot::cuda
