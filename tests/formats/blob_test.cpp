#include "formats/blob/blob.h"

#include <gmock/gmock.h>

#include "formats/blob/slots.h"
#include "formats/common/flat_writer.h"
#include "support/corpus.h"

namespace ingot::testing {
namespace {

namespace blob = formats::blob;

std::shared_ptr<const ir::Weight> zero_weight(const std::string& /*key*/, const ops::Variable& variable) {
  return ir::Weight::own(variable.type, std::vector<std::byte>(variable.type.byte_count()));
}

TEST(Blob, KeepsControlFlowStateAndDynamicShapes) {
  for (const char* name :
       {"current/loops", "plain/cond_false", "plain/mutable_buffer_initialised", "plain/dynamic_shapes"}) {
    const ProgramCase test = frozen_case(name);
    const std::vector<std::byte> bytes = blob::write(test.read(), {});
    const formats::Routine routine = blob::read({bytes, nullptr}, zero_weight);
    EXPECT_EQ(blob::write(routine, {}), bytes) << name;
    EXPECT_EQ(runtime::find_difference(interpret_function(routine.function, test.inputs()), test.expected(),
                                       test.tolerance),
              std::nullopt);
  }
}

TEST(Blob, LeavesAWeightWithAKeyOutside) {
  formats::Routine routine;
  routine.function.variables = {{.type = {DType::Float32, {1000}}, .name = "layer.weight"}};
  const std::vector<std::byte> bytes = blob::write(routine, {"abc"});
  EXPECT_LT(bytes.size(), 300);
  std::string asked;
  const formats::Routine read =
      blob::read({bytes, nullptr}, [&](const std::string& key, const ops::Variable& variable) {
        asked = key + " " + variable.name;
        return zero_weight(key, variable);
      });
  EXPECT_EQ(asked, "abc layer.weight");
  EXPECT_NE(read.function.variables[0].weight, nullptr);
}

TEST(Blob, OfANewerVersionAsksForAnUpgrade) {
  formats::FlatWriter writer;
  const auto bytes =
      writer.finish(writer.table({{blob::slot::function::Version, blob::kVersion + 1}}), blob::kIdentifier);
  const auto read = [&] { blob::read({bytes, nullptr}, zero_weight); };
  EXPECT_THAT(read, ::testing::ThrowsMessage<Error>(::testing::HasSubstr("upgrade Ingot")));
}

TEST(Blob, ThatUnfoldsWithoutEndIsRefused) {
  formats::FlatWriter writer;
  formats::FlatWriter::Object list = writer.table({});
  for (int level = 0; level < 60; ++level) {
    list = writer.table({{blob::slot::argument::Kind, blob::ArgumentKind::List},
                         {blob::slot::argument::Items, writer.tables({list, list})}});
  }
  const auto bytes = writer.finish(writer.table({{blob::slot::function::Outputs, writer.tables({list})}}),
                                   blob::kIdentifier);
  const auto read = [&] { blob::read({bytes, nullptr}, zero_weight); };
  EXPECT_THAT(read, ::testing::ThrowsMessage<Error>(::testing::HasSubstr("unfolds to more than")));
}

}  // namespace
}  // namespace ingot::testing
