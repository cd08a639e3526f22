// A CUDA driver of version STAND_IN_DRIVER (as 12040), with a GPU for each of STAND_IN_GPUS (as "61 90").
// STAND_IN_START is the status that starting it gives.
#include <cstdio>
#include <cstdlib>
#include <iterator>
#include <sstream>
#include <vector>

namespace {

std::vector<int> numbers_in(const char* variable) {
  const char* const value = std::getenv(variable);
  std::istringstream text(value != nullptr ? value : "");
  return {std::istream_iterator<int>(text), std::istream_iterator<int>()};
}

template <class T>
int answer(T* result, T value) {
  *result = value;
  return 0;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): the names are NVIDIA's
extern "C" {

int cuInit(unsigned /*flags*/) {
  return numbers_in("STAND_IN_START").empty() ? 0 : numbers_in("STAND_IN_START")[0];
}
int cuGetErrorString(int /*status*/, const char** text) { return answer(text, "the stand-in does no work"); }
int cuDriverGetVersion(int* version) { return answer(version, numbers_in("STAND_IN_DRIVER").at(0)); }
int cuDeviceGetCount(int* count) { return answer<int>(count, numbers_in("STAND_IN_GPUS").size()); }
int cuDeviceGet(int* device, int ordinal) { return answer(device, ordinal); }
int cuDeviceTotalMem_v2(std::size_t* bytes, int /*device*/) { return answer(bytes, std::size_t{8} << 30); }

int cuDeviceGetName(char* name, int length, int /*device*/) {
  std::snprintf(name, length, "Stand-in");
  return 0;
}

int cuDeviceGetAttribute(int* value, int attribute, int device) {
  constexpr int kMajor = 75;
  constexpr int kMinor = 76;
  const int architecture = numbers_in("STAND_IN_GPUS").at(device);
  return answer(value, attribute == kMajor ? architecture / 10 : attribute == kMinor ? architecture % 10 : 0);
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming)
