#include "ops/indices.h"
#include "ops/table.h"

namespace ingot::ops {
namespace {

/// [.., K] times [N, K] as one matrix product, however many dims come before K.
Value rows_times_transposed(Value x, Value weight, DType result) {
  expect_rank("the input", x, 1, kMaxRank);
  const Sizes leading = extents(x, 0, x.rank() - 1);
  const Value product = matmul_transposed(reshape(x, {element_count(leading), x.size(-1)}), weight, result);
  return reshape(product, joined(leading, {weight.size(0)}));
}

/// torch.matmul. With `wide`, half precision gives float32, so that what follows is rounded only once.
Value matrix_product(Context& context, Value a, Value b, bool wide) {
  const DType dtype = context.common_dtype({{a}, {b}});
  const DType result = wide ? widened(dtype) : dtype;
  a = cast(a, dtype);
  b = cast(b, dtype);
  if (b.rank() == 1) return squeeze(rows_times_transposed(a, unsqueeze(b, 0), result), {a.rank() - 1});
  if (b.rank() == 2) return rows_times_transposed(a, transpose(b, 0, 1), result);
  if (a.rank() == 1)
    return squeeze(matmul_transposed(unsqueeze(a, 0), transpose(b, -1, -2), result), {b.rank() - 2});
  return matmul_transposed(a, transpose(b, -1, -2), result);
}

/// `beta * bias + alpha * (a @ b)`. With a beta of 0, not even a NaN in the bias counts.
Value add_product(Context& context, Value bias, Value a, Value b, std::optional<Scalar> beta,
                  std::optional<Scalar> alpha) {
  const Value product = scaled(matrix_product(context, a, b, true), alpha.value_or(1));
  if (!beta.value_or(1).to_bool()) return product;
  return product + scaled(cast(bias, product.dtype()), beta.value_or(1));
}

Value linear(Context& context, Value x, Value weight, OptionalValue bias) {
  expect_rank("the weight", weight, 1, 2);
  const Value transposed = transpose(weight, 0, -1);
  return bias ? add_product(context, *bias, x, transposed, {}, {})
              : matrix_product(context, x, transposed, false);
}

/// Half precision holds a byte exactly, and float32 the sum of so many products, so the fast kernels serve.
Value integer_product(Value a, Value b) {
  constexpr int64_t kExactDepth = 512;
  expect_rank("the first input", a, 2, 2);
  expect_rank("the second input", b, 2, 2);
  if (size_of(a.dtype()) != 1 || b.dtype() != DType::Int8 || a.size(1) != b.size(0))
    fail("cannot multiply {} and {} as bytes", to_string(a.type()), to_string(b.type()));
  const Size runs = (a.size(1) + (kExactDepth - 1)) / kExactDepth;
  const auto in_runs = [&](Value rows) {
    if (runs <= 1) return cast(unsqueeze(rows, 0), DType::Float16);
    const Value whole = pad_dim(rows, 1, 0, runs * kExactDepth - rows.size(1), 0);
    return cast(transpose(unflatten(whole, 1, {runs, kExactDepth}), 0, 1), DType::Float16);
  };
  const Value sums = matmul_transposed(in_runs(a), in_runs(transpose(b, 0, 1)), DType::Float32);
  return squeeze(reduce(ReduceOp::Sum, cast(sums, DType::Int32), {0}), {0});
}

Value distances_between_rows(Context& context, Value a, Value b, double order, Unused /*compute_mode*/) {
  expect_rank("the first input", a, 2, kMaxRank);
  expect_rank("the second input", b, 2, kMaxRank);
  if (a.size(-1) != b.size(-1))
    fail("the rows of {} and {} differ in length", to_string(a.type()), to_string(b.type()));
  const Value differences = unsqueeze(context.wide_float(a), -2) - unsqueeze(context.wide_float(b), -3);
  const Dims last{differences.rank() - 1};
  return squeeze(norm_over(differences, last, order), last);
}

/// The distances above the diagonal, row by row.
Value distances_within_rows(Context& context, Value x, double order) {
  expect_rank("the input", x, 2, 2);
  const int64_t rows = bounded("the number of rows", x.size(0), 0);
  int64_t row = 0;
  int64_t column = 0;
  const Value pairs =
      host_table(context.graph(), {DType::Int64, {rows * (rows - 1) / 2}}, [&](int64_t /*pair*/) {
        if (++column == rows) column = ++row + 1;
        return row * rows + column;
      });
  x = context.wide_float(x);
  return squeeze(norm_over(take(context, x, 0, pairs / rows) - take(context, x, 0, pairs % rows), {1}, order),
                 {1});
}

}  // namespace

void add_matrix_operators(Table& table) {
  table.add("matmul mm bmm mv dot",
            [](Context& context, Value a, Value b) { return matrix_product(context, a, b, false); });
  table.add("addmm addmv baddbmm", add_product);
  table.add("_int_mm", integer_product);
  table.add("linear", linear);
  table.add("_cdist_forward", distances_between_rows);
  table.add("_pdist_forward", distances_within_rows);
}

}  // namespace ingot::ops
