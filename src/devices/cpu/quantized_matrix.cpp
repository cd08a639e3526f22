#include "devices/cpu/quantized_matrix.h"

#include <set>

namespace ingot::cpu {

using schedule::Atom;
using schedule::Expr;
using schedule::ExprId;
using schedule::Index;
using schedule::kNoExpr;

bool is_known_ahead(const Index& index) {
  bool known = true;
  index.for_each_atom([&](const Atom& atom) { known &= atom.kind != Atom::Kind::Computed; });
  return known;
}

int64_t value_at(const Index& index, const LoopPoint& point) {
  int64_t sum = index.constant();
  for (const Index::Term& term : index.terms()) {
    const Atom& atom = *term.atom;
    if (atom.kind == Atom::Kind::Variable) {
      sum += point[atom.id] * term.factor;
    } else {
      const int64_t dividend = value_at(atom.dividend, point);
      sum += (atom.kind == Atom::Kind::Quotient ? dividend / atom.divisor : dividend % atom.divisor) *
             term.factor;
    }
  }
  return sum;
}

/// Looks at two neighbouring weights, with the depth split into a group and a pair within it.
class QuantizedMatrix::Matcher {
 public:
  Matcher(int64_t depth, int64_t group_size)
      : group_size_(group_size),
        group_(Index::variable(kGroup, depth / group_size)),
        pair_(Index::variable(kPair, group_size / 2)) {}

  std::optional<QuantizedMatrix> match(const schedule::Body& source, const schedule::QuantizedWeight& weight,
                                       schedule::Variable depth) {
    std::array<std::optional<schedule::Steps>, 2> steps;
    std::array<ExprId, 2> scales{};
    for (const int which : {0, 1}) {
      schedule::Substitution point(source, body_);
      point.bind(depth, group_ * group_size_ + pair_ * 2 + which);
      steps[which] = as_steps(body_, point(weight.steps));
      scales[which] = without_widening(body_, point(weight.scale));
    }
    const auto& [even, odd] = steps;
    if (!even || !odd || scales[0] != scales[1] || even->zero != odd->zero) return std::nullopt;
    const bool fits = match_bytes(even->field, odd->field) && match_zeros(even->zero) &&
                      find_start(scales[0], group_, matrix_.scales_);
    scale_dtype_ = body_[scales[0]].dtype;
    matrix_.format_.group_size = group_size_;
    return fits ? std::optional(matrix_) : std::nullopt;
  }

  DType scale_dtype() const { return scale_dtype_; }

 private:
  static constexpr int kGroup = schedule::kVariableCount;
  static constexpr int kPair = kGroup + 1;

  bool find_start(ExprId id, const Index& along_row, Start& start) const {
    const Expr& load = body_[id];
    if (load.kind != Expr::Kind::Load || load.operands[0] != kNoExpr) return false;
    start = {load.buffer, load.index - along_row};
    return is_known_ahead(start.index) && start.index.variables() >> kGroup == 0;
  }

  bool match_bytes(const schedule::BitField& even, const schedule::BitField& odd) {
    if (even.bits != odd.bits || even.flip != odd.flip || even.offset != odd.offset) return false;
    // Vector code extends the sign, which is a flip of the top bit and an offset already.
    const int top = 1 << (even.bits - 1);
    QuantizedFormat& format = matrix_.format_;
    format.bits = even.bits;
    format.high_first = even.shift > 0;
    format.flip = static_cast<std::int8_t>((even.flip ^ top) * (even.bits == 4 ? 0x11 : 1));
    format.offset = even.offset + top;
    const Index pairs = group_ * (group_size_ / 2) + pair_;
    if (even.bits == 4) {
      return even.load == odd.load && even.shift % 4 == 0 && even.shift + odd.shift == 4 &&
             find_start(even.load, pairs, matrix_.bytes_);
    }
    Start next;
    return even.bits == 8 && find_start(even.load, pairs * 2, matrix_.bytes_) &&
           find_start(odd.load, pairs * 2 + 1, next) && next.buffer == matrix_.bytes_.buffer &&
           next.index == matrix_.bytes_.index;
  }

  bool match_zeros(ExprId zero) {
    if (zero == kNoExpr) return true;
    const ExprId stored = body_[zero].operands[0];
    return body_[stored].dtype == DType::Int8 && find_start(stored, group_, matrix_.zeros_);
  }

  int64_t group_size_;
  Index group_;
  Index pair_;
  schedule::Body body_;
  QuantizedMatrix matrix_;
  DType scale_dtype_ = DType::Float32;
};

std::optional<QuantizedMatrix> QuantizedMatrix::match(const schedule::Kernel& kernel,
                                                      const schedule::QuantizedWeight& weight,
                                                      schedule::Variable depth, const Simd& simd) {
  const int64_t extent = kernel.extents[depth];
  std::set<int64_t> group_sizes{extent};
  kernel.body[without_widening(kernel.body, weight.scale)].index.for_each_atom(
      [&](const Atom& atom) { group_sizes.insert(atom.divisor); });
  for (const int64_t size : group_sizes) {
    if (size < 4 || size % 2 != 0 || extent % size != 0 || extent % (2 * simd.vector_width) != 0) continue;
    Matcher matcher(extent, size);
    std::optional<QuantizedMatrix> matrix = matcher.match(kernel.body, weight, depth);
    if (!matrix) continue;
    QuantizedFormat& format = matrix->format_;
    format.scale_dtype = matcher.scale_dtype();
    format.scale_bytes = static_cast<int64_t>(size_of(matcher.scale_dtype()));
    if (is_half(matcher.scale_dtype()))
      format.widen_scales = simd.conversion(matcher.scale_dtype(), DType::Float32);
    const bool is_plain = format.flip == 0 && format.offset == 0 && matrix->zeros_.buffer < 0;
    matrix->functions_ = simd.quantized_functions(format.bits, is_plain);
    return matrix;
  }
  return std::nullopt;
}

QuantizedRow QuantizedMatrix::row(std::span<std::byte* const> buffers, const LoopPoint& point) const {
  const auto bytes_at = [&](const Start& start) {
    return reinterpret_cast<const std::int8_t*>(buffers[start.buffer]) + value_at(start.index, point);
  };
  return {&format_, bytes_at(bytes_),
          buffers[scales_.buffer] + value_at(scales_.index, point) * format_.scale_bytes,
          zeros_.buffer < 0 ? nullptr : bytes_at(zeros_)};
}

}  // namespace ingot::cpu
