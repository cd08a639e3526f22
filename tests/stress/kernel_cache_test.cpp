// Whatever befalls the disk cache, `ingot verify` passes.
#include <fcntl.h>
#include <gmock/gmock.h>
#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <csignal>
#include <filesystem>

#include "support/each_device.h"
#include "support/scoped_variable.h"
#include "support/scratch.h"

namespace ingot::testing {
namespace {

class KernelCache : public EachDevice {
 protected:
  static constexpr int kCannotPrepare = 77;

  /// `prepare` runs in the new process first.
  static pid_t start_verify(bool (*prepare)() = nullptr) {
    const std::string model = frozen_program("bundled/mps_three_test_sets.bpte");
    const pid_t child = ::fork();
    if (child != 0) return child;
    if (prepare != nullptr && !prepare()) ::_exit(kCannotPrepare);
    ::execl(INGOT_PROGRAMS_DIR "/ingot", "ingot", "verify", model.c_str(), "--device", GetParam().c_str(),
            nullptr);
    ::_exit(127);
  }

  /// The exit status, or minus the signal.
  static int outcome_of(pid_t child) {
    int status = 0;
    if (child < 0 || ::waitpid(child, &status, 0) != child) return 126;
    return WIFSIGNALED(status) ? -WTERMSIG(status) : WEXITSTATUS(status);
  }

  /// The content of each file in the home, by its path there.
  std::map<std::string, std::string> files() const {
    std::map<std::string, std::string> found;
    for (const auto& entry : std::filesystem::recursive_directory_iterator(home.path())) {
      if (entry.is_regular_file())
        found[entry.path().string().substr(home.path().size() + 1)] = file_content(entry.path());
    }
    return found;
  }

  long count_unfinished() const {
    const auto all = files();
    return std::count_if(all.begin(), all.end(),
                         [](const auto& file) { return file.first.ends_with(".tmp"); });
  }

  const ScratchFolder home;

 private:
  // The last three keep the drivers' own caches out of the home.
  const ScopedVariable variables_[6] = {
      {"HOME", home.path()},           {"XDG_CACHE_HOME", ""},
      {"INGOT_CACHE_DIR", ""},         {"MESA_SHADER_CACHE_DISABLE", "true"},
      {"__GL_SHADER_DISK_CACHE", "0"}, {"CUDA_CACHE_DISABLE", "1"}};
};

TEST_P(KernelCache, ServesTwoProcessesAtOnce) {
  for (const char* state : {"empty", "filled"}) {
    for (const pid_t child : {start_verify(), start_verify()}) EXPECT_EQ(outcome_of(child), 0) << state;
    EXPECT_FALSE(files().empty());
    EXPECT_EQ(count_unfinished(), 0);
  }
}

TEST_P(KernelCache, SurvivesAKillDuringAWrite) {
  // The system kills the process as a file passes this size, which is within the first kernel.
  const auto limit_files = [] {
    const rlimit size{600, 600};
    const rlimit no_core{0, 0};
    std::signal(SIGXFSZ, SIG_DFL);
    // The output may go to a long log, where the first message would end the process.
    const int nowhere = ::open("/dev/null", O_WRONLY);
    if (nowhere < 0 || ::dup2(nowhere, STDOUT_FILENO) < 0 || ::dup2(nowhere, STDERR_FILENO) < 0) return false;
    return ::setrlimit(RLIMIT_FSIZE, &size) == 0 && ::setrlimit(RLIMIT_CORE, &no_core) == 0;
  };
  ASSERT_EQ(outcome_of(start_verify(limit_files)), -SIGXFSZ);
  if (count_unfinished() == 0)
    GTEST_SKIP() << "the driver grew a file of its own before any kernel was written";
  EXPECT_EQ(outcome_of(start_verify()), 0);
}

TEST_P(KernelCache, IsMendedAfterDamage) {
  ASSERT_EQ(outcome_of(start_verify()), 0);
  const std::map<std::string, std::string> whole = files();
  ASSERT_FALSE(whole.empty());
  const std::function<std::string(std::string)> damages[] = {
      [](std::string content) { return content.replace(content.size() * 3 / 4, 4, "\xde\xad\xbe\xef"); },
      [](const std::string& content) { return content.substr(0, content.size() / 2); },
      [](const std::string& /*content*/) { return ""; },
      [&](const std::string& content) {
        return (content == whole.begin()->second ? *whole.rbegin() : *whole.begin()).second +
               (whole.size() == 1 ? "x" : "");
      }};
  for (const auto& damage : damages) {
    for (const auto& [name, content] : whole) home.write(name, damage(content));
    const std::map<std::string, std::string> damaged = files();
    EXPECT_EQ(outcome_of(start_verify()), 0);
    EXPECT_FALSE(files() == damaged);
  }
}

TEST_P(KernelCache, IsDoneWithoutInAReadOnlyHome) {
  ASSERT_EQ(::chmod(home.path().c_str(), 0555), 0);
  // Root writes everywhere unless it gives this up.
  const int outcome = outcome_of(
      start_verify([] { return ::geteuid() != 0 || ::prctl(PR_CAPBSET_DROP, CAP_DAC_OVERRIDE) == 0; }));
  ::chmod(home.path().c_str(), 0700);
  if (outcome == kCannotPrepare) GTEST_SKIP() << "root may not give up its right to write everywhere";
  EXPECT_EQ(outcome, 0);
  EXPECT_THAT(home.names(), ::testing::IsEmpty());
}

INGOT_INSTANTIATE_ON(KernelCache, "cuda", "vulkan");

}  // namespace
}  // namespace ingot::testing
