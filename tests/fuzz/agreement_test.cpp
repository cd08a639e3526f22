// The fuzzer asks only that the CPU device survives a blob. This holds each device against the interpreter on
// the blobs that it keeps: those whose paths INGOT_BLOBS matches, or else some of its seeds.
#include "formats/blob/blob.h"
#include "fuzz/targets.h"
#include "fuzz/trial.h"
#include "support/each_device.h"
#include "support/scratch.h"
#include "tools/compare.h"

namespace ingot::fuzz {
namespace {

class FuzzedBlobs : public testing::EachDevice {
 protected:
  /// False if the blob is refused or asks for much work.
  static bool compare_blob(const std::string& name, const std::string& content) {
    try {
      const formats::Routine routine =
          formats::blob::read({std::as_bytes(std::span(content)), nullptr}, stand_in_weight);
      const std::optional<std::vector<Tensor>> inputs = inputs_for_a_quick_call(routine);
      if (!inputs) return false;
      const tools::Comparison comparison = tools::compare(routine, *inputs, {.device = device()});
      const auto& departure = comparison.departure;
      EXPECT_TRUE(!departure || departure->cause == tools::Departure::Cause::RepeatedIndices)
          << name << ": " << tools::report(comparison, device());
      return true;
    } catch (const Error& error) {
      EXPECT_NE(error.kind(), ErrorKind::Device) << name << ": " << error.what();
      return false;
    }
  }
};

TEST_P(FuzzedBlobs, AgreeWithTheInterpreter) {
  long compared = 0;
  if (const std::string pattern = os::environment("INGOT_BLOBS"); !pattern.empty()) {
    for (const std::string& path : os::matching_paths(pattern))
      compared += compare_blob(path, testing::file_content(path)) ? 1 : 0;
  } else {
    const auto target = std::find_if(targets().begin(), targets().end(),
                                     [](const Target& other) { return other.name == "blob"; });
    const Seeds seeds = target->seeds();
    for (std::size_t i = 0; i < seeds.size(); i += is_slow() ? 20 : 4)
      compared += compare_blob(fmt::format("seed {}", i), seeds[i]) ? 1 : 0;
  }
  std::cout << compared << " blobs ran\n";
  EXPECT_GT(compared, 0);
}

INGOT_INSTANTIATE_ON(FuzzedBlobs, "cpu", "cuda", "metal", "vulkan");

}  // namespace
}  // namespace ingot::fuzz
