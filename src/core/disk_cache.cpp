#include "core/disk_cache.h"

#include <cstring>

#include "core/fail.h"
#include "core/os.h"

namespace ingot::disk_cache {
namespace {

/// Precedes the content in an entry's file. The key is there so that a renamed file is no false hit.
struct EntryHeader {
  Digest key;
  Digest content;
};

/// Empty if the user has no home.
std::string cache_folder() {
  if (std::string chosen = os::environment("INGOT_CACHE_DIR"); !chosen.empty()) return chosen;
  if (const std::string caches = os::environment("XDG_CACHE_HOME"); !caches.empty()) return caches + "/ingot";
  const std::string home = os::environment("HOME");
#ifdef __APPLE__
  return home.empty() ? home : home + "/Library/Caches/ingot";
#else
  return home.empty() ? home : home + "/.cache/ingot";
#endif
}

}  // namespace

std::optional<std::string> find(std::string_view shelf, Digest key) {
  const std::string folder = cache_folder();
  if (folder.empty()) return std::nullopt;
  try {
    const auto file = os::MappedFile::open_regular(fmt::format("{}/{}/{}", folder, shelf, key.hex()));
    EntryHeader header;
    if (file->bytes().size() < sizeof header) return std::nullopt;
    std::memcpy(&header, file->bytes().data(), sizeof header);
    const auto bytes = file->bytes().subspan(sizeof header);
    std::string content(reinterpret_cast<const char*>(bytes.data()), bytes.size());
    if (header.key != key || header.content != Digest::of(content)) return std::nullopt;
    return content;
  } catch (const Error&) {
    return std::nullopt;
  }
}

void put(std::string_view shelf, Digest key, std::string_view content) {
  const std::string folder = cache_folder();
  if (folder.empty()) return;
  try {
    os::create_directories(fmt::format("{}/{}", folder, shelf));
    os::AtomicFile file(fmt::format("{}/{}/{}", folder, shelf, key.hex()));
    const EntryHeader header = {key, Digest::of(content)};
    file.write(std::as_bytes(std::span(&header, 1)));
    file.write(std::as_bytes(std::span(content.data(), content.size())));
    file.commit(/*durable=*/false);
  } catch (const Error&) {
    return;  // the next process computes the entry again
  }
}

}  // namespace ingot::disk_cache
