#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#ifdef __linux__
#include <sched.h>
#include <sys/auxv.h>
#include <sys/sysinfo.h>
#else
#include <sys/sysctl.h>
#endif

#include <algorithm>
#include <cstdlib>
#include <limits>

#include "core/os.h"
#include "core/os_memory.h"
#include "core/posix/descriptor.h"

namespace ingot::os {
namespace {

#ifdef __linux__
/// The start of a file that cannot be mapped, as those of the kernel; empty if there is none.
std::string read_kernel_file(const std::string& path) {
  const Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  std::string text(4096, '\0');
  const ssize_t count = file.number() < 0 ? 0 : ::read(file.number(), text.data(), text.size());
  text.resize(std::max<ssize_t>(count, 0));
  return text;
}

/// `quota` is "<microseconds> <period>"; "max" or a negative number means none.
long limit_by_quota(long cores, const std::string& quota) {
  char* rest = nullptr;
  const long microseconds = std::strtol(quota.c_str(), &rest, 10);
  const long period = std::strtol(rest, nullptr, 10);
  return microseconds > 0 && period > 0 ? std::min(cores, (microseconds + period - 1) / period) : cores;
}

constexpr std::string_view kControlGroups = "/sys/fs/cgroup";

/// The content of a setting in each version 2 control group around this process. All of them apply.
std::vector<std::string> control_group_settings(std::string_view name) {
  const std::string groups = "\n" + read_kernel_file("/proc/self/cgroup");
  const std::size_t line = groups.find("\n0::/");
  std::string group =
      line == std::string::npos ? "" : groups.substr(line + 4, groups.find('\n', line + 1) - line - 4);
  for (std::vector<std::string> settings;; group.resize(group.rfind('/'))) {
    settings.push_back(read_kernel_file(fmt::format("{}{}/{}", kControlGroups, group, name)));
    if (group.empty()) return settings;
  }
}

long limit_by_control_groups(long cores) {
  const std::string root(kControlGroups);
  cores = limit_by_quota(cores, read_kernel_file(root + "/cpu/cpu.cfs_quota_us") + " " +
                                    read_kernel_file(root + "/cpu/cpu.cfs_period_us"));
  for (const std::string& quota : control_group_settings("cpu.max")) cores = limit_by_quota(cores, quota);
  return cores;
}

std::size_t measure_memory() {
  struct sysinfo machine = {};
  if (::sysinfo(&machine) != 0) return std::numeric_limits<std::size_t>::max();
  std::size_t bytes = machine.totalram * machine.mem_unit;
  std::vector<std::string> limits = control_group_settings("memory.max");
  limits.push_back(read_kernel_file(std::string(kControlGroups) + "/memory/memory.limit_in_bytes"));
  for (const std::string& text : limits) {
    if (const std::size_t limit = std::strtoull(text.c_str(), nullptr, 10); limit > 0)
      bytes = std::min(bytes, limit);
  }
  return bytes + machine.totalswap * machine.mem_unit;
}
#else
/// Swap grows on demand here, so there is room for more than the machine has.
std::size_t measure_memory() {
  return 4 * static_cast<std::size_t>(::sysconf(_SC_PHYS_PAGES)) *
         static_cast<std::size_t>(::sysconf(_SC_PAGESIZE));
}
#endif

int count_cores() {
  long cores = ::sysconf(_SC_NPROCESSORS_ONLN);
#ifdef __linux__
  cpu_set_t allowed;
  if (::sched_getaffinity(0, sizeof allowed, &allowed) == 0) cores = CPU_COUNT(&allowed);
  cores = limit_by_control_groups(cores);
#endif
  return static_cast<int>(std::max(cores, 1L));
}

}  // namespace

std::size_t page_size() { return ::sysconf(_SC_PAGESIZE); }

void prefer_huge_pages([[maybe_unused]] void* address, [[maybe_unused]] std::size_t size) {
#ifdef MADV_HUGEPAGE
  // A refusal only costs time.
  madvise(address, size / kHugePageBytes * kHugePageBytes, MADV_HUGEPAGE);
#endif
}

std::size_t memory_size() {
  static const std::size_t size = measure_memory();
  return size;
}

int core_count() {
  static const int count = count_cores();
  return count;
}

#ifdef __aarch64__
bool has_arm_dot_product() {
#ifdef __linux__
  return (::getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
#else
  int has = 0;
  std::size_t size = sizeof has;
  return ::sysctlbyname("hw.optional.arm.FEAT_DotProd", &has, &size, nullptr, 0) == 0 && has != 0;
#endif
}
#endif

}  // namespace ingot::os
