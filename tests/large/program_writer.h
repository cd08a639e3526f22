// Writes programs of shapes and sizes that would take an exporter minutes, or that none would write.
#pragma once

#include <map>

#include "formats/common/flat_writer.h"
#include "formats/common/routine.h"

namespace ingot::testing {

/// Builds a function of float32 tensors call by call.
class FunctionBuilder {
 public:
  ops::Argument input(Shape shape, DType dtype = DType::Float32);
  /// Each has other values, of about 0.1.
  ops::Argument weight(Shape shape);
  /// Stored under `key`, which `as_delegate` must be given the bytes of.
  ops::Argument named_weight(Shape shape, const std::string& key);
  ops::Argument call(std::string_view name, std::vector<ops::Argument> arguments, Shape result);
  void output(const ops::Argument& value) { routine_.function.outputs.push_back(value); }

  std::size_t call_count() const { return routine_.function.body.size(); }
  ops::Function& function() { return routine_.function; }

  /// A .pte with a kernel call for each call.
  std::vector<std::byte> as_kernel_calls() const;
  /// A .pte that calls one Ingot delegate `times` times. The named weights, in their order, must follow it.
  std::vector<std::byte> as_delegate(int times = 1) const;

 private:
  formats::Routine routine_;
  std::map<std::int32_t, std::string> keys_;
};

/// The tables of a .pte with one method.
class ProgramTables {
 public:
  using Object = formats::FlatWriter::Object;

  /// These return the index of a new value.
  int tensor(const TensorType& type, formats::Bytes constant = {});
  int integer_list(const std::vector<int64_t>& indices);
  int literal(const ops::Argument& argument);
  /// Lists a value once more, without storing it again.
  int repeat(int value);

  void call_kernel(const std::string& name, const std::vector<int>& arguments);
  void call_delegate(const std::vector<int>& arguments);
  void add_delegate(formats::Bytes blob);
  void add_named_data(const std::string& key, std::uint64_t size);
  std::vector<std::byte> finish(const std::vector<int>& inputs, const std::vector<int>& outputs);

 private:
  Object choice(std::uint8_t tag, std::vector<formats::FlatWriter::Field> fields);
  int add_value(std::uint8_t tag, std::vector<formats::FlatWriter::Field> fields);

  formats::FlatWriter writer_;
  std::vector<Object> values_;
  std::vector<Object> instructions_;
  std::vector<Object> operators_;
  std::map<std::string, int> operator_numbers_;
  std::vector<Object> constants_{writer_.table({})};
  std::vector<Object> blobs_;
  std::vector<Object> delegates_;
  std::vector<Object> named_data_;
  std::vector<Object> segments_;
  std::uint64_t segment_bytes_ = 0;
};

}  // namespace ingot::testing
