#include "formats/pte/listing.h"

#include <algorithm>
#include <numeric>

#include "formats/common/routine.h"
#include "formats/pte/slots.h"

namespace ingot::formats::pte {
namespace {

enum class ValueTag : std::uint8_t {
  Null = 1,
  Int,
  Bool,
  Double,
  Tensor,
  String,
  IntList,
  DoubleList,
  BoolList,
  TensorList,
  OptionalTensorList
};

TensorValue decode_tensor(const FlatTable& table) {
  TensorValue tensor;
  tensor.type = checked_type(table.get<std::int8_t>(slot::tensor::DType),
                             table.numbers<std::int32_t>(slot::tensor::Sizes));
  tensor.dim_order =
      checked_dim_order(table.numbers<std::uint8_t>(slot::tensor::DimOrder), tensor.type.rank());
  if (table.get<std::int32_t>(slot::tensor::StorageOffset) != 0) {
    fail_unsupported("a tensor has a storage offset, which ExecuTorch does not allow either");
  }
  tensor.dynamic = table.get<std::int8_t>(slot::tensor::Dynamism) != 0;
  tensor.data_index = table.get<std::uint32_t>(slot::tensor::DataIndex);
  if (table.has(slot::tensor::Allocation)) {
    const FlatTable allocation = table.table(slot::tensor::Allocation);
    const std::uint64_t high = allocation.get<std::uint32_t>(slot::allocation::OffsetHigh);
    tensor.place = {allocation.get<std::uint32_t>(slot::allocation::Arena),
                    allocation.get<std::uint32_t>(slot::allocation::OffsetLow) + (high << 32)};
  }
  const FlatTable extra = table.table(slot::tensor::Extra);
  tensor.mutable_segment = extra.get<std::uint64_t>(slot::extra::MutableSegment);
  tensor.name = extra.text(slot::extra::Name);
  tensor.external = extra.get<bool>(slot::extra::External);
  return tensor;
}

Value decode_value(const FlatTable& choice) {
  constexpr int kContent = slot::box::Content;
  const FlatTable table = choice.table(slot::choice::Value);
  const auto tag = choice.get<ValueTag>(slot::choice::Tag);
  switch (tag) {
    case ValueTag::Null: return {};
    case ValueTag::Int: return table.get<int64_t>(kContent);
    case ValueTag::Bool: return table.get<bool>(kContent);
    case ValueTag::Double: return table.get<double>(kContent);
    case ValueTag::Tensor: return decode_tensor(table);
    case ValueTag::String: return std::string(table.text(kContent));
    case ValueTag::IntList: return ValueList{table.numbers<int64_t>(kContent), false};
    case ValueTag::DoubleList: return table.numbers<double, double>(kContent);
    case ValueTag::BoolList: return table.numbers<std::uint8_t, bool>(kContent);
    case ValueTag::TensorList:
    case ValueTag::OptionalTensorList: return ValueList{table.numbers<std::int32_t>(kContent), true};
  }
  fail("a value is of unknown kind {}: the file is damaged, or newer than this Ingot", static_cast<int>(tag));
}

Instruction decode_instruction(const FlatTable& choice) {
  using Kind = Instruction::Kind;
  const FlatTable table = choice.table(slot::choice::Value);
  Instruction instruction{.kind = choice.get<Kind>(slot::choice::Tag),
                          .subject = table.get<std::int32_t>(slot::instruction::Subject)};
  switch (instruction.kind) {
    case Kind::Kernel:
    case Kind::Delegate:
      instruction.arguments = table.numbers<std::int32_t>(slot::instruction::Object);
      return instruction;
    case Kind::Move:
    case Kind::JumpIfFalse:
      instruction.destination = table.get<std::int32_t>(slot::instruction::Object);
      return instruction;
    case Kind::Free: return instruction;
  }
  fail("an instruction is of unknown kind {}: the file is damaged, or newer than this Ingot",
       static_cast<int>(instruction.kind));
}

std::string innermost_line(const FlatTable& stack_trace) {
  const std::vector<FlatTable> frames = stack_trace.tables(slot::box::Content);
  if (frames.empty()) return {};
  return fmt::format("{}:{}", frames.back().text(slot::frame::File),
                     frames.back().get<std::int32_t>(slot::frame::Line));
}

std::vector<Instruction> decode_chain(const FlatTable& chain) {
  std::vector<Instruction> instructions;
  for (const FlatTable& choice : chain.tables(slot::chain::Instructions)) {
    instructions.push_back(decode_instruction(choice));
  }
  const std::vector<FlatTable> stack_traces = chain.tables(slot::chain::StackTraces);
  if (stack_traces.size() == instructions.size()) {
    for (std::size_t i = 0; i < instructions.size(); ++i) {
      instructions[i].source_line = innermost_line(stack_traces[i]);
    }
  }
  return instructions;
}

std::vector<bool> find_used_values(const Listing& listing) {
  std::vector<bool> used(listing.values.size());
  const auto mark = [&](const std::vector<int64_t>& indices) {
    for (const int64_t index : indices) {
      if (static_cast<std::uint64_t>(index) < used.size()) used[index] = true;
    }
  };
  for (const Value& value : listing.values) {
    if (const auto* list = std::get_if<ValueList>(&value)) mark(list->items);
  }
  for (const Instruction& instruction : listing.instructions) {
    const bool is_call = instruction.kind <= Instruction::Kind::Delegate;
    mark(is_call ? instruction.arguments : std::vector<int64_t>{instruction.subject});
  }
  return used;
}

}  // namespace

std::optional<DType> number_dtype(const Value& value) {
  if (std::holds_alternative<int64_t>(value)) return DType::Int64;
  if (std::holds_alternative<double>(value)) return DType::Float64;
  if (std::holds_alternative<bool>(value)) return DType::Bool;
  return std::nullopt;
}

Shape checked_dim_order(Shape dim_order, int rank) {
  Shape identity(rank);
  std::iota(identity.begin(), identity.end(), 0);
  if (dim_order.empty() || rank == 0) return identity;
  if (!std::is_permutation(dim_order.begin(), dim_order.end(), identity.begin(), identity.end())) {
    fail("{} is not an order of {} dims: the file is damaged", to_string(dim_order), rank);
  }
  return dim_order;
}

std::vector<Delegate> decode_delegates(const FlatTable& method) {
  std::vector<Delegate> delegates;
  for (const FlatTable& table : method.tables(slot::method::Delegates)) {
    const FlatTable blob = table.table(slot::delegate::Blob);
    delegates.push_back({std::string(table.text(slot::delegate::Backend)),
                         blob.get<bool>(slot::blob::InSegment), blob.get<std::uint32_t>(slot::blob::Index)});
    for (const FlatTable& spec : table.tables(slot::delegate::Specs)) {
      if (spec.text(slot::spec::Key) == "ingot_method_sizes")
        delegates.back().method_sizes = spec.vector(slot::spec::Value);
      if (spec.text(slot::spec::Key) == "ingot_method_names")
        delegates.back().method_names = spec.vector(slot::spec::Value);
    }
  }
  return delegates;
}

Listing decode_listing(const FlatTable& method) {
  Listing listing;
  for (const FlatTable& choice : method.tables(slot::method::Values)) {
    listing.values.push_back(decode_value(choice));
  }
  listing.inputs = method.numbers<std::int32_t>(slot::method::Inputs);
  listing.outputs = method.numbers<std::int32_t>(slot::method::Outputs);
  listing.input_tree = method.table(slot::method::Containers).text(slot::containers::Inputs);
  listing.output_tree = method.table(slot::method::Containers).text(slot::containers::Outputs);
  for (const FlatTable& chain : method.tables(slot::method::Chains)) {
    const auto start = static_cast<std::uint32_t>(listing.instructions.size());
    for (Instruction& instruction : decode_chain(chain)) {
      if (instruction.kind == Instruction::Kind::JumpIfFalse) {
        instruction.destination = static_cast<int>(instruction.destination + start);
      }
      listing.instructions.push_back(std::move(instruction));
    }
  }
  for (const FlatTable& table : method.tables(slot::method::Operators)) {
    const std::string_view overload = table.text(slot::operation::Overload);
    listing.operators.push_back(
        fmt::format("{}{}{}", table.text(slot::operation::Name), overload.empty() ? "" : ".", overload));
  }
  listing.delegates = decode_delegates(method);
  listing.is_used = find_used_values(listing);
  for (const int64_t input : listing.inputs) {
    // An integer that was exported as dynamic has no value, and so is written as None.
    const bool is_none = std::holds_alternative<std::monostate>(listing.value(input));
    if (is_none && listing.is_used[input]) listing.values[input] = int64_t{0};
  }
  return listing;
}

}  // namespace ingot::formats::pte
