// Whatever is done to a file, reading it gives a result or an Error, and nothing else.
#include <gtest/gtest.h>

#include "formats/npy/npy.h"
#include "formats/pte/bundle.h"
#include "formats/pte/migrate.h"
#include "formats/pte/read_method.h"
#include "ops/lower.h"
#include "support/corpus.h"
#include "support/scratch.h"
#include "tools/summary.h"

namespace ingot::testing {
namespace {

using ByteVector = std::vector<std::byte>;

ByteVector bytes_of_frozen(const std::string& path) {
  const formats::SharedBytes content = formats::pte::map_file(frozen_program(path));
  return {content.bytes.begin(), content.bytes.end()};
}

void read_and_lower(const ByteVector& bytes) {
  const formats::pte::File file({bytes, nullptr});
  if (formats::pte::is_bundle(bytes)) formats::pte::bundled_test_cases(bytes);
  const formats::Routine routine = formats::pte::read_method(file, formats::pte::NamedWeights(file), 0);
  std::vector<ValueType> types;
  types.reserve(routine.function.inputs.size());
  for (const ops::VariableId input : routine.function.inputs)
    types.emplace_back(routine.function.variables[input.index].type);
  ops::lower(routine.function, types);
}

using Reader = std::function<void(const ByteVector&)>;

bool is_refused(const Reader& read, const ByteVector& bytes) {
  try {
    read(bytes);
    return false;
  } catch (const Error&) {
    return true;
  }
}

/// Each trial is a vector of its own, so that a sanitizer sees any read past its end.
void sweep(const ByteVector& whole, const Reader& read) {
  constexpr std::size_t kTrials = 300;
  ASSERT_FALSE(is_refused(read, whole));
  int refusals = 0;
  for (std::size_t trial = 0; trial < kTrials; ++trial) {
    const auto kept = static_cast<std::ptrdiff_t>(whole.size() * trial / kTrials);
    const bool refused = is_refused(read, {whole.begin(), whole.begin() + kept});
    EXPECT_TRUE(refused || whole.size() - kept < 128) << "cut to " << kept;  // the tail may be padding

    ByteVector flipped = whole;
    flipped[trial * 7919 % whole.size()] ^= std::byte(trial % 3 == 0 ? 0xff : 1 << trial % 8);
    refusals += is_refused(read, flipped) ? 1 : 0;
  }
  EXPECT_GT(refusals, 0);
}

TEST(Damage, ToPrograms) {
  for (const char* path :
       {"mps/v0.2.1_shapes/model.pte", "mps/index_put/model.pte", "mps/int4_linear/model.pte",
        "plain/cond_true/model.pte", "plain/v0.2.1_inline_constants/model.pte",
        "current/viewed_state/model.pte", "bundled/mps_three_test_sets.bpte", "ingot/v1/model.pte",
        "ingot/v2/model.pte", "ingot/sizes/model.pte"}) {
    SCOPED_TRACE(path);
    sweep(bytes_of_frozen(path), read_and_lower);
  }
}

TEST(Damage, ToAProgramBeingMigrated) {
  sweep(bytes_of_frozen("mps/two_methods/model.pte"), [](const ByteVector& bytes) {
    tools::summarize(formats::pte::File({bytes, nullptr}));
    formats::pte::migrate({bytes, nullptr});
  });
}

TEST(Damage, ToDataFiles) {
  const ScratchFolder folder;
  for (const std::string name : {"plain/external_weights", "plain/v0.6.0_external_weights"}) {
    ProgramCase test = frozen_case(name);
    sweep(bytes_of_frozen(name + "/model.ptd"), [&](const ByteVector& bytes) {
      test.data_files = {folder.write("model.ptd", formats::as_text(bytes))};
      test.read();
    });
  }
}

TEST(Damage, ToArrays) {
  sweep(bytes_of_frozen("mps/clamp/input0.npy"), [](const ByteVector& bytes) { formats::npy::parse(bytes); });
}

}  // namespace
}  // namespace ingot::testing
