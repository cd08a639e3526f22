// An NVRTC of version MAJOR.MINOR that knows ARCHITECTURES, and compiles nothing.
#include <algorithm>
#include <array>

namespace {

constexpr std::array kArchitectures{ARCHITECTURES};
constexpr int kInternalError = 11;

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): the names are NVIDIA's
extern "C" {

int nvrtcVersion(int* major, int* minor) {
  *major = MAJOR;
  *minor = MINOR;
  return 0;
}

int nvrtcGetNumSupportedArchs(int* count) {
  *count = kArchitectures.size();
  return 0;
}

int nvrtcGetSupportedArchs(int* architectures) {
  std::copy(kArchitectures.begin(), kArchitectures.end(), architectures);
  return 0;
}

int nvrtcCreateProgram() { return kInternalError; }
int nvrtcDestroyProgram() { return kInternalError; }
int nvrtcCompileProgram() { return kInternalError; }
int nvrtcGetProgramLogSize() { return kInternalError; }
int nvrtcGetProgramLog() { return kInternalError; }
int nvrtcGetCUBINSize() { return kInternalError; }
int nvrtcGetCUBIN() { return kInternalError; }

}  // extern "C"
// NOLINTEND(readability-identifier-naming)
