#include <fcntl.h>
#include <glob.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdio>
#include <system_error>
#include <utility>

#include "core/fail.h"
#include "core/memory_limit.h"
#include "core/os.h"
#include "core/os_memory.h"
#include "core/posix/descriptor.h"
#include "ingot_internal/text.h"

namespace ingot::os {
namespace {

std::string last_error() { return std::generic_category().message(errno); }

/// Makes a rename survive a power cut, where the file system can.
void sync_folder_of(const std::string& path) {
  const Descriptor folder(::open((folder_of(path) + ".").c_str(), O_RDONLY | O_CLOEXEC));
  if (folder.number() >= 0) ::fsync(folder.number());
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
  std::shared_ptr<MappedFile> content(new MappedFile, Unmap{});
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
    const std::size_t page = page_size();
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

  std::shared_ptr<MappedFile> mapped(new MappedFile, Unmap{});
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

}  // namespace ingot::os
