#pragma once

#include <memory>
#include <string>
#include <vector>

#include "kernel_abi.h"

namespace stand_in {

/// The one kernel of a source, compiled by clang for the host.
struct Kernel {
  std::string name;
  std::size_t most_threads = 1024;
  /// The slots that it declares.
  std::vector<int> buffers;
  std::vector<int> threadgroup_memories;
  /// The size of each buffer's struct.
  const std::size_t* buffer_bytes = nullptr;
  void (*entry)(Thread*) = nullptr;
  std::shared_ptr<void> library;
};

struct CompileSettings {
  /// As __METAL_VERSION__.
  int version;
  bool has_fast_math;
};

/// Without an entry, `errors` says why.
Kernel compile(const std::string& source, CompileSettings settings, std::string& errors);

}  // namespace stand_in
