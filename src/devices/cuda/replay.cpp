#include "devices/cuda/replay.h"

#include <deque>
#include <optional>

#include "devices/cuda/launch_graph.h"

namespace ingot::cuda {
namespace {

constexpr unsigned kEventWithoutTiming = 2;

std::shared_ptr<EventTag> new_event(unsigned flags) {
  EventHandle event = nullptr;
  check(driver().create_event(&event, flags), "create an event");
  return {event, driver().destroy_event};
}

class EventFence final : public Fence {
 public:
  /// Without an event it counts as reached, which is all that can be said of captured work.
  EventFence(ContextHandle context, std::shared_ptr<EventTag> event)
      : context_(context), event_(std::move(event)) {}

  bool is_reached() override {
    const ContextScope scope(context_);
    return event_ == nullptr || driver().query_event(event_.get()) != kNotReady;
  }
  void wait() override {
    const ContextScope scope(context_);
    if (event_ != nullptr) check(driver().await_event(event_.get()), "run a program");
  }

 private:
  ContextHandle context_;
  std::shared_ptr<EventTag> event_;
};

}  // namespace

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
      return std::make_unique<EventFence>(replayer_.context_, nullptr);
    }
    const std::shared_ptr<EventTag> end = new_event(kEventWithoutTiming);
    auto fence = std::make_unique<EventFence>(replayer_.context_, end);
    // Equal handles of a caller need not mean one stream.
    if (replayer_.last_end_ != nullptr && (stream != own || replayer_.last_stream_ != own))
      check(driver().follow_event(stream, replayer_.last_end_.get(), 0), "order two calls");
    launch(addresses, stream);
    check(driver().record_event(end.get(), stream), "record an event");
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
