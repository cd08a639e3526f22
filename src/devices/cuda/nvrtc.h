#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/os.h"

namespace ingot::cuda {

/// NVIDIA's run-time compiler, opened at run time. It needs no GPU.
class Nvrtc {
 public:
  /// The one for a compute capability, such as 90, and for the driver that is installed, if any is. Throws a
  /// Device error that names what was found and the package to install.
  static const Nvrtc& for_architecture(int architecture);
  /// The first of `libraries` that compiles for the architecture, and whose code a driver for this major
  /// version of CUDA loads.
  static Nvrtc choose(const std::vector<std::string>& libraries, int architecture,
                      std::optional<int> driver_major);

  const std::string& version() const { return version_; }
  /// Returns machine code for an architecture such as "sm_90a". Safe to call from many threads.
  std::string compile(const std::string& source, const std::string& architecture) const;

 private:
  using Program = struct ProgramTag*;
  Nvrtc(const os::Library& library, const std::string& path);

  int major_ = 0;
  std::vector<int> architectures_;
  std::string version_;
  int (*create_)(Program*, const char* source, const char* name, int, const char* const*,
                 const char* const*) = nullptr;
  int (*destroy_)(Program*) = nullptr;
  int (*compile_)(Program, int option_count, const char* const* options) = nullptr;
  int (*log_size_)(Program, std::size_t*) = nullptr;
  int (*log_)(Program, char*) = nullptr;
  int (*code_size_)(Program, std::size_t*) = nullptr;
  int (*code_)(Program, char*) = nullptr;
};

}  // namespace ingot::cuda
