#include <cmath>
#include <random>

#include "ops/function_fixture.h"

namespace ingot::ops {
namespace {

/// Draws arguments as a damaged file might hold them.
class BadArguments : public FunctionTest {
 protected:
  template <class T>
  T one_of(std::initializer_list<T> choices) {
    return choices.begin()[random_() % choices.size()];
  }
  int64_t any_integer() {
    return one_of<int64_t>(
        {0, 0, 1, 1, 1, 2, 2, 3, -1, -1, -2, 7, INT32_MAX, int64_t{1} << 47, INT64_MAX, INT64_MIN});
  }
  VariableId any_tensor() {
    Shape shape(one_of({0, 1, 1, 2, 2, 3, 4, 4, 5}));
    for (int64_t& extent : shape) extent = one_of({0, 1, 2, 2, 2, 2, 2, 2, 3});
    return bounded(shape, one_of({DType::Float32, DType::Float32, DType::Float16, DType::Int64, DType::Int8,
                                  DType::Bool}));
  }
  Argument any_argument() {
    const auto list_of = [&](auto item) {
      std::vector<Argument> items(one_of({0, 1, 1, 2, 2, 3}));
      for (Argument& argument : items) argument.value = item();
      return Argument{std::move(items)};
    };
    switch (random_() % 10) {
      case 0: return {};
      case 1: return {one_of<double>({0, 0.5, -1, 1e-320, 1e300, INFINITY, NAN})};
      case 2: return {std::string(one_of({"floor", "mean", "same", "reflect", "SYMMETRIC"}))};
      case 3: return list_of([&] { return any_tensor(); });
      case 4:
      case 5: return list_of([&] { return any_integer(); });
      case 6:
      case 7: return {any_integer()};
      default: return {any_tensor()};
    }
  }

 private:
  std::mt19937 random_{1};  // NOLINT(cert-msc32-c, cert-msc51-cpp)
};

// Only an Error may come of them: why_unsupported lets any other exception through.
TEST_F(BadArguments, NeverCrashAnOperator) {
  constexpr int kAttempts = 150;
  int reached_operator = 0;
  for (const OperatorName& entry : operator_names()) {
    function = {};
    Call call = make_call(entry.name, {}, {any_tensor()});
    for (int attempt = 0; attempt < kAttempts; ++attempt) {
      // Mends the argument that could not be read, or else changes any, so that the search gets past the
      // reading.
      const std::string reason = why_unsupported(function, call).value_or("");
      const std::size_t mention = reason.find(": argument ");
      const std::size_t position = mention != std::string::npos
                                       ? std::stoul(reason.substr(mention + 11)) - 1
                                       : static_cast<std::size_t>(attempt) % (call.arguments.size() + 1);
      reached_operator += static_cast<int>(mention == std::string::npos);
      if (reason.find("arguments, not") != std::string::npos) {
        call.arguments.pop_back();
        continue;
      }
      call.arguments.resize(std::max(call.arguments.size(), position + 1));
      call.arguments[position] = any_argument();
      call.results = {any_tensor()};
    }
  }
  EXPECT_GT(reached_operator, operator_names().size() * kAttempts / 4);
}

}  // namespace
}  // namespace ingot::ops
