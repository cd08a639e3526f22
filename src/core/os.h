#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ingot_internal/process.h"

// Every call into the operating system goes through here.
namespace ingot::os {

/// A whole file, mapped copy-on-write: writes through the mapping never reach the disk.
class MappedFile {
 public:
  /// A pipe is read to its end instead. Throws an error that names the path and the cause.
  static std::shared_ptr<const MappedFile> open(const std::string& path);
  /// For a path that no user named, and that must not make Ingot wait: refuses a pipe.
  static std::shared_ptr<const MappedFile> open_regular(const std::string& path);
  /// If `path` is a pipe, reads it now, and has `open` give that content for it until the process ends.
  static void keep_if_pipe(const std::string& path);
  /// Whether this is a pointer that `open` gave, or one that shares it.
  static bool is_owned_by(const std::shared_ptr<const void>& owner);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  std::span<const std::byte> bytes() const { return bytes_; }

 private:
  struct Unmap {
    void operator()(const MappedFile* file) const { delete file; }
  };

  MappedFile() = default;
  static std::shared_ptr<const MappedFile> read_pipe(const std::string& path);
  void resize_memory(std::size_t size, const std::string& path);

  std::span<const std::byte> bytes_;
};

/// Writes beside `path` and takes its place on commit; until then, and on any failure, the old file is whole.
class AtomicFile {
 public:
  explicit AtomicFile(std::string path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void write(std::span<const std::byte> bytes);
  /// `durable` waits for the disk first, which a cache can do without.
  void commit(bool durable = true);

 private:
  std::string path_;
  std::string temporary_path_;
  int descriptor_ = -1;
};

/// A shared library that stays loaded until the process ends.
class Library {
 public:
  /// The first of `candidates` that loads. If none does, `failure` says why.
  static std::optional<Library> open(const std::vector<std::string>& candidates, std::string& failure);
  /// Null if the library has no such symbol.
  void* symbol(const char* name) const;

 private:
  explicit Library(void* handle) : handle_(handle) {}
  void* handle_;
};

/// Existing paths that match a shell pattern, sorted. Not on Windows.
std::vector<std::string> matching_paths(const std::string& pattern);
/// The shell pattern that matches only this text.
std::string as_pattern(std::string_view text);
/// With its final separator; empty for a bare name.
std::string folder_of(const std::string& path);
/// Sorted.
std::vector<std::string> names_in(const std::string& folder);
bool is_directory(const std::string& path);
void create_directories(const std::string& path);
/// The cores that this process may use.
int core_count();
#ifdef __aarch64__
bool has_arm_dot_product();
#endif

}  // namespace ingot::os
