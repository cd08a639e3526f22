#include <gmock/gmock.h>

#include "formats/common/flat_writer.h"
#include "formats/mps/read.h"
#include "formats/pte/bundle.h"
#include "formats/pte/migrate.h"
#include "formats/pte/read_method.h"
#include "formats/pte/slots.h"
#include "support/corpus.h"

namespace ingot::testing {
namespace {

namespace mps = formats::mps;
namespace pte = formats::pte;
using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

TEST(Mps, RefusesWhatItsExporterGotWrong) {
  const std::map<std::string, std::string> reasons{
      {"stale_scalar", "used the same scalar"},
      {"tensor_attribute", "neither parameter nor buffer"},
      {"slice_without_end", "loses its start"},
      {"negative_scatter", "negative start"},
      {"conv3d", "3-D convolution"},
      {"transposed_conv", "transposed convolution"},
      {"dynamic_shapes", "froze at their bounds"},
      {"float64", "float64"},
      {"short_scalar", "labelled int64[1] but has 4 bytes"},
      {"long_scalar", "labelled float16[1] but has 8 bytes"},
  };
  for (const auto& entry : reasons) {
    const std::string path = frozen_program("special/" + entry.first + ".pte");
    const auto refusal = ThrowsMessage<Error>(AllOf(HasSubstr(entry.second), HasSubstr("export it again")));
    EXPECT_THAT([&] { Program::load(path, {.device = Device::cpu()}).method(); }, refusal) << path;
    EXPECT_THAT([&] { pte::migrate(pte::map_file(path)); }, refusal) << path;
  }
}

TEST(Mps, TellsTheLayoutsApart) {
  const auto layout_of = [](const std::string& name) {
    const pte::File file(pte::map_file(frozen_case("mps/" + name).model()));
    return mps::evident_layout(file.blob(file.delegates(0).front()));
  };
  EXPECT_EQ(layout_of("v0.2.1_cnn"), mps::Layout::V02);
  EXPECT_EQ(layout_of("v0.3.0_cnn"), mps::Layout::V03);
  EXPECT_EQ(layout_of("v0.4.0_cnn"), mps::Layout::V04);
}

/// Tag 78 is Ne in 0.2 and Eq in 0.3.
std::vector<std::byte> blob_of_one_comparison() {
  using Ids = std::vector<std::int32_t>;
  formats::FlatWriter writer;
  const auto value = [&](std::int16_t dtype) {
    return writer.table({{0, dtype}, {2, writer.numbers(Ids{3})}});
  };
  const auto node = writer.table({{0, std::uint8_t{78}}, {1, writer.table({{0, 0}, {1, 1}, {2, 2}})}});
  return writer.finish(writer.table({{1, writer.tables({node})},
                                     {2, writer.tables({value(2), value(2), value(9)})},
                                     {3, writer.numbers(Ids{0, 1})},
                                     {4, writer.numbers(Ids{2})}}),
                       "MP00");
}

TEST(Mps, TakesAHintOrSaysThatItGuessed) {
  const std::vector<std::byte> blob = blob_of_one_comparison();
  std::string notices;
  set_notice_handler([&](std::string_view message) { notices += message; });
  EXPECT_EQ(mps::read({blob, nullptr}, [] { return mps::Layout::V03; }).function.body.back().name,
            "aten::eq");
  EXPECT_EQ(notices, "");
  EXPECT_EQ(mps::read({blob, nullptr}).function.body.back().name, "aten::ne");
  EXPECT_THAT(notices, HasSubstr("it is read as 0.2"));
  set_notice_handler({});
}

TEST(Mps, UseFp16AsksForHalfPrecisionProducts) {
  EXPECT_EQ(frozen_case("mps/v1.4.1_cnn_fp16").read().precision, Precision::Float16);
  EXPECT_EQ(frozen_case("mps/v1.4.1_cnn").read().precision, Precision::Float32);
}

TEST(Mps, WeightsStayInTheFile) {
  const formats::SharedBytes content = pte::map_file(frozen_case("mps/v1.4.1_cnn").model());
  const pte::File file(content);
  const formats::Routine routine = pte::read_method(file, pte::NamedWeights(file), 0);
  int weights = 0;
  for (const ops::Variable& variable : routine.function.variables) {
    if (!variable.weight) continue;
    ++weights;
    EXPECT_TRUE(variable.weight->bytes > content.bytes.data() &&
                variable.weight->bytes <= &content.bytes.back());
  }
  EXPECT_GT(weights, 0);
}

TEST(Migration, KeepsOtherDelegatesAndMetadata) {
  const formats::SharedBytes content = pte::map_file(frozen_program("special/beside_xnnpack.pte"));
  const std::vector<std::byte> migrated = pte::migrate(content);
  const pte::File before(content);
  const pte::File after({migrated, nullptr});
  ASSERT_EQ(after.delegates(0).size(), 2);
  EXPECT_EQ(after.delegates(0)[0].backend, "XnnpackBackend");
  EXPECT_EQ(after.delegates(0)[1].backend, "IngotBackend");
  EXPECT_EQ(formats::as_text(after.blob(after.delegates(0)[0]).bytes),
            formats::as_text(before.blob(before.delegates(0)[0]).bytes));
  const auto input_structure = [](const pte::File& file) {
    return file.root().tables(pte::slot::program::Methods)[0].table(pte::slot::method::Containers).text(0);
  };
  EXPECT_NE(input_structure(before), "");
  EXPECT_EQ(input_structure(after), input_structure(before));
}

TEST(Migration, KeepsBundledTestCases) {
  const formats::SharedBytes content = pte::map_file(frozen_program("bundled/mps_three_test_sets.bpte"));
  const auto before = pte::bundled_test_cases(content.bytes);
  const auto after = pte::bundled_test_cases(pte::migrate(content));
  ASSERT_EQ(after.size(), 3);
  for (std::size_t i = 0; i < after.size(); ++i) {
    EXPECT_EQ(runtime::find_difference(after[i].inputs, before[i].inputs, {}), std::nullopt);
    EXPECT_EQ(runtime::find_difference(after[i].expected, before[i].expected, {}), std::nullopt);
  }
}

}  // namespace
}  // namespace ingot::testing
