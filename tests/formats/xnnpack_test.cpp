#include <gmock/gmock.h>

#include "formats/common/flat_writer.h"
#include "formats/xnnpack/read.h"
#include "support/corpus.h"

namespace ingot::testing {
namespace {

using formats::FlatWriter;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

/// Writes a graph of one node, as the oldest exporters did: with no header, and its constant inside.
struct BareGraph {
  std::uint8_t node_kind = 1;  // Add
  std::uint32_t node_flags = 0;
  std::int16_t datatype = 1;
  std::uint32_t addend = 1;
  std::vector<float> constant{10, 20};

  std::vector<std::byte> bytes() const {
    FlatWriter writer;
    const auto value = [&](std::uint32_t id, std::uint32_t data, std::uint32_t position,
                           std::uint32_t flags) {
      const auto shape = writer.numbers(std::vector<std::uint32_t>{2});
      const auto tensor =
          writer.table({{0, datatype}, {2, shape}, {3, data}, {4, position}, {5, flags}, {6, id}});
      return writer.table({{0, std::uint8_t{1}}, {1, tensor}});
    };
    const auto values = writer.tables({value(0, 0, 0, 1), value(1, 1, 0, 0), value(2, 0, 1, 2)});
    const auto fields =
        writer.table({{0, std::uint32_t{0}}, {1, addend}, {2, std::uint32_t{2}}, {3, node_flags}});
    const auto nodes = writer.tables({writer.table({{0, node_kind}, {1, fields}})});
    const auto stored = writer.vector(std::as_bytes(std::span(constant)), 1, 16);
    const auto data = writer.tables({writer.table({}), writer.table({{0, stored}})});
    return writer.finish(writer.table({{1, nodes}, {2, values}, {6, data}}), "XN00");
  }
};

formats::Routine read_bare(const std::vector<std::byte>& bytes) {
  const formats::SharedBytes blob{bytes, nullptr};
  return formats::xnnpack::read(blob, formats::xnnpack::declared_parameters(blob), {}).routine;
}

TEST(Xnnpack, ReadsTheOldestLayout) {
  const std::vector<std::byte> bytes = BareGraph().bytes();
  const Tensor ones = Tensor::empty(DType::Float32, {2}, Device::cpu());
  std::fill_n(static_cast<float*>(ones.data()), 2, 1.0F);
  const Tensor sum = interpret_function(read_bare(bytes).function, std::vector{ones}).at(0);
  EXPECT_THAT(std::span(static_cast<const float*>(sum.data()), 2), ::testing::ElementsAre(11, 21));
}

TEST(Xnnpack, RefusesWhatItDoesNotUnderstand) {
  const std::vector<std::pair<BareGraph, std::string>> cases{
      {{.node_kind = 200}, "newer than this Ingot"},
      {{.node_flags = 4}, "flags 0x4"},
      {{.datatype = 99}, "datatype 99"},
      {{.datatype = 3}, "does not suit its datatype"},
      {{.addend = 2}, "read before anything defines it"},
      {{.addend = 7}, "no value 7"},
      {{.constant = {10}}, "has 4 bytes"},
  };
  for (const auto& entry : cases)
    EXPECT_THAT([&] { read_bare(entry.first.bytes()); }, ThrowsMessage<Error>(HasSubstr(entry.second)));
}

}  // namespace
}  // namespace ingot::testing
