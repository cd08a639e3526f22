#include "formats/npy/npy.h"

#include <gmock/gmock.h>

namespace ingot::testing {
namespace {

using namespace std::string_literals;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

Tensor parse_npy(const std::string& file) { return formats::npy::parse(std::as_bytes(std::span(file))); }

Tensor parse_npy(char version, const std::string& dict, const std::string& data) {
  std::string length(version == 1 ? 2 : 4, '\0');
  length[0] = static_cast<char>(dict.size());
  return parse_npy("\x93NUMPY"s + version + '\0' + length + dict + data);
}

std::vector<std::int16_t> shorts_of(const Tensor& tensor) {
  const auto* first = static_cast<const std::int16_t*>(tensor.data());
  return {first, first + tensor.element_count()};
}

TEST(Npy, ReadsFortranOrderAndBigEndianInEveryVersion) {
  for (const char version : {1, 2, 3}) {
    const Tensor tensor = parse_npy(version, "{'descr': '>i2', 'fortran_order': True, 'shape': (2, 3), }\n",
                                    "\0\1\0\4\0\2\0\5\0\3\1\0"s);
    EXPECT_THAT(tensor.shape(), ElementsAre(2, 3));
    EXPECT_THAT(shorts_of(tensor), ElementsAre(1, 2, 3, 4, 5, 256));
  }
}

TEST(Npy, ReadsHeadersAsOtherWritersSpellThem) {
  EXPECT_THAT(shorts_of(parse_npy(1, R"({"shape":(2L,),"fortran_order":False,"descr":"i2"})", "\7\0\6\0"s)),
              ElementsAre(7, 6));
}

TEST(Npy, ReadsWhatItWrites) {
  for (const Shape& shape : {Shape{}, Shape{1}, Shape{0, 3}}) {
    const std::string header = formats::npy::header(DType::Int16, shape);
    EXPECT_EQ(header.size() % 64, 0);
    const Tensor tensor = parse_npy(header + "\5\0"s);
    EXPECT_EQ(tensor.dtype(), DType::Int16);
    EXPECT_EQ(tensor.shape(), shape);
  }
}

TEST(Npy, NamesWhatIsWrong) {
  const auto expect_refusal = [](const std::string& descr, const std::string& shape,
                                 const std::string& reason) {
    const std::string dict = "{'descr': " + descr + ", 'fortran_order': False, 'shape': " + shape + "}";
    EXPECT_THAT([&] { parse_npy(1, dict, "1234"); }, ThrowsMessage<Error>(HasSubstr(reason)));
  };
  expect_refusal("'|O'", "(1,)", "'|O' is not one that tensors have");
  expect_refusal("[('a', '<f4')]", "(1,)", "records");
  expect_refusal("'<f4'", "(2,)", "truncated");
  expect_refusal("'<f4'", "(-1,)", "negative");
  expect_refusal("'<f4'", "(1", "not a tuple");
  EXPECT_THAT([] { parse_npy("PK\3\4"); }, ThrowsMessage<Error>(HasSubstr(".npz")));
}

}  // namespace
}  // namespace ingot::testing
