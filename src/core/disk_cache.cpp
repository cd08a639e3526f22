#include "core/disk_cache.h"

#include <cstring>
#include <map>
#include <mutex>
#include <set>

#include "core/fail.h"
#include "core/fork.h"
#include "core/os.h"
#include "ingot/cache.h"
#include "ingot_internal/text.h"

namespace ingot::disk_cache {
namespace {

/// Precedes the content in an entry's file. The key is there so that a renamed file is no false hit.
struct EntryHeader {
  Digest key;
  Digest content;
};

constexpr std::string_view kPreparedShelf = "prepared";
/// Its entry describes the device that the folder was last prepared for.
constexpr Digest kLastPrepared{};

struct Settings {
  std::mutex mutex;
  std::string folder;
  std::map<std::pair<std::string, Digest>, std::string> kept;
  /// Folders and devices.
  std::set<std::pair<std::string, std::string>> checked;
};

Settings& settings() {
  static auto& instance = *new Settings;
  return instance;
}

}  // namespace

std::string folder() {
  if (const std::scoped_lock lock(settings().mutex); !settings().folder.empty()) return settings().folder;
  if (std::string chosen = os::environment("INGOT_CACHE_DIR"); !chosen.empty()) return chosen;
  if (const std::string caches = os::environment("XDG_CACHE_HOME"); !caches.empty()) return caches + "/ingot";
#ifdef _WIN32
  const std::string local = os::environment("LOCALAPPDATA");
  return local.empty() ? local : local + "/ingot";
#elif defined(__APPLE__)
  const std::string home = os::environment("HOME");
  return home.empty() ? home : home + "/Library/Caches/ingot";
#else
  const std::string home = os::environment("HOME");
  return home.empty() ? home : home + "/.cache/ingot";
#endif
}

std::optional<std::string> find(std::string_view shelf, Digest key) {
  const std::string folder = disk_cache::folder();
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
  const std::string folder = disk_cache::folder();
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

void keep_for_preparing(std::string_view shelf, Digest key, std::string_view content) {
  const std::scoped_lock lock(settings().mutex);
  settings().kept[{std::string(shelf), key}] = content;
}

void mark_prepared(const std::string& identity, const std::string& description) {
  if (folder().empty()) fail("there is no cache folder to prepare; name one");
  // Unlike `put`, this says why it cannot write.
  const std::string shelf = fmt::format("{}/{}", folder(), kPreparedShelf);
  os::create_directories(shelf);
  const os::AtomicFile never_committed(shelf + "/test");
  std::unique_lock lock(settings().mutex);
  const auto kept = settings().kept;
  lock.unlock();
  for (const auto& [place, content] : kept) put(place.first, place.second, content);
  put(kPreparedShelf, Digest::of(identity), description);
  put(kPreparedShelf, kLastPrepared, description);
}

void notice_if_prepared_for_another(const std::string& identity, const std::string& description) {
  const std::string checked = folder();
  if (const std::scoped_lock lock(settings().mutex); !settings().checked.emplace(checked, identity).second)
    return;
  const std::optional<std::string> other = find(kPreparedShelf, kLastPrepared);
  if (!other || find(kPreparedShelf, Digest::of(identity))) return;
  notice(
      printable(fmt::format("{} was prepared for another device, driver or version of Ingot ({}), so kernels "
                            "for {} are compiled anew",
                            checked, *other, description)));
}

}  // namespace ingot::disk_cache

void ingot::set_cache_dir(const std::string& folder) {
  const ForkBarrier barrier;
  const std::scoped_lock lock(disk_cache::settings().mutex);
  disk_cache::settings().folder = folder;
}
