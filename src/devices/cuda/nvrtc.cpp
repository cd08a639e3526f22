#include "devices/cuda/nvrtc.h"

#include <algorithm>
#include <array>
#include <map>
#include <memory>
#include <mutex>

#include "core/fail.h"
#include "devices/cuda/driver.h"
#include "devices/cuda/nvrtc_search.h"
#include "ingot_internal/text.h"

namespace ingot::cuda {
namespace {

std::optional<int> installed_driver_major() {
  int version = 0;
  try {
    check(driver().version(&version), "tell its version");
  } catch (const Error&) {
    return std::nullopt;  // kernels can be compiled without one
  }
  return version / 1000;
}

std::string how_to_get_nvrtc(int architecture, std::optional<int> driver_major) {
  constexpr int kOldestOfCuda12 = 50;
  constexpr int kOldestOfCuda13 = 75;
  if (architecture < kOldestOfCuda12) return "this GPU is too old for CUDA 12, so use it through vulkan";
  const int major = architecture < kOldestOfCuda13 ? 12 : std::max(driver_major.value_or(13), 12);
  const std::string package =
      major == 12 ? "nvidia-cuda-nvrtc-cu12" : fmt::format("\"nvidia-cuda-nvrtc=={}.*\"", major);
  return fmt::format("{}run `pip install --upgrade {}` or install the latest CUDA {} toolkit{}",
                     driver_major.value_or(major) < major ? "update the driver, then " : "", package, major,
                     os::environment("INGOT_NVRTC").empty() ? "" : ", and unset INGOT_NVRTC");
}

}  // namespace

const Nvrtc& Nvrtc::for_architecture(int architecture) {
  // Never destroyed: another thread may be compiling while the process exits.
  static auto& mutex = *new std::mutex;
  static auto& chosen = *new std::map<int, Nvrtc>;
  const std::lock_guard lock(mutex);
  if (const auto found = chosen.find(architecture); found != chosen.end()) return found->second;
  return chosen.emplace(architecture, choose(nvrtc_candidates(), architecture, installed_driver_major()))
      .first->second;
}

Nvrtc Nvrtc::choose(const std::vector<std::string>& libraries, int architecture,
                    std::optional<int> driver_major) {
  std::vector<std::string> faults;
  const auto note = [&](const std::string& fault) {
    if (std::find(faults.begin(), faults.end(), fault) == faults.end()) faults.push_back(fault);
  };
  for (const std::string& path : libraries) {
    std::string failure;
    const std::optional<os::Library> library = os::Library::open({path}, failure);
    if (!library) {
      // A bare name among others is only a guess.
      if (libraries.size() == 1 || path.find('/') != std::string::npos) note(failure);
      continue;
    }
    try {
      Nvrtc nvrtc(*library, path);
      if (std::count(nvrtc.architectures_.begin(), nvrtc.architectures_.end(), architecture) == 0) {
        note(fmt::format("NVRTC {} does not compile for it", nvrtc.version_));
      } else if (driver_major && nvrtc.major_ > *driver_major) {
        note(fmt::format("a driver for CUDA {} loads nothing from NVRTC {}", *driver_major, nvrtc.version_));
      } else {
        return nvrtc;
      }
    } catch (const Error& error) {
      note(error.what());
    }
  }
  fail_device("no NVRTC for sm_{} was found{}; {}", architecture,
              faults.empty() ? "" : " (" + joined(faults, "; ") + ")",
              how_to_get_nvrtc(architecture, driver_major));
}

Nvrtc::Nvrtc(const os::Library& library, const std::string& path) {
  const auto find = [&]<class Pointer>(Pointer& function, const char* name) {
    function = reinterpret_cast<Pointer>(library.symbol(name));
    if (function == nullptr) fail_device("{} lacks {}", path, name);
  };
  int (*count_architectures)(int*) = nullptr;
  int (*list_architectures)(int*) = nullptr;
  int (*get_version)(int*, int*) = nullptr;
  find(get_version, "nvrtcVersion");
  find(count_architectures, "nvrtcGetNumSupportedArchs");
  find(list_architectures, "nvrtcGetSupportedArchs");
  find(create_, "nvrtcCreateProgram");
  find(destroy_, "nvrtcDestroyProgram");
  find(compile_, "nvrtcCompileProgram");
  find(log_size_, "nvrtcGetProgramLogSize");
  find(log_, "nvrtcGetProgramLog");
  find(code_size_, "nvrtcGetCUBINSize");
  find(code_, "nvrtcGetCUBIN");
  int minor = 0;
  get_version(&major_, &minor);
  version_ = fmt::format("{}.{}", major_, minor);
  int count = 0;
  count_architectures(&count);
  architectures_.resize(count);
  list_architectures(architectures_.data());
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
