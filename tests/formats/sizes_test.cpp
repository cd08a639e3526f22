#include "formats/blob/sizes.h"

#include <gmock/gmock.h>

#include <cmath>

#include "core/limits.h"
#include "formats/blob/blob.h"
#include "ingot/program.h"
#include "ops/sizes.h"
#include "support/corpus.h"

namespace ingot::testing {
namespace {

using Term = ops::SizeTerm;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

/// Takes a vector of `n` elements.
ops::Function function_of_one_symbol() {
  ops::Function function;
  function.variables = {{.type = {DType::Float32, {8}}, .dynamic = true}};
  function.inputs = {{0}};
  function.sizes = {.symbols = {{.name = "n", .max = 8}}, .inputs = {{"x", {{{Term::Kind::Symbol}}}}}};
  return function;
}

TEST(DeclaredSizes, OfAFrozenFileRefuseWhatBreaksThem) {
  Method method = Program::load(frozen_case("ingot/sizes").model(), {.device = Device::cpu()}).method();
  const auto call_with = [&](const Shape& x, const Shape& y) {
    return [&method, x, y] {
      method.run(std::vector{Tensor::empty(DType::Float32, x), Tensor::empty(DType::Float32, y)});
    };
  };
  EXPECT_NO_THROW(call_with({6, 2}, {6})());
  EXPECT_THAT(call_with({6, 1}, {6}), ThrowsMessage<Error>(HasSubstr("dim 1 of input 0 (x) is 1")));
  EXPECT_THAT(call_with({6, 2}, {9}),
              ThrowsMessage<Error>(HasSubstr("dim 0 of input 1 (y) is 9, but must equal")));
  EXPECT_THAT(call_with({7, 2}, {7}), ThrowsMessage<Error>(HasSubstr("% 3 == 0")));
}

TEST(DeclaredSizes, SurviveABlob) {
  const formats::Routine routine = frozen_case("ingot/sizes").read();
  const std::vector<std::byte> record = formats::blob::write_sizes(routine.function.sizes);
  const std::vector<std::byte> bytes = formats::blob::write(routine, {});
  EXPECT_EQ(formats::blob::write_sizes(formats::blob::read({bytes, nullptr}, {}).function.sizes), record);
  EXPECT_FALSE(routine.function.sizes.guards.empty());
}

TEST(DeclaredSizes, ThatAreDamagedAreRefused) {
  const auto expect_refusal = [](const char* words, const std::function<void(ops::DeclaredSizes&)>& damage) {
    ops::Function function = function_of_one_symbol();
    damage(function.sizes);
    const auto read = [&] {
      formats::blob::read_sizes(formats::blob::write_sizes(function.sizes), function);
    };
    EXPECT_THAT(read, ThrowsMessage<Error>(HasSubstr(words)));
  };
  expect_refusal("no symbol 1", [](auto& sizes) { sizes.guards = {{{Term::Kind::Symbol, 1}}}; });
  expect_refusal("lacks an operand", [](auto& sizes) { sizes.guards = {{{}, {Term::Kind::Add}}}; });
  expect_refusal("gives 0 values", [](auto& sizes) { sizes.guards.emplace_back(); });
  expect_refusal("upgrade Ingot", [](auto& sizes) { sizes.guards = {{{Term::Kind{200}}}}; });
  expect_refusal("the limit is", [](auto& sizes) { sizes.guards.emplace_back(limits::kSizeTerms + 1); });
  expect_refusal("no dim 1", [](auto& sizes) { sizes.symbols[0].dim = 1; });
  expect_refusal("no input -1", [](auto& sizes) { sizes.symbols[0].input = -1; });
  expect_refusal("no value", [](auto& sizes) { sizes.symbols[0].scale = 0; });
  expect_refusal("describe 2 inputs", [](auto& sizes) { sizes.inputs.emplace_back(); });
  expect_refusal("number of dims", [](auto& sizes) { sizes.inputs[0].dims.clear(); });
}

TEST(SizeExpression, HasPythonsArithmeticAndNotation) {
  struct Five final : ops::SymbolValues {
    double value_of(const ops::Symbol& /*symbol*/) const override { return 5; }
  };
  const ops::DeclaredSizes sizes = function_of_one_symbol().sizes;
  const auto of_difference = [](Term::Kind kind, double divisor) {
    return ops::SizeExpression{
        {.number = 1}, {Term::Kind::Symbol}, {Term::Kind::Subtract}, {.number = divisor}, {kind}};
  };
  EXPECT_EQ(describe(of_difference(Term::Kind::Modulo, 3), sizes), "(1 - n) % 3");
  EXPECT_EQ(evaluate(of_difference(Term::Kind::Modulo, 3), sizes, Five()), 2);
  EXPECT_EQ(evaluate(of_difference(Term::Kind::FloorDivide, 3), sizes, Five()), -2);
  EXPECT_TRUE(std::isnan(evaluate(of_difference(Term::Kind::FloorDivide, 0), sizes, Five())));
}

}  // namespace
}  // namespace ingot::testing
