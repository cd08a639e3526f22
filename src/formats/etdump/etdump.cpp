#include "formats/etdump/etdump.h"

#include "core/types.h"
#include "formats/common/flat_writer.h"

namespace ingot::formats::etdump {
namespace {

// clang-format off
namespace slot {
namespace root { enum : std::uint8_t { Runs = 1 }; }
namespace run { enum : std::uint8_t { Name, Events = 3 }; }
namespace event { enum : std::uint8_t { Timing, Debug = 2 }; }
namespace timing { enum : std::uint8_t { Name, Metadata = 5, Start, End }; }
namespace debug { enum : std::uint8_t { Value = 2, Identifier = 4 }; }
namespace value { enum : std::uint8_t { Kind, Tensor, IsOutput = 7 }; }
namespace tensor { enum : std::uint8_t { DType, Shape, Strides, Offset }; }
}  // namespace slot
// clang-format on

constexpr std::int8_t kTensorValue = 5;
constexpr int64_t kTensorAlignment = 64;

class RecordWriter {
 public:
  Files write(const Record& record) && {
    std::vector<Object> values;
    for (const Intermediate& intermediate : record.intermediates) {
      for (const Tensor& result : intermediate.results)
        values.push_back(value_event(result, intermediate.name));
    }
    for (const Tensor& output : record.outputs) values.push_back(value_event(output, {}));

    std::vector<Object> runs;
    for (const std::vector<Timing>& timings : record.runs) {
      std::vector<Object> events;
      events.reserve(timings.size() + values.size());
      for (const Timing& timing : timings) events.push_back(timing_event(timing));
      events.insert(events.end(), values.begin(), values.end());
      runs.push_back(writer_.table(
          {{slot::run::Name, writer_.text("Execute")}, {slot::run::Events, writer_.tables(events)}}));
    }
    const Object root = writer_.table({{slot::root::Runs, writer_.tables(runs)}});
    return {writer_.finish(root, "ED00", /*size_prefixed=*/true), std::move(debug_buffer_)};
  }

 private:
  using Object = FlatWriter::Object;

  Object timing_event(const Timing& timing) {
    const Bytes metadata = std::as_bytes(std::span(timing.metadata.data(), timing.metadata.size()));
    const Object table = writer_.table({{slot::timing::Name, writer_.text(timing.name)},
                                        {slot::timing::Metadata, writer_.vector(metadata, 1, 1)},
                                        {slot::timing::Start, timing.start_ns},
                                        {slot::timing::End, timing.end_ns}});
    return writer_.table({{slot::event::Timing, table}});
  }

  Object stored_tensor(const Tensor& tensor) {
    const Tensor host = tensor.to(Device::cpu());
    const int64_t offset = round_up(std::ssize(debug_buffer_), kTensorAlignment);
    const auto* elements = static_cast<const std::byte*>(host.data());
    debug_buffer_.resize(offset);
    debug_buffer_.insert(debug_buffer_.end(), elements, elements + host.byte_count());
    return writer_.table({{slot::tensor::DType, static_cast<std::int8_t>(host.dtype())},
                          {slot::tensor::Shape, writer_.numbers(host.shape())},
                          {slot::tensor::Strides, writer_.numbers(row_major_strides(host.shape()))},
                          {slot::tensor::Offset, offset}});
  }

  /// Without a name, it is an output of the method.
  Object value_event(const Tensor& tensor, std::string_view name) {
    const Object is_output = writer_.table({{0, name.empty()}});
    const Object value = writer_.table({{slot::value::Kind, kTensorValue},
                                        {slot::value::Tensor, stored_tensor(tensor)},
                                        {slot::value::IsOutput, is_output}});
    const Object table =
        writer_.table({{slot::debug::Value, value}, {slot::debug::Identifier, writer_.text(name)}});
    return writer_.table({{slot::event::Debug, table}});
  }

  FlatWriter writer_;
  std::vector<std::byte> debug_buffer_;
};

}  // namespace

Files write(const Record& record) { return RecordWriter().write(record); }

}  // namespace ingot::formats::etdump
