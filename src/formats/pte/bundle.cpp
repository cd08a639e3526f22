#include "formats/pte/bundle.h"

#include <algorithm>

#include "formats/common/routine.h"
#include "formats/pte/file.h"
#include "formats/pte/listing.h"
#include "formats/pte/slots.h"

namespace ingot::formats::pte {
namespace {

enum class BundledTag : std::uint8_t { Tensor = 1, Int, Bool, Double };

/// An absent number is zero, which is why `stored` may be empty.
Tensor tensor_from_stored(const TensorType& type, Bytes stored) {
  Tensor tensor = Tensor::empty(type.dtype, type.shape);
  auto* bytes = static_cast<std::byte*>(tensor.data());
  std::fill(std::copy(stored.begin(), stored.end(), bytes), bytes + type.byte_count(), std::byte{0});
  return tensor;
}

Tensor decode_bundled_tensor(const FlatTable& table) {
  namespace field = slot::bundled_tensor;
  const TensorType type =
      checked_type(table.get<std::int8_t>(field::DType), table.numbers<std::int32_t>(field::Sizes));
  const Bytes data = part_of(table.vector(field::Data), 0, type.byte_count(), "a bundled tensor");
  table.spend(data.size());
  const Tensor stored = tensor_from_stored(type, data);
  const Shape order = checked_dim_order(table.numbers<std::uint8_t>(field::DimOrder), type.rank());
  Shape strides(order.size());
  int64_t stride = 1;
  for (std::size_t i = order.size(); i-- > 0;) {
    strides[order[i]] = stride;
    stride *= type.shape[order[i]];
  }
  return Tensor(stored.storage(), type.dtype, type.shape, strides).to(Device::cpu());
}

Tensor decode_bundled_value(const FlatTable& choice) {
  const FlatTable table = choice.table(slot::choice::Value);
  const auto number = [&](DType dtype) {
    return tensor_from_stored({dtype, {}}, table.scalar(slot::box::Content, size_of(dtype)));
  };
  switch (choice.get<BundledTag>(slot::choice::Tag)) {
    case BundledTag::Tensor: return decode_bundled_tensor(table);
    case BundledTag::Int: return number(DType::Int64);
    case BundledTag::Bool: return number(DType::Bool);
    case BundledTag::Double: return number(DType::Float64);
  }
  fail("a bundled value is of no known kind: the file is damaged");
}

std::vector<Tensor> decode_bundled_values(const FlatTable& test_case, int values) {
  std::vector<Tensor> tensors;
  for (const FlatTable& choice : test_case.tables(values)) tensors.push_back(decode_bundled_value(choice));
  return tensors;
}

}  // namespace

bool is_bundle(Bytes bytes) {
  return has_magic(bytes, 4, "BP08") || has_magic(bytes, 4, "BP07") || has_magic(bytes, 4, "BP06");
}

Bytes bundled_program(Bytes bundle) { return FlatTable::root(bundle).vector(slot::bundle::Program); }

std::vector<TestCase> bundled_test_cases(Bytes bundle) {
  if (!is_bundle(bundle)) fail("this is not a bundled program, so it holds no test cases");
  std::vector<TestCase> cases;
  for (const FlatTable& suite : FlatTable::root(bundle).metered().tables(slot::bundle::Suites)) {
    int index = 0;
    for (const FlatTable& test_case : suite.tables(slot::suite::Cases)) {
      TestCase& decoded = cases.emplace_back();
      decoded.method = suite.text(slot::suite::Method);
      decoded.index = index++;
      decoded.inputs = decode_bundled_values(test_case, slot::test_case::Inputs);
      decoded.expected = decode_bundled_values(test_case, slot::test_case::Expected);
    }
  }
  return cases;
}

std::vector<TestCase> test_cases_of(const std::string& path) {
  const SharedBytes content = map_file(path);
  if (!is_bundle(content.bytes)) return {};
  return in_context(path, [&] { return bundled_test_cases(content.bytes); });
}

}  // namespace ingot::formats::pte
