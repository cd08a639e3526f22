#include "ops/complex.h"

#include <array>

#include "core/fail.h"
#include "ops/dims.h"

namespace ingot::ops {

DType part_dtype(DType dtype) {
  if (!is_complex(dtype)) return dtype;
  return dtype == DType::Complex64 ? DType::Float32 : DType::Float64;
}

Complex Complex::from_parts(Value parts) {
  if (is_complex(parts.dtype())) {
    fail_unsupported("Ingot has complex numbers only inside a model; pass torch.view_as_real of this one");
  }
  if (parts.rank() == 0 || parts.size(-1) != 2 || !is_float(parts.dtype()))
    fail("{} does not hold pairs of floats", to_string(parts.type()));
  const int last = parts.rank() - 1;
  // The parts of one operator's result go straight on to the next.
  const auto* joint = parts.node().as<ir::op::Concat>();
  const bool is_pair = joint != nullptr && joint->dim == last && parts.node().operands.size() == 2;
  const auto part = [&](int index) {
    return squeeze(is_pair ? parts.operand(index) : slice(parts, last, index, 1), {last});
  };
  return {part(0), part(1)};
}

Value Complex::parts() const {
  const Sizes shape = ir::broadcast_shapes(real.shape(), imaginary.shape());
  const int last = static_cast<int>(shape.size());
  const Complex columns =
      each([&](Value part) { return unsqueeze(expand(cast(part, real.dtype()), shape), last); });
  return concat(std::array{columns.real, columns.imaginary}, last);
}

bool Complex::is_real() const { return !uniform_value(imaginary).value_or(1).to_bool(); }

Complex product(const Complex& a, const Complex& b, const std::function<Value(Value, Value)>& times) {
  if (a.is_real()) return b.each([&](Value part) { return times(a.real, part); });
  if (b.is_real()) return a.each([&](Value part) { return times(part, b.real); });
  const Value real_by_real = times(a.real, b.real);
  const Value real = real_by_real - times(a.imaginary, b.imaginary);
  const Value real_by_imaginary = times(a.real, b.imaginary);
  return {real, real_by_imaginary + times(a.imaginary, b.real)};
}

}  // namespace ingot::ops
