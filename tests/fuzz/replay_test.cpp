#include <gtest/gtest.h>

#include <ctime>

#include "core/os.h"
#include "fuzz/targets.h"
#include "support/paths.h"
#include "support/scoped_variable.h"
#include "support/scratch.h"

namespace ingot::fuzz {

std::ostream& operator<<(std::ostream& stream, const Target& target) { return stream << target.name; }

namespace {

/// In a vector of its own, so that a sanitizer sees any read past the end.
bool accepts_copy(const Target& target, const std::string& input) {
  const formats::Bytes bytes = std::as_bytes(std::span(input));
  return target.accepts(std::vector(bytes.begin(), bytes.end()));
}

using FuzzTarget = ::testing::TestWithParam<Target>;

TEST_P(FuzzTarget, GetsThroughItsSeedsAndFindings) {
  const Seeds seeds = GetParam().seeds();
  EXPECT_TRUE(std::any_of(seeds.begin(), seeds.end(),
                          [](const std::string& seed) { return accepts_copy(GetParam(), seed); }));

  // Where scripts/fuzz has found a fault, the input is kept here.
  const testing::ScopedVariable limit("INGOT_MEMORY_LIMIT", "256M");
  for (const std::string& path :
       os::matching_paths(testing::test_data_dir() + "/findings/" + GetParam().name + "/*")) {
    const std::clock_t start = std::clock();
    EXPECT_NO_THROW(accepts_copy(GetParam(), testing::file_content(path))) << path;
    EXPECT_LT(std::clock() - start, 2 * CLOCKS_PER_SEC) << path;
  }
}

INSTANTIATE_TEST_SUITE_P(, FuzzTarget, ::testing::ValuesIn(targets()),
                         [](const auto& test) { return test.param.name; });

}  // namespace
}  // namespace ingot::fuzz
