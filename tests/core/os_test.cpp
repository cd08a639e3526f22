#include "core/os.h"

#include <gmock/gmock.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <csignal>
#include <cstdlib>

#include "core/disk_cache.h"
#include "core/switches.h"
#include "ingot/error.h"
#include "support/scoped_variable.h"
#include "support/scratch.h"

namespace ingot {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using testing::file_content;
using ::testing::HasSubstr;
using testing::ScopedVariable;
using testing::ScratchFolder;
using ::testing::ThrowsMessage;

TEST(MappedFile, WritesNeverReachTheDisk) {
  const ScratchFolder folder;
  const std::string path = folder.write("file", "abc");
  const auto file = os::MappedFile::open(path);
  const_cast<std::byte&>(file->bytes()[0]) = std::byte{'x'};
  EXPECT_EQ(file_content(path), "abc");
  EXPECT_EQ(file_content(folder.write("empty", "")), "");
}

TEST(MappedFile, NamesThePathAndTheCause) {
  const ScratchFolder folder;
  EXPECT_THAT([&] { os::MappedFile::open(folder.path("absent")); },
              ThrowsMessage<Error>(AllOf(HasSubstr("absent"), HasSubstr("No such file"))));
  EXPECT_THAT([&] { os::MappedFile::open(folder.path()); }, ThrowsMessage<Error>(HasSubstr("folder")));
}

TEST(AtomicFile, ReplacesOnlyOnCommitAndKeepsPermissions) {
  const ScratchFolder folder;
  const std::string path = folder.write("file", "old");
  ::chmod(path.c_str(), 0600);
  os::AtomicFile file(path);
  file.write(std::as_bytes(std::span(std::string_view("new"))));
  EXPECT_EQ(file_content(path), "old");
  file.commit();
  EXPECT_EQ(file_content(path), "new");
  struct stat status = {};
  ::stat(path.c_str(), &status);
  EXPECT_EQ(status.st_mode & 0777, 0600);
}

TEST(AtomicFile, FailedWriteLeavesTheOldFileAndNoLitter) {
  const ScratchFolder folder;
  const std::string path = folder.write("file", "old");
  rlimit old = {};
  ::getrlimit(RLIMIT_FSIZE, &old);
  const rlimit tight = {100, old.rlim_max};
  std::signal(SIGXFSZ, SIG_IGN);
  ::setrlimit(RLIMIT_FSIZE, &tight);
  std::string message;
  try {
    folder.write("file", std::string(1000, 'x'));
  } catch (const Error& error) {
    message = error.what();
  }
  ::setrlimit(RLIMIT_FSIZE, &old);
  EXPECT_THAT(message, HasSubstr("cannot write"));
  EXPECT_EQ(file_content(path), "old");
  EXPECT_THAT(folder.names(), ElementsAre("file"));
}

TEST(Os, CreatesAndMatchesPaths) {
  const ScratchFolder folder;
  os::create_directories(folder.path("b/inner/"));
  os::create_directories(folder.path("a/inner"));
  EXPECT_THAT(os::matching_paths(folder.path("*/inner")),
              ElementsAre(folder.path("a/inner"), folder.path("b/inner")));
  EXPECT_THROW(os::create_directories(folder.write("file", "") + "/inner"), Error);
}

TEST(Os, SaysWhyALibraryDoesNotLoad) {
  const ScratchFolder folder;
  std::string failure;
  EXPECT_FALSE(os::Library::open({folder.path("absent.so"), folder.write("junk.so", "junk")}, failure));
  EXPECT_THAT(failure, HasSubstr("junk.so"));
}

TEST(DiskCache, FindsWhatWasPutAndMissesWhatWasDamaged) {
  const ScratchFolder folder;
  const ScopedVariable cache("INGOT_CACHE_DIR", folder.path());
  const Digest key = Digest::of("key");
  EXPECT_EQ(disk_cache::find("shelf", key), std::nullopt);
  disk_cache::put("shelf", key, "content");
  EXPECT_EQ(disk_cache::find("shelf", key), "content");
  EXPECT_EQ(disk_cache::find("other", key), std::nullopt);

  const std::string entry = file_content(folder.path("shelf/" + key.hex()));
  for (const std::string& damaged : {entry + "x", entry.substr(0, entry.size() - 1), entry.substr(0, 5)}) {
    folder.write("shelf/" + key.hex(), damaged);
    EXPECT_EQ(disk_cache::find("shelf", key), std::nullopt);
  }
}

TEST(DiskCache, UnwritableFolderOnlyMisses) {
  const ScratchFolder folder;
  const ScopedVariable cache("INGOT_CACHE_DIR", folder.write("file", ""));
  disk_cache::put("shelf", Digest::of("key"), "content");
  EXPECT_EQ(disk_cache::find("shelf", Digest::of("key")), std::nullopt);
}

TEST(Switches, MatchWholeNames) {
  const ScopedVariable disable("INGOT_DISABLE", "fusion, fold-constants");
  EXPECT_TRUE(is_disabled("fusion"));
  EXPECT_TRUE(is_disabled("fold-constants"));
  EXPECT_FALSE(is_disabled("fold"));
}

TEST(Switches, DumpStaysInItsFolder) {
  const ScratchFolder folder;
  const ScopedVariable target("INGOT_DUMP", folder.path());
  dump("../graph.txt", "text");
  ASSERT_THAT(folder.names(), ElementsAre(HasSubstr("graph.txt")));
  EXPECT_EQ(file_content(folder.path(folder.names()[0])), "text");
}

}  // namespace
}  // namespace ingot
