#include "runtime/size_check.h"

#include <cmath>
#include <set>

#include "core/backend.h"
#include "core/fail.h"

namespace ingot::runtime {
namespace {

class SizeCheck final : public ops::SymbolValues {
 public:
  SizeCheck(const ops::DeclaredSizes& sizes, std::span<const Tensor> inputs)
      : sizes_(sizes), inputs_(inputs) {}

  void run() const {
    for (const ops::Symbol& symbol : sizes_.symbols) check_range(symbol);
    for (int input = 0; input < std::ssize(sizes_.inputs); ++input) {
      for (int dim = 0; dim < std::ssize(sizes_.inputs[input].dims); ++dim) check_dim(input, dim);
    }
    for (const ops::SizeExpression& guard : sizes_.guards) {
      const double holds = evaluate(guard, sizes_, *this);
      if (holds == 0 || std::isnan(holds))
        fail("the export assumed that {}, but {}", ops::describe(guard, sizes_), describe_symbols(guard));
    }
  }

  double value_of(const ops::Symbol& symbol) const override {
    return (static_cast<double>(given(symbol.input, symbol.dim)) - symbol.offset) / symbol.scale;
  }

 private:
  /// Only a number has an expression but no dims.
  bool is_number(int input) const { return inputs_[input].shape().empty(); }

  int64_t given(int input, int dim) const {
    const Tensor& tensor = inputs_[input];
    if (!is_number(input)) return tensor.shape()[dim];
    int64_t number = 0;
    tensor.device().backend().download(&number, tensor.data(), sizeof number);
    return number;
  }

  /// As "dim 0 of input 1 (mask)".
  std::string place(int input, int dim) const {
    const std::string& name = sizes_.inputs[input].name;
    return (is_number(input) ? "" : fmt::format("dim {} of ", dim)) + fmt::format("input {}", input) +
           (name.empty() ? "" : " (" + name + ")");
  }

  std::string describe_symbols(const ops::SizeExpression& expression) const {
    std::string text;
    std::set<int> described;
    for (const ops::SizeTerm& term : expression) {
      if (term.kind != ops::SizeTerm::Kind::Symbol || !described.insert(term.symbol).second) continue;
      const ops::Symbol& symbol = sizes_.symbols[term.symbol];
      text += fmt::format("{}{} is {} from {}", text.empty() ? "" : ", and ", symbol.name, value_of(symbol),
                          place(symbol.input, symbol.dim));
    }
    return text;
  }

  void check_range(const ops::Symbol& symbol) const {
    const double value = value_of(symbol);
    const bool is_whole = value == std::floor(value);
    const bool is_low = value < static_cast<double>(symbol.min);
    if (is_whole && !is_low && value <= static_cast<double>(symbol.max)) return;
    const std::string rule = !is_whole ? "a whole number"
                             : is_low  ? fmt::format("at least {}", symbol.min)
                                       : fmt::format("at most {}", symbol.max);
    fail("{} is {}, but was exported as {}, and {} must be {}", place(symbol.input, symbol.dim),
         given(symbol.input, symbol.dim), ops::describe(sizes_.inputs[symbol.input].dims[symbol.dim], sizes_),
         symbol.name, rule);
  }

  void check_dim(int input, int dim) const {
    const ops::SizeExpression& expression = sizes_.inputs[input].dims[dim];
    const double wanted = evaluate(expression, sizes_, *this);
    if (static_cast<double>(given(input, dim)) == wanted) return;
    const std::string symbols = describe_symbols(expression);
    if (symbols.empty())
      fail("{} is {}, but export fixed it at {}", place(input, dim), given(input, dim), wanted);
    fail("{} is {}, but must equal {}, and {}", place(input, dim), given(input, dim),
         ops::describe(expression, sizes_), symbols);
  }

  const ops::DeclaredSizes& sizes_;
  std::span<const Tensor> inputs_;
};

}  // namespace

void check_sizes(const ops::DeclaredSizes& sizes, std::span<const Tensor> inputs) {
  SizeCheck(sizes, inputs).run();
}

}  // namespace ingot::runtime
