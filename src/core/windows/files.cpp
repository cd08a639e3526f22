#include <fcntl.h>
#include <io.h>
#include <sys/stat.h>

#include <algorithm>
#include <atomic>
#include <utility>

#include "core/fail.h"
#include "core/os.h"
#include "core/windows/system.h"

namespace ingot::os {
namespace {

using Handle = std::unique_ptr<void, decltype(&::CloseHandle)>;

Handle handle_of(HANDLE opened) { return {opened == INVALID_HANDLE_VALUE ? nullptr : opened, ::CloseHandle}; }

std::string last_library_error() { return std::generic_category().message(errno); }

}  // namespace

std::shared_ptr<const MappedFile> MappedFile::open(const std::string& path) { return open_regular(path); }

// Pipes are refused when they are opened.
void MappedFile::keep_if_pipe(const std::string& /*path*/) {}

std::shared_ptr<const MappedFile> MappedFile::open_regular(const std::string& path) {
  if (is_directory(path)) fail("{}: it is a folder; name a file", path);
  const Handle file = handle_of(::CreateFileW(native_path(path).c_str(), GENERIC_READ,
                                              FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE, nullptr,
                                              OPEN_EXISTING, FILE_ATTRIBUTE_NORMAL, nullptr));
  if (!file) fail("{}: cannot open it: {}", path, last_error());
  LARGE_INTEGER size{};
  if (::GetFileType(file.get()) != FILE_TYPE_DISK || ::GetFileSizeEx(file.get(), &size) == 0)
    fail("{}: it is not a regular file; save the data to one first", path);

  std::shared_ptr<MappedFile> mapped(new MappedFile, Unmap{});
  if (size.QuadPart == 0) return mapped;
  const Handle mapping = handle_of(::CreateFileMappingW(file.get(), nullptr, PAGE_WRITECOPY, 0, 0, nullptr));
  void* const address = mapping ? ::MapViewOfFile(mapping.get(), FILE_MAP_COPY, 0, 0, 0) : nullptr;
  if (address == nullptr) fail("{}: cannot map its {} bytes: {}", path, size.QuadPart, last_error());
  mapped->bytes_ = {static_cast<const std::byte*>(address), static_cast<std::size_t>(size.QuadPart)};
  return mapped;
}

MappedFile::~MappedFile() {
  if (!bytes_.empty()) ::UnmapViewOfFile(bytes_.data());
}

AtomicFile::AtomicFile(std::string path) : path_(std::move(path)) {
  if (is_directory(path_)) fail("{}: it is not a regular file; name another output", path_);
  static std::atomic<unsigned> next_number = 0;
  do {
    temporary_path_ =
        fmt::format("{}.ingot-{}-{}.tmp", folder_of(path_), ::GetCurrentProcessId(), next_number++);
    descriptor_ = ::_wopen(native_path(temporary_path_).c_str(),
                           _O_WRONLY | _O_CREAT | _O_EXCL | _O_BINARY | _O_NOINHERIT, _S_IREAD | _S_IWRITE);
  } while (descriptor_ < 0 && errno == EEXIST);
  if (descriptor_ < 0) fail("{}: cannot write it: {}", path_, last_library_error());
}

AtomicFile::~AtomicFile() {
  if (descriptor_ >= 0) ::_close(descriptor_);
  if (!temporary_path_.empty()) ::DeleteFileW(native_path(temporary_path_).c_str());
}

void AtomicFile::write(std::span<const std::byte> bytes) {
  constexpr std::size_t kLargestWrite = std::size_t{1} << 30;
  while (!bytes.empty()) {
    const int count =
        ::_write(descriptor_, bytes.data(), static_cast<unsigned>(std::min(bytes.size(), kLargestWrite)));
    if (count < 0) fail("{}: cannot write it: {}; nothing was replaced", path_, last_library_error());
    bytes = bytes.subspan(count);
  }
}

void AtomicFile::commit(bool durable) {
  if ((durable && ::_commit(descriptor_) != 0) || ::_close(std::exchange(descriptor_, -1)) != 0)
    fail("{}: cannot write it: {}; nothing was replaced", path_, last_library_error());
  if (::MoveFileExW(native_path(temporary_path_).c_str(), native_path(path_).c_str(),
                    MOVEFILE_REPLACE_EXISTING | (durable ? MOVEFILE_WRITE_THROUGH : 0)) == 0)
    fail("{}: cannot write it: {}; nothing was replaced. Windows keeps a file that is loaded", path_,
         last_error());
  temporary_path_.clear();
}

}  // namespace ingot::os
