#pragma once

#include <atomic>
#include <cstdio>
#include <filesystem>
#include <string>
#include <vector>

// Living in a host's process: its forks, its interrupts and its environment.
namespace ingot {

/// Held while a thread may take the engine's locks. A fork waits up to two seconds for those of other threads
/// to end, so that the child finds everything at rest. If one outlasts that, the constructor throws in the
/// child. They may nest, but a helper thread that a call waits for must not make one.
class ForkBarrier {
 public:
  ForkBarrier();
  ForkBarrier(const ForkBarrier&) = delete;
  ForkBarrier& operator=(const ForkBarrier&) = delete;
  ~ForkBarrier();
};

/// How many forks lie between this process and the one that loaded Ingot.
unsigned fork_depth();

/// A T for each process. A forked child makes its own, and never touches the one it inherited.
template <class T>
class PerProcess {
 public:
  PerProcess() = default;
  PerProcess(const PerProcess&) = delete;
  PerProcess& operator=(const PerProcess&) = delete;
  ~PerProcess() {
    if (is_ours(slot_)) delete slot_;
  }

  /// The arguments are for T's constructor, at the first call in each process.
  template <class... Args>
  T& get(const Args&... arguments) {
    Slot* known = slot_;
    if (is_ours(known)) return known->value;
    auto* const made = new Slot{fork_depth(), T(arguments...)};
    if (slot_.compare_exchange_strong(known, made)) return made->value;
    delete made;
    return known->value;
  }

 private:
  struct Slot {
    unsigned depth;
    T value;
  };
  static bool is_ours(const Slot* slot) { return slot != nullptr && slot->depth == fork_depth(); }

  std::atomic<Slot*> slot_ = nullptr;
};

/// While one lives, long work on this thread asks it between its steps whether to go on.
class CancellationScope {
 public:
  CancellationScope();
  CancellationScope(const CancellationScope&) = delete;
  CancellationScope& operator=(const CancellationScope&) = delete;
  virtual ~CancellationScope();

  /// It is asked often, so it must be quick.
  virtual bool is_cancelled() = 0;

 protected:
  /// For a scope that adds a reason to those of the scope round it.
  bool is_cancelled_outside() { return outer_ != nullptr && outer_->is_cancelled(); }

 private:
  CancellationScope* outer_;
};

namespace os {

/// Ingot's paths are the system's own bytes, or UTF-8 on Windows.
std::filesystem::path native_path(const std::string& path);
std::string text_of_path(const std::filesystem::path& path);
/// What `main` was given, in that encoding.
std::vector<std::string> arguments(int count, char** words);
bool is_terminal(std::FILE* stream);
/// Empty when unset.
std::string environment(const char* name);
/// Tells where this process's Python imports packages from, since one of them may hold a GPU's compiler.
void set_python_package_folders(std::vector<std::string> folders);

}  // namespace os
}  // namespace ingot
