#include "gpu/writers/matrix_rows.h"

#include <algorithm>
#include <array>

#include "gpu/writers/epilogue.h"

namespace ingot::gpu {
namespace {

class RowsInRegisters final : public MatrixRows {
 public:
  RowsInRegisters(Builder& code, Value array) : code_(code), array_(array) {}

  Elements read(Value sums, int columns) override {
    Elements elements(2);
    for (int row = 0; row < 2; ++row) {
      for (int i = 0; i < columns / 4; ++i) elements[row].push_back(element(sums, row, i));
    }
    return elements;
  }

  Value to_left(const Elements& elements, int block, DType dtype) override {
    if (dtype == DType::Float32) return floats_to_left(elements, block);
    std::vector<Value> values;
    for (int pair = 0; pair < 4; ++pair) {
      const auto first = elements[pair % 2].begin() + 4 * block + pair / 2 * 2;
      values.insert(values.end(), first, first + 2);
    }
    const Value left = code_.registers("weights", Type::LeftMatrix, 1);
    code_.emit(Op::SetMatrix, {left[0], pack(code_, dtype, values)});
    return left;
  }

  void scale(Value sums, int columns, std::span<const Value> factors) override {
    code_.unrolled(columns / 16, [&](Value j) {
      code_.emit(Op::ScaleRows, {sums[j], factors[0], factors[1]});
    });
  }

  void store(Value sums, int columns, Value first, int pitch) override {
    const Value lane = code_.thread() % 32;
    for (int row = 0; row < 2; ++row) {
      const Value word = code_.let("word", (first + (lane / 4 + 8 * row) * pitch) * 4 + lane % 4 * 2);
      code_.unrolled(columns / 8, [&](Value run) {
        const std::array pair{element(sums, row, run * 2), element(sums, row, run * 2 + 1)};
        code_.emit(Op::StoreShared, {array_, word + run * 8, pack(code_, DType::Float32, pair)});
      });
    }
  }

 private:
  /// A lane has two adjacent columns of the sums, but depths four apart of a left matrix. So the elements
  /// stay in their lanes, and Op::LoadMatrixByDepth changes the order of the other operand's depths to match.
  Value floats_to_left(const Elements& elements, int block) {
    const Value left = code_.registers("weights", Type::LeftMatrix, 2);
    for (int half = 0; half < 2; ++half) {
      const int even = 4 * block + 2 * half;
      const std::array values{elements[0][even], elements[1][even], elements[0][even + 1],
                              elements[1][even + 1]};
      code_.emit(Op::SetMatrix, {left[half], pack(code_, DType::Float32, values)});
    }
    return left;
  }

  Value element(Value sums, int row, Value i) {
    return code_.make(Op::MatrixElement, {sums[i / 4], i / 2 % 2 * 4 + i % 2 + 2 * row});
  }

  Builder& code_;
  Value array_;
};

/// Each lane has one row. A block at a time passes through the subgroup's scratch memory.
class RowsThroughMemory final : public MatrixRows {
 public:
  RowsThroughMemory(Emitter& emitter, Value array, Value scratch)
      : code_(emitter.code()),
        units_(*emitter.context().target.matrices),
        deal_(emitter.context().target),
        runs_(deal_.block / deal_.lanes / deal_.run),
        pitch_(deal_.scratch / units_.rows),
        array_(array),
        scratch_(scratch),
        own_row_(code_.let("own_row", scratch + code_.thread() / deal_.lanes % units_.rows * pitch_)),
        lane_(code_.let("lane", code_.thread() % deal_.lanes)) {}

  Elements read(Value sums, int columns) override {
    const int across = deal_.block / units_.columns;
    std::vector<Value> row;
    for (int block = 0; block < columns / deal_.block; ++block) {
      for (int j = 0; j < across; ++j) {
        code_.emit(Op::StoreMatrix,
                   {sums[block * across + j], array_, scratch_, j * units_.columns / 4, pitch_});
      }
      code_.emit(Op::SyncSubgroup);
      for (int run = 0; run < runs_; ++run) {
        for (const Value value : read_floats(code_, array_, own_row_, run_number(run) * deal_.run, deal_.run))
          row.push_back(value);
      }
      code_.emit(Op::SyncSubgroup);
    }
    return {row};
  }

  Value to_left(const Elements& elements, int block, DType dtype) override {
    for (int run = 0; run < runs_; ++run) {
      const auto values = std::span(elements[0]).subspan((block * runs_ + run) * deal_.run, deal_.run);
      code_.assign(array_[own_row_ + run_number(run)], pack(code_, dtype, values));
    }
    const int count = deal_.block / units_.depth;
    const Value left = code_.registers("weights", Type::LeftMatrix, count);
    code_.emit(Op::SyncSubgroup);
    for (int i = 0; i < count; ++i)
      code_.emit(Op::LoadMatrix, {left[i], array_, scratch_, i * units_.depth / 8, pitch_, false}, dtype);
    code_.emit(Op::SyncSubgroup);
    return left;
  }

  void scale(Value sums, int columns, std::span<const Value> factors) override {
    const Value chunk = code_.let("factors", pack(code_, DType::Float32, std::vector(4, factors[0])));
    for (int run = 0; run < runs_; ++run) {
      for (int half = 0; half < 2; ++half) code_.assign(array_[own_row_ + run_number(run) * 2 + half], chunk);
    }
    const Value matrix = code_.registers("factors", Type::SumMatrix);
    code_.emit(Op::SyncSubgroup);
    code_.emit(Op::LoadMatrix, {matrix, array_, scratch_, 0, pitch_, false}, DType::Float32);
    code_.emit(Op::SyncSubgroup);
    code_.unrolled(columns / units_.columns, [&](Value j) {
      code_.emit(Op::ScaleMatrix, {sums[j], matrix});
    });
  }

  void store(Value sums, int columns, Value first, int pitch) override {
    code_.unrolled(columns / units_.columns, [&](Value j) {
      code_.emit(Op::StoreMatrix, {sums[j], array_, first, j * (units_.columns / 4), pitch});
    });
  }

 private:
  Value run_number(int run) const { return lane_ + run * deal_.lanes; }

  Builder& code_;
  MatrixUnits units_;
  Deal deal_;
  /// That a lane has in each block.
  int runs_;
  int pitch_;
  Value array_;
  Value scratch_;
  Value own_row_;
  Value lane_;
};

}  // namespace

MatrixRows::Deal::Deal(const Target& target) : lanes(4), rows(2), run(2), block(16), scratch(0) {
  if (target.matrices->has_known_layout) return;
  lanes = target.capabilities.subgroup_size / target.matrices->rows;
  rows = 1;
  run = 8;  // a chunk of half precision
  block = std::max(16, run * lanes);
  scratch = target.matrices->rows * (block / 4 + 1);
}

std::unique_ptr<MatrixRows> MatrixRows::make(Emitter& emitter, Value array, Value scratch) {
  if (emitter.context().target.matrices->has_known_layout)
    return std::make_unique<RowsInRegisters>(emitter.code(), array);
  return std::make_unique<RowsThroughMemory>(emitter, array, scratch);
}

}  // namespace ingot::gpu
