// Which NVRTC serves which GPU and driver, and where one is found; with the libraries of stand_ins/.
#include "devices/cuda/nvrtc.h"

#include <gmock/gmock.h>

#include <filesystem>

#include "core/fail.h"
#include "support/corpus.h"
#include "support/scratch.h"

namespace ingot::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;

std::string stand_in_nvrtc(const std::string& version) {
  return fmt::format("{}/tests/stand_ins/nvrtc-{}/libnvrtc.so.{}", INGOT_PROGRAMS_DIR, version,
                     version.substr(0, 2));
}

/// The version that is chosen, or the error.
std::string choice(std::vector<std::string> versions, int architecture, std::optional<int> driver) {
  for (std::string& version : versions) version = stand_in_nvrtc(version);
  try {
    return cuda::Nvrtc::choose(versions, architecture, driver).version();
  } catch (const Error& error) {
    EXPECT_EQ(error.kind(), ErrorKind::Device);
    return error.what();
  }
}

TEST(NvrtcChoice, IsTheFirstThatServesTheGpuAndTheDriver) {
  EXPECT_EQ(choice({"13.0", "12.4"}, 90, 13), "13.0");
  EXPECT_EQ(choice({"13.0", "12.4"}, 90, std::nullopt), "13.0");
  EXPECT_EQ(choice({"13.0", "12.4"}, 90, 12), "12.4");
  EXPECT_EQ(choice({"13.0", "12.4"}, 61, 13), "12.4");
  EXPECT_EQ(choice({"13.0", "12.4"}, 70, 13), "12.4");
  EXPECT_EQ(choice({"12.4", "13.0"}, 120, 13), "13.0");
  EXPECT_EQ(choice({"12.absent", "13.0", "12.4", "12.9"}, 120, 12), "12.9");
}

TEST(NvrtcChoice, WithoutOneNamesTheCauseAndThePackage) {
  const auto cuda12 = HasSubstr("pip install --upgrade nvidia-cuda-nvrtc-cu12");
  const auto cuda13 = HasSubstr("pip install --upgrade \"nvidia-cuda-nvrtc==13.*\"");
  EXPECT_THAT(choice({"13.0"}, 61, 13), AllOf(HasSubstr("sm_61"), HasSubstr("NVRTC 13.0 does not"), cuda12));
  EXPECT_THAT(choice({"13.0"}, 90, 12), AllOf(HasSubstr("CUDA 12 loads nothing from NVRTC 13.0"), cuda12));
  EXPECT_THAT(choice({"12.4"}, 120, 12), cuda12);
  EXPECT_THAT(choice({"12.4"}, 120, 13), cuda13);
  EXPECT_THAT(choice({}, 86, 13), cuda13);
  EXPECT_THAT(choice({"12.4"}, 86, 11), HasSubstr("update the driver"));
  EXPECT_THAT(choice({"12.4"}, 35, 12), AllOf(HasSubstr("too old"), Not(HasSubstr("pip"))));
}

class WithStandInDriver : public ::testing::Test {
 protected:
  /// All that a shell command prints. It must succeed.
  std::string output_of(const std::string& gpus, const std::string& command) const {
    // A real NVRTC may be opened too, and it leaks.
    const std::string line = fmt::format(
        "cd '{0}' && env -i HOME='{0}/home' LD_LIBRARY_PATH='{1}/tests/stand_ins/driver' "
        "VK_DRIVER_FILES=/dev/null "
        "ASAN_OPTIONS=detect_leaks=0 STAND_IN_DRIVER=13000 STAND_IN_GPUS='{2}' {3} >log 2>&1",
        folder.path(), INGOT_PROGRAMS_DIR, gpus, command);
    const int status = std::system(line.c_str());
    std::string log = file_content(folder.path("log"));
    EXPECT_EQ(status, 0) << log;
    return log;
  }

  /// As pip would, into the environment at `prefix`.
  void install_nvrtc(const std::string& prefix) const {
    const fs::path place = folder.path(prefix + "/lib/python3.12/site-packages/nvidia/cuda_nvrtc/lib");
    fs::create_directories(place);
    fs::create_directories(folder.path(prefix + "/bin"));
    fs::copy_file(stand_in_nvrtc("12.99"), place / "libnvrtc.so.12");
  }

  ScratchFolder folder;
  const std::string ingot = fmt::format("'{}/ingot'", INGOT_PROGRAMS_DIR);
  const std::string only_nvrtc_13 = fmt::format("INGOT_NVRTC='{}' ", stand_in_nvrtc("13.0"));
};

TEST_F(WithStandInDriver, AutoSaysWhyADriverDidNotStartUnlessThereIsNoGpu) {
  const std::string run = ingot + " bench --runs 1 '" + frozen_case("ingot/v1").model() + "'";
  EXPECT_THAT(output_of("90", "STAND_IN_START=803 " + run),
              ContainsRegex("passing over cuda:0: .*did not start"));
  EXPECT_THAT(output_of("90", "STAND_IN_START=100 " + run), ::testing::Not(ContainsRegex("passing over")));
}

TEST_F(WithStandInDriver, AutoPassesOverAGpuThatNoNvrtcServesAndSaysSo) {
  const std::string model = frozen_case("ingot/v1").model();
  EXPECT_THAT(
      output_of("61", only_nvrtc_13 + ingot + " bench --runs 1 '" + model + "'"),
      AllOf(ContainsRegex("passing over cuda:0: .*nvidia-cuda-nvrtc-cu12"), ContainsRegex("device +cpu")));
}

TEST_F(WithStandInDriver, EachGpuIsJudgedByItself) {
  EXPECT_THAT(output_of("70 90", only_nvrtc_13 + ingot + " devices"),
              AllOf(ContainsRegex("cuda:0 +not available: Stand-in, 8 GiB, sm_70"),
                    ContainsRegex("cuda:1 +Stand-in, 8 GiB, sm_90a, driver for CUDA 13.0, NVRTC 13.0")));
}

TEST_F(WithStandInDriver, PipsNvrtcIsFoundWithoutActivatingItsEnvironment) {
  const auto found = HasSubstr("NVRTC 12.99\n");
  install_nvrtc("env [1]");
  EXPECT_THAT(output_of("99", ingot + " devices"), Not(found));
  EXPECT_THAT(output_of("99", fmt::format("PATH='{}' {} devices", folder.path("env [1]/bin"), ingot)), found);
  EXPECT_THAT(output_of("99", fmt::format("PATH='env [1]/bin' {} devices", ingot)), Not(found));

  // The environment's own command, through a link such as pipx makes.
  fs::copy_file(fs::path(INGOT_PROGRAMS_DIR) / "ingot", folder.path("env [1]/bin/ingot"));
  fs::create_symlink(folder.path("env [1]/bin/ingot"), folder.path("link"));
  EXPECT_THAT(output_of("99", "./link devices"), found);

  install_nvrtc("home/.local");
  EXPECT_THAT(output_of("99", ingot + " devices"), found);
}

}  // namespace
}  // namespace ingot::testing
