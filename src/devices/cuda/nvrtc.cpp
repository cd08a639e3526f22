#include "devices/cuda/nvrtc.h"

#include <array>
#include <memory>

#include "core/fail.h"
#include "core/os.h"

namespace ingot::cuda {
namespace {

/// The library that INGOT_NVRTC names, or else the system's, a CUDA toolkit's, or that of a Python
/// environment.
std::vector<std::string> nvrtc_candidates() {
  if (std::string given = os::environment("INGOT_NVRTC"); !given.empty()) return {std::move(given)};
  std::vector<std::string> candidates{"libnvrtc.so.13", "libnvrtc.so.12", "libnvrtc.so"};
  const auto add_under = [&](const std::string& folder, const char* pattern) {
    if (folder.empty()) return;
    for (std::string& path : os::matching_paths(folder + pattern)) candidates.push_back(std::move(path));
  };
  for (const std::string& toolkit : {os::environment("CUDA_HOME"), std::string("/usr/local/cuda")}) {
    add_under(toolkit, "/lib*/libnvrtc.so.1[0-9]");
  }
  for (const char* variable : {"VIRTUAL_ENV", "CONDA_PREFIX"}) {
    add_under(os::environment(variable), "/lib/python3*/site-packages/nvidia/*/lib/libnvrtc.so.1[0-9]");
  }
  return candidates;
}

}  // namespace

const Nvrtc& Nvrtc::get() {
  static const Nvrtc nvrtc;
  return nvrtc;
}

Nvrtc::Nvrtc() {
  std::string failure;
  const std::optional<os::Library> library = os::Library::open(nvrtc_candidates(), failure);
  if (!library) {
    fail_device(
        "NVRTC was not found ({}); install the CUDA toolkit or the nvidia-cuda-nvrtc wheel, or set "
        "INGOT_NVRTC to the path of libnvrtc",
        failure);
  }
  const auto find = [&]<class Pointer>(Pointer& function, const char* name) {
    function = reinterpret_cast<Pointer>(library->symbol(name));
    if (function == nullptr) fail_device("this NVRTC lacks {}; install version 12 or later", name);
  };
  int (*get_version)(int*, int*) = nullptr;
  find(get_version, "nvrtcVersion");
  find(create_, "nvrtcCreateProgram");
  find(destroy_, "nvrtcDestroyProgram");
  find(compile_, "nvrtcCompileProgram");
  find(log_size_, "nvrtcGetProgramLogSize");
  find(log_, "nvrtcGetProgramLog");
  find(code_size_, "nvrtcGetCUBINSize");
  find(code_, "nvrtcGetCUBIN");
  int major = 0;
  int minor = 0;
  get_version(&major, &minor);
  version_ = fmt::format("{}.{}", major, minor);
}

std::string Nvrtc::compile(const std::string& source, const std::string& architecture) const {
  Program program = nullptr;
  if (create_(&program, source.c_str(), "kernels.cu", 0, nullptr, nullptr) != 0)
    fail_device("NVRTC could not start");
  const std::unique_ptr<Program, decltype(destroy_)> owner(&program, destroy_);
  const auto fetch = [&](auto get_size, auto get) {
    std::size_t size = 0;
    get_size(program, &size);
    std::string text(size, '\0');
    get(program, text.data());
    return text;
  };
  const std::string target = "--gpu-architecture=" + architecture;
  const std::array options{target.c_str(), "--std=c++17", "--device-as-default-execution-space",
                           "--disable-warnings"};
  if (compile_(program, options.size(), options.data()) != 0) {
    constexpr std::size_t kLongestLog = 2000;
    fail_device("NVRTC {} could not compile for {}: {}", version_, architecture,
                fetch(log_size_, log_).substr(0, kLongestLog).c_str());
  }
  return fetch(code_size_, code_);
}

}  // namespace ingot::cuda
