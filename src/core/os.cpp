#include "core/os.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <glob.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#ifdef __linux__
#include <sched.h>
#include <sys/sysinfo.h>
#endif

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <limits>
#include <system_error>
#include <utility>

#include "core/fail.h"
#include "core/memory_limit.h"
#include "core/os_memory.h"
#include "ingot_internal/text.h"

namespace ingot::os {
namespace {

std::string last_error() { return std::generic_category().message(errno); }

class Descriptor {
 public:
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() {
    if (number_ >= 0) ::close(number_);
  }
  int number() const { return number_; }

 private:
  int number_;
};

/// With its final slash; empty for a bare name.
std::string folder_of(const std::string& path) { return path.substr(0, path.rfind('/') + 1); }

/// Makes a rename survive a power cut, where the file system can.
void sync_folder_of(const std::string& path) {
  const Descriptor folder(::open((folder_of(path) + ".").c_str(), O_RDONLY | O_CLOEXEC));
  if (folder.number() >= 0) ::fsync(folder.number());
}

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

/// A pipe has no size to check beforehand, and may never end.
constexpr std::size_t kLongestPipe = std::size_t{2} << 30;

bool is_pipe(const std::string& path) {
  struct stat status = {};
  return ::stat(path.c_str(), &status) == 0 && S_ISFIFO(status.st_mode);
}

/// A list that only grows, so that reading it takes no lock.
struct KeptPipe {
  std::string path;
  std::shared_ptr<const MappedFile> content;
  const KeptPipe* next;
};
std::atomic<const KeptPipe*> kept_pipes = nullptr;

}  // namespace

std::shared_ptr<const MappedFile> MappedFile::open(const std::string& path) {
  for (const KeptPipe* kept = kept_pipes; kept != nullptr; kept = kept->next) {
    if (kept->path == path) return kept->content;
  }
  return is_pipe(path) ? read_pipe(path) : open_regular(path);
}

void MappedFile::keep_if_pipe(const std::string& path) {
  if (!is_pipe(path)) return;
  auto* const kept = new KeptPipe{path, open(path), kept_pipes};
  while (!kept_pipes.compare_exchange_weak(kept->next, kept)) {
  }
}

std::shared_ptr<const MappedFile> MappedFile::read_pipe(const std::string& path) {
  const Descriptor pipe(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (pipe.number() < 0) fail("{}: cannot open it: {}", path, last_error());
  const std::size_t limit = std::min(kLongestPipe, host_memory_limit() / 2);
  constexpr std::size_t kPiece = std::size_t{1} << 20;
  std::shared_ptr<MappedFile> content(new MappedFile);
  for (std::size_t size = 0;;) {
    if (size > limit) {
      fail("{}: it gives more than the {} that Ingot reads from a pipe; save the data to a file first", path,
           in_bytes(limit));
    }
    if (size == content->bytes_.size()) content->resize_memory(std::min(4 * size + kPiece, limit + 1), path);
    const ssize_t count = ::read(pipe.number(), const_cast<std::byte*>(content->bytes_.data()) + size,
                                 std::min(content->bytes_.size() - size, kPiece));
    if (count < 0 && errno != EINTR) fail("{}: cannot read it: {}", path, last_error());
    if (count == 0) {
      content->resize_memory(size, path);
      return content;
    }
    size += std::max<ssize_t>(count, 0);
  }
}

void MappedFile::resize_memory(std::size_t size, const std::string& path) {
  auto* const old = const_cast<std::byte*>(bytes_.data());
  if (size <= bytes_.size()) {
    const auto page = static_cast<std::size_t>(::sysconf(_SC_PAGESIZE));
    const std::size_t kept = (size + page - 1) / page * page;
    if (kept < bytes_.size()) ::munmap(old + kept, bytes_.size() - kept);
    bytes_ = bytes_.first(size);
    return;
  }
  void* const address = ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
  if (address == MAP_FAILED) fail_exhausted(path);
  std::copy(bytes_.begin(), bytes_.end(), static_cast<std::byte*>(address));
  if (!bytes_.empty()) ::munmap(old, bytes_.size());
  bytes_ = {static_cast<const std::byte*>(address), size};
}

std::shared_ptr<const MappedFile> MappedFile::open_regular(const std::string& path) {
  // Without O_NONBLOCK a named pipe would hang here instead of being refused below.
  const Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status = {};
  if (file.number() < 0 || ::fstat(file.number(), &status) != 0) {
    fail("{}: cannot open it: {}", path, last_error());
  }
  if (S_ISDIR(status.st_mode)) fail("{}: it is a folder; name a file", path);
  if (!S_ISREG(status.st_mode)) fail("{}: it is not a regular file; save the data to one first", path);

  std::shared_ptr<MappedFile> mapped(new MappedFile);
  const auto size = static_cast<std::size_t>(status.st_size);
  if (size == 0) return mapped;
  void* address =
      ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE, file.number(), 0);
  if (address == MAP_FAILED) fail("{}: cannot map its {} bytes: {}", path, size, last_error());
  mapped->bytes_ = {static_cast<const std::byte*>(address), size};
  return mapped;
}

MappedFile::~MappedFile() {
  if (!bytes_.empty()) ::munmap(const_cast<std::byte*>(bytes_.data()), bytes_.size());
}

AtomicFile::AtomicFile(std::string path) : path_(std::move(path)) {
  struct stat old = {};
  const bool replaces = ::stat(path_.c_str(), &old) == 0;
  if (replaces && !S_ISREG(old.st_mode)) fail("{}: it is not a regular file; name another output", path_);

  static std::atomic<unsigned> next_number = 0;
  do {
    temporary_path_ = fmt::format("{}.ingot-{}-{}.tmp", folder_of(path_), ::getpid(), next_number++);
    descriptor_ = ::open(temporary_path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  } while (descriptor_ < 0 && errno == EEXIST);
  if (descriptor_ < 0) fail("{}: cannot write it: {}", path_, last_error());
  if (replaces) ::fchmod(descriptor_, old.st_mode & 0777);
}

AtomicFile::~AtomicFile() {
  if (descriptor_ >= 0) ::close(descriptor_);
  if (!temporary_path_.empty()) ::unlink(temporary_path_.c_str());
}

void AtomicFile::write(std::span<const std::byte> bytes) {
  constexpr std::size_t kLargestWrite = std::size_t{1} << 30;  // macOS refuses 2 GiB
  while (!bytes.empty()) {
    const ssize_t count = ::write(descriptor_, bytes.data(), std::min(bytes.size(), kLargestWrite));
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail("{}: cannot write it: {}; nothing was replaced", path_, last_error());
    bytes = bytes.subspan(count);
  }
}

void AtomicFile::commit(bool durable) {
  const bool synced = !durable || ::fsync(descriptor_) == 0 || errno == EINVAL || errno == ENOTSUP;
  if (!synced || ::close(std::exchange(descriptor_, -1)) != 0 ||
      std::rename(temporary_path_.c_str(), path_.c_str()) != 0) {
    fail("{}: cannot write it: {}; nothing was replaced", path_, last_error());
  }
  temporary_path_.clear();
  if (durable) sync_folder_of(path_);
}

std::optional<Library> Library::open(const std::vector<std::string>& candidates, std::string& failure) {
  failure = "there is no library to try";
  bool found_file = false;
  for (const std::string& candidate : candidates) {
    if (void* handle = ::dlopen(candidate.c_str(), RTLD_LAZY | RTLD_LOCAL)) {
      failure.clear();
      return Library(handle);
    }
    // The first reason is kept, unless a later library exists: why that fails says more than "not found".
    const char* reason = ::dlerror();  // NOLINT(concurrency-mt-unsafe): its buffer is per thread
    const bool exists = ::access(candidate.c_str(), F_OK) == 0;
    if (&candidate == candidates.data() || (exists && !found_file)) {
      failure = reason != nullptr ? reason : candidate + " does not load";
    }
    found_file |= exists;
  }
  return std::nullopt;
}

void* Library::symbol(const char* name) const { return ::dlsym(handle_, name); }

std::string environment(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): Ingot never sets one
  return value != nullptr ? value : "";
}

std::vector<std::string> matching_paths(const std::string& pattern) {
  glob_t found = {};
  const std::unique_ptr<glob_t, decltype(&::globfree)> release(&found, ::globfree);
  if (::glob(pattern.c_str(), GLOB_NOSORT, nullptr, &found) != 0) return {};  // NOLINT(concurrency-mt-unsafe)
  std::vector<std::string> paths(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  std::sort(paths.begin(), paths.end());
  return paths;
}

std::string as_pattern(std::string_view text) {
  std::string pattern;
  for (const char letter : text) {
    if (std::string_view("*?[\\").find(letter) != std::string_view::npos) pattern += '\\';
    pattern += letter;
  }
  return pattern;
}

bool is_directory(const std::string& path) {
  struct stat status = {};
  return ::stat(path.c_str(), &status) == 0 && S_ISDIR(status.st_mode);
}

void create_directories(const std::string& path) {
  for (std::size_t end = 0; end != std::string::npos;) {
    end = path.find('/', end + 1);
    const std::string folder = path.substr(0, end);
    if (::mkdir(folder.c_str(), 0777) == 0) continue;
    const std::string cause = last_error();
    if (!is_directory(folder)) fail("{}: cannot create this folder: {}", folder, cause);
  }
}

std::size_t memory_size() {
  static const std::size_t size = measure_memory();
  return size;
}

int core_count() {
  static const int count = count_cores();
  return count;
}

}  // namespace ingot::os
