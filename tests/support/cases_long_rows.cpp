// Sizes at which a GPU goes about the work in another way.
#include <cmath>
#include <limits>

#include "support/case_list.h"

namespace ingot::testing {
namespace {

using ir::ReduceOp;
using ir::Value;

void add_sorts(CaseList& list) {
  for (const bool descending : {false, true}) {
    const std::string suffix = descending ? ", descending" : "";
    list.add("sort of long rows" + suffix, {kF32, kF16, kF64, kI64, DType::Int8, DType::UInt8, DType::Bool},
             [descending](Sample& s, DType dtype) {
               s.expect(ir::argsort(s.input(dtype, {2, 5300}), 1, descending));
             });
    list.add("sort of long rows with extremes" + suffix, {kF32, kF16, kBF16},
             [descending](Sample& s, DType dtype) {
               const double infinity = std::numeric_limits<double>::infinity();
               const Value keys = s.input_of(
                   dtype, {2100, 2}, {0.0, -infinity, std::nan(""), -0.0, 1.5, infinity, -2.0, 1e-7, -1e-7});
               s.expect(ir::argsort(keys, 0, descending));
             });
  }
  list.add("sort of rows that fill a workgroup", {kF32, kF16, DType::Int8}, [](Sample& s, DType dtype) {
    s.expect(ir::argsort(s.input(dtype, {3, 301}), 1, false));
  });
  list.add("sort of a long row of odd length", {kF16},
           [](Sample& s, DType dtype) { s.expect(ir::argsort(s.input(dtype, {4099}), 0, false)); });
  for (const int64_t wanted : {1, 50, 1500}) {
    list.add("greatest " + std::to_string(wanted), {kF32}, [wanted](Sample& s, DType dtype) {
      s.expect(ir::slice(ir::argsort(s.input(dtype, {2, 9237}), 1, true), 1, 0, wanted));
    });
  }
}

void add_scans(CaseList& list) {
  list.add("scan of a long row", {kF32, kF16, kI64}, [](Sample& s, DType dtype) {
    const Value x = s.input(dtype, {2, 9001});
    s.expect(ir::scan(ReduceOp::Sum, x, 1), accumulated(dtype));
    s.expect(ir::scan(ReduceOp::Max, x, 1));
  });
  list.add("scan down long columns", {kF32, kI32}, [](Sample& s, DType dtype) {
    s.expect(ir::scan(ReduceOp::Sum, s.input(dtype, {2, 301, 36}), 1), accumulated(dtype));
  });
}

void add_accumulations(CaseList& list) {
  for (const int64_t targets : {1, 3, 700}) {
    list.add("rows added into " + std::to_string(targets), {kF32, kI64}, [targets](Sample& s, DType dtype) {
      s.expect(ir::scatter(s.input(dtype, {targets, 6}), s.input(dtype, {2500, 6}),
                           {s.indices({2500, 1}, targets), ir::iota(s.graph, {2500, 6}, 1)}, ReduceOp::Sum),
               accumulated(dtype));
    });
  }
  list.add("rows added into a few of many", {kF32}, [](Sample& s, DType dtype) {
    s.expect(ir::scatter(s.input(dtype, {700, 6}), s.input(dtype, {2500, 6}),
                         {s.indices({2500, 1}, 2), ir::iota(s.graph, {2500, 6}, 1)}, ReduceOp::Sum),
             accumulated(dtype));
  });
  list.add("wide rows added", {kI32}, [](Sample& s, DType dtype) {
    s.expect(ir::scatter(s.input(dtype, {512, 8}), s.input(dtype, {4500, 8}),
                         {s.indices({4500, 1}, 512), ir::iota(s.graph, {4500, 8}, 1)}, ReduceOp::Sum));
  });
  list.add("rows added in the order of their targets", {kF32}, [](Sample& s, DType dtype) {
    const Value targets = ir::iota(s.graph, {2500, 1}, 0) / 70;
    s.expect(ir::scatter(s.input(dtype, {700, 6}), s.input(dtype, {2500, 6}),
                         {targets, ir::iota(s.graph, {2500, 6}, 1)}, ReduceOp::Sum, /*is_sorted=*/true),
             accumulated(dtype));
  });
  for (const int64_t targets : {9, 400}) {
    list.add("rows with their own targets among " + std::to_string(targets), {kF16, kI32},
             [targets](Sample& s, DType dtype) {
               s.expect(ir::scatter(s.input(dtype, {3, targets}), s.input(dtype, {3, 330}),
                                    {ir::iota(s.graph, {3, 330}, 0), s.indices({3, 330}, 9)}, ReduceOp::Max));
             });
  }
  list.add("many updates with a bad index", {kF32}, [](Sample& s, DType dtype) {
    s.has_bad_index = true;
    s.expect(ir::scatter(s.input(dtype, {4}), s.input(dtype, {300}), {s.input_of(kI64, {300}, {0, 4, 2})},
                         ReduceOp::Sum));
  });
}

void add_moved_rows(CaseList& list) {
  for (const int64_t shift : {0, 30}) {
    list.add(
        shift == 0 ? "rows put in order" : "rows put in order with a bad index", {kF16},
        [shift](Sample& s, DType dtype) {
          s.has_bad_index = shift > 0;
          const Value targets = ir::argsort(s.input(kI32, {70, 1}), 0, false) + (shift + 3);
          s.expect(ir::scatter(ir::full(s.graph, {dtype, {90, 2, 512}}, 1.5), s.input(dtype, {70, 2, 512}),
                               {ir::reshape(targets, {70, 1, 1}), ir::iota(s.graph, {70, 2, 512}, 1),
                                ir::iota(s.graph, {70, 2, 512}, 2)}));
        });
  }
  list.add("rows picked twice", {kF16}, [](Sample& s, DType dtype) {
    const auto pick = [&](Value rows, int64_t count) {
      return ir::gather(rows, {s.indices({count, 1}, rows.size(0)), ir::iota(s.graph, {count, 64}, 1)});
    };
    const Value picked = pick(s.input(dtype, {9, 64}), 20);
    s.expect(pick(picked, 50));
    s.expect(ir::slice(picked, 1, 32, 32));
  });
}

void add_strided_reductions(CaseList& list) {
  for (const int64_t places : {4096, 4111}) {
    list.add(
        "groups of channels at " + std::to_string(places) + " places", {kF32},
        [places](Sample& s, DType dtype) {
          // Far from zero, where a sum of plain squares would lose the variance.
          const Value x = s.input(dtype, {2, places, 8, 4}) + 100;
          const Value mean = ir::reduce(ReduceOp::Sum, x, {1, 3}) / Scalar(4.0 * static_cast<double>(places));
          s.expect(mean, accumulated(dtype));
          s.expect(ir::reduce(ReduceOp::Sum, (x - mean) * (x - mean), {1, 3}), accumulated(dtype));
        });
  }
  list.add("long columns", {kF16}, [](Sample& s, DType dtype) {
    const Value x = s.input(dtype, {6600, 40});
    s.expect(ir::reduce(ReduceOp::Sum, x, {0}), accumulated(dtype));
    s.expect(ir::reduce(ReduceOp::Min, x, {0}));
  });
}

void add_large_images(CaseList& list) {
  list.add("large transposition", {kF16, kF32}, [](Sample& s, DType dtype) {
    s.expect(ir::permute(s.input(dtype, {3, 44, 4000}), {0, 2, 1}));
  });
  list.add("large pool", {kF32}, [](Sample& s, DType dtype) {
    const Value x = ir::pad(s.input(dtype, {42, 112, 64}), {1, 1, 0}, {1, 1, 0}, 0);
    s.expect(ir::reduce(ReduceOp::Max, ir::window(ir::window(x, 0, 3, 1), 1, 3, 1), {3, 4}));
  });
}

}  // namespace

void add_long_row_cases(CaseList& list) {
  list.begin_family("long_rows");
  add_sorts(list);
  add_scans(list);
  add_accumulations(list);
  add_moved_rows(list);
  add_strided_reductions(list);
  add_large_images(list);
}

}  // namespace ingot::testing
