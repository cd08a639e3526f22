#pragma once

#include <memory>

namespace ingot {

/// The end of a call that Method::start began. Copies share it, and any thread may use one. Dropping it
/// neither waits for the call nor stops it.
class Event {
 public:
  /// Of no call, and so done.
  Event() = default;

  /// Whether the call has ended, well or not.
  bool is_done() const;
  /// Returns when the outputs are written. Throws the call's error, or that of an earlier call whose outputs
  /// it read.
  void wait() const;
  /// Asks the call to stop before its next kernel on the CPU, or its next submission on a GPU. If it does,
  /// `wait` throws Cancelled. A call that has been handed to the GPU whole goes on to its end.
  void cancel() const;

  /// For Ingot's own use.
  struct Impl;
  explicit Event(std::shared_ptr<Impl> impl) : impl_(std::move(impl)) {}

 private:
  std::shared_ptr<Impl> impl_;
};

}  // namespace ingot
