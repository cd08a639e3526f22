#pragma once

#include <string>

namespace ingot::cuda {

/// NVIDIA's run-time compiler, opened at run time. It needs no GPU.
class Nvrtc {
 public:
  /// Throws a Device error that says where it looked, if there is none.
  static const Nvrtc& get();

  const std::string& version() const { return version_; }
  /// Returns machine code for an architecture such as "sm_90a". Safe to call from many threads.
  std::string compile(const std::string& source, const std::string& architecture) const;

 private:
  using Program = struct ProgramTag*;
  Nvrtc();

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
