#include "support/case_list.h"

namespace ingot::testing {
namespace {

using ir::ReduceOp;
using ir::Value;

Value join(const std::vector<Value>& pieces, int dim) { return ir::concat(pieces, dim); }

void add_view_cases(CaseList& list) {
  list.begin_family("views");
  const std::vector<DType> sizes{DType::UInt8, kF16, kF32, kI64};
  list.add("transpose", sizes, [](Sample& s, DType dtype) {
    s.expect(ir::transpose(s.input(dtype, {67, 133}), 0, 1));
    s.expect(ir::transpose(s.input(dtype, {256, 40}), 0, 1));
  });
  list.add("channels first and last", {kF32, kF16}, [](Sample& s, DType dtype) {
    s.expect(ir::permute(s.input(dtype, {2, 3, 19, 23}), {0, 2, 3, 1}));
    s.expect(ir::permute(s.input(dtype, {2, 7, 9, 40}), {0, 3, 1, 2}));
  });
  list.add("many dims", {kF32}, [](Sample& s, DType dtype) {
    s.expect(ir::permute(s.input(dtype, Shape(13, 2)), {12, 1, 10, 3, 8, 5, 6, 7, 4, 9, 2, 11, 0}));
  });
  list.add("reshapes across permutes", {kF32, DType::Int16}, [](Sample& s, DType dtype) {
    const Value turned = ir::transpose(s.input(dtype, {35, 33}), 0, 1);
    s.expect(ir::permute(ir::reshape(turned, {5, 21, 11}), {2, 0, 1}));
  });
  list.add("slices", sizes, [](Sample& s, DType dtype) {
    const Value x = s.input(dtype, {21, 70});
    s.expect(ir::slice(x, 1, 1, 64));
    s.expect(ir::slice(ir::slice(x, 1, 69, 23, -3), 0, 1, 10, 2));
    s.expect(ir::slice(x, 1, 69, 70, -1));
    s.expect(ir::slice(x, 1, 5, 1));
    s.expect(ir::slice(x, 1, 1, 35, 2));
    s.expect(ir::slice(x, 1, 7, 32, 2));
  });
  list.add("repeats and windows", {kF32, DType::Bool}, [](Sample& s, DType dtype) {
    s.expect(ir::expand(s.input(dtype, {3, 9, 1, 11, 1}), {3, 9, 2, 11, 2}));
    s.expect(ir::window(s.input(dtype, {5, 47}), 1, 4, 3, 2));
  });
  list.add("pads", sizes, [](Sample& s, DType dtype) {
    const Value x = s.input(dtype, {3, 17, 40});
    s.expect(ir::pad(x, {0, 2, 0}, {1, 3, 0}, 0));
    s.expect(ir::pad(x, {0, -1, 3}, {0, 1, 2}, 5));
    s.expect(ir::pad(ir::transpose(-x, 1, 2), {1, 1, 1}, {0, 0, 7}, 1));
  });
  list.add("concats", sizes, [](Sample& s, DType dtype) {
    const Value x = s.input(dtype, {9, 33});
    s.expect(join({x, s.input(dtype, {2, 33}), -x}, 0));
    s.expect(join({s.input(dtype, {9, 1}), x, s.input(dtype, {9, 64})}, 1));
  });
  list.add("concat of many", {kF32}, [](Sample& s, DType dtype) {
    std::vector<Value> pieces;
    for (int width = 1; width <= 40; ++width) pieces.push_back(s.input(dtype, {3, width}));
    s.expect(relu(join(pieces, 1)));
  });
  list.add("rotary embedding", {kF32, kF16}, [](Sample& s, DType dtype) {
    const Value x = s.input(dtype, {3, 11, 64});
    const Value turned = join({-ir::slice(x, 2, 32, 32), ir::slice(x, 2, 0, 32)}, 2);
    s.expect(x * s.input(dtype, {11, 64}) + turned * s.input(dtype, {11, 64}), accumulated(dtype));
  });
}

void add_index_cases(CaseList& list) {
  list.begin_family("indexing");
  list.add("embedding", {kF32, kF16, DType::Int8}, [](Sample& s, DType dtype) {
    s.expect(look_up(s.weight(dtype, {50, 72}), s.indices({3, 13}, 50)));
    s.expect(look_up(s.input(dtype, {9, 5}), s.indices({1}, 9)));
  });
  list.add("gather along a dim", {kF32, kI64}, [](Sample& s, DType dtype) {
    const Value x = s.input(dtype, {19, 41});
    s.expect(ir::gather(x, {ir::iota(s.graph, {19, 1}, 0), s.indices({19, 70}, 41)}));
    s.expect(ir::gather(-x, {s.indices({33}, 19), s.indices({4, 1}, 41)}));
  });
  list.add("gather of gathered indices", {kF32}, [](Sample& s, DType dtype) {
    const Value places = ir::gather(s.indices({30}, 17), {s.indices({45}, 30)});
    s.expect(ir::gather(s.input(dtype, {17}), {places}));
  });
  list.add("scatter of rows", {kF32, kF16, DType::Bool}, [](Sample& s, DType dtype) {
    const Value rows = s.input_of(kI64, {4, 1}, {7, 0, 12, 3});
    s.expect(
        ir::scatter(s.input(dtype, {13, 37}), s.input(dtype, {4, 37}), {rows, ir::iota(s.graph, {37}, 0)}));
  });
  for (const ReduceOp op : {ReduceOp::Sum, ReduceOp::Product, ReduceOp::Min, ReduceOp::Max}) {
    list.add("scatter with " + std::string(name_of(op)), {kF32, kF16, kI64, DType::Int8},
             [op](Sample& s, DType dtype) {
               const Value base = s.input(dtype, {23, 35});
               const Value updates = s.input(dtype, {29, 35});
               s.expect(ir::scatter(base, updates, {s.indices({29, 35}, 23), ir::iota(s.graph, {35}, 0)}, op),
                        accumulated(dtype));
               s.expect(ir::scatter(base, updates, {s.indices({29, 35}, 23), s.indices({29, 35}, 35)}, op),
                        accumulated(dtype));
             });
  }
  for (const int64_t bad : {int64_t{-1}, int64_t{13}, int64_t{1} << 40}) {
    const std::string suffix = " at " + std::to_string(bad);
    list.add("gather" + suffix, {kF32}, [bad](Sample& s, DType dtype) {
      s.expect(look_up(s.input(dtype, {13, 16}), s.input_of(kI64, {3}, {1, bad, 2})));
      s.has_bad_index = true;
    });
    for (const bool sums : {false, true}) {
      list.add((sums ? "summing scatter" : "scatter") + suffix, {kF32}, [bad, sums](Sample& s, DType dtype) {
        s.expect(ir::scatter(s.input(dtype, {13}), s.input(dtype, {3}), {s.input_of(kI64, {3}, {1, bad, 2})},
                             sums ? std::optional(ReduceOp::Sum) : std::nullopt));
        s.has_bad_index = true;
      });
    }
  }
}

void add_state_cases(CaseList& list) {
  list.begin_family("state");
  list.add("cache written in place", {kF32, kF16}, [](Sample& s, DType dtype) {
    const Value cache = s.state(dtype, {3, 40, 32});
    const Value next = ir::scatter(
        cache, s.input(dtype, {3, 2, 32}),
        {ir::iota(s.graph, {3, 1, 1}, 0), s.input_of(kI64, {2, 1}, {17, 18}), ir::iota(s.graph, {32}, 0)});
    s.update(cache, next);
    s.expect(ir::reduce(ReduceOp::Max, next, {1}));
  });
  list.add("old value read after the write", {kF32}, [](Sample& s, DType dtype) {
    const Value cache = s.state(dtype, {50});
    const Value next = ir::scatter(cache, s.input(dtype, {2}), {s.input_of(kI64, {2}, {4, 31})});
    s.update(cache, next);
    s.expect(ir::slice(next, 0, 49, 50, -1) - cache, rounded_once(dtype));
  });
  list.add("counter", {kI64, kF32}, [](Sample& s, DType dtype) {
    const Value counter = s.state(dtype, {7});
    s.update(counter, counter + 1, rounded_once(dtype));
    s.expect(counter);
  });
  list.add("exchanged and transposed", {kF32}, [](Sample& s, DType dtype) {
    const Value first = s.state(dtype, {45, 45});
    const Value second = s.state(dtype, {45, 45});
    const Value third = s.state(dtype, {45, 45});
    s.update(first, second);
    s.update(second, first);
    s.update(third, ir::transpose(third, 0, 1));
  });
}

}  // namespace

void add_layout_cases(CaseList& list) {
  add_view_cases(list);
  add_index_cases(list);
  add_state_cases(list);
}

}  // namespace ingot::testing
