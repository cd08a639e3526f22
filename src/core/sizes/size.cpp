#include "core/sizes/size.h"

#include <cstdlib>
#include <numeric>

#include "core/sizes/trace.h"

namespace ingot {
namespace {

SizeTrace& trace_of(Size a, Size b) { return *(a.is_constant() ? b : a).formula()->trace; }

}  // namespace

int64_t Size::at(SizeValues values) const { return is_constant() ? value_ : formula_->polynomial.at(values); }
int64_t Size::typical() const { return is_constant() ? value_ : formula_->typical; }
int64_t Size::lowest() const { return is_constant() ? value_ : formula_->lowest; }
int64_t Size::highest() const { return is_constant() ? value_ : formula_->highest; }
int64_t Size::granule() const { return is_constant() ? std::abs(value_) : formula_->polynomial.content(); }
int64_t Size::offset() const { return is_constant() ? value_ : formula_->polynomial.offset(); }
std::size_t Size::hash() const { return is_constant() ? static_cast<std::size_t>(value_) : formula_->hash; }

int64_t Size::pin() const { return formula_->trace->pin(*this); }

Size Size::combine_formulas(Operation operation, Size a, Size b) {
  return trace_of(a, b).combine(operation, a, b);
}

bool Size::guard_less(Size a, Size b) { return trace_of(a, b).guard_less(a, b); }

bool Size::guard_equal(Size a, Size b) { return trace_of(a, b).guard_equal(a, b); }

std::string formula_of(Size size) {
  return size.is_constant() ? std::to_string(size.traced()) : to_string(size.formula()->polynomial);
}

bool is_always_less(Size a, Size b) {
  return Size::are_constant(a, b) ? a.traced() < b.traced() : trace_of(a, b).is_always_less(a, b);
}

std::optional<Size> exact_quotient(Size dividend, Size divisor) {
  if (!Size::are_constant(dividend, divisor))
    return trace_of(dividend, divisor).exact_quotient(dividend, divisor);
  if (dividend.traced() % divisor.traced() != 0) return std::nullopt;
  return dividend.traced() / divisor.traced();
}

Size common_divisor(Size any, Size positive) {
  if (Size::are_constant(any, positive)) return std::gcd(any.traced(), positive.traced());
  return trace_of(any, positive).common_divisor(any, positive);
}

bool SizeOrder::operator()(Size a, Size b) const {
  const auto key = [](Size size) {
    return std::tuple(size.typical(), !size.is_constant(), size.hash(), size.formula());
  };
  return key(a) < key(b);
}

}  // namespace ingot
