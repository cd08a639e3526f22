#pragma once

namespace ingot {

/// While one lives, long work on this thread asks it between its steps whether to go on.
class CancellationScope {
 public:
  CancellationScope();
  CancellationScope(const CancellationScope&) = delete;
  CancellationScope& operator=(const CancellationScope&) = delete;
  virtual ~CancellationScope();

  /// It is asked often, so it must be quick.
  virtual bool is_cancelled() = 0;

 private:
  CancellationScope* outer_;
};

/// Throws a Cancelled error if the innermost scope of this thread says so.
void stop_if_cancelled();

}  // namespace ingot
