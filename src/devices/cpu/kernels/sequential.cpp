// The kernels that visit the columns of a row in order: Scan, Sort and Accumulate.

#include <algorithm>
#include <bit>

#include "devices/cpu/kernels/blocks.h"
#include "devices/cpu/kernels/compiled_kernel.h"
#include "devices/cpu/scalar_ops.h"

namespace ingot::cpu {

using schedule::ExprId;
using schedule::kColumn;
using schedule::Kernel;
using schedule::kRow;

namespace {

constexpr int64_t kPieceElements = 1024;

/// Walks over rows in pieces that hold several short rows, or a part of one long row.
class RowKernel : public CompiledKernel {
 protected:
  RowKernel(const Kernel& kernel, const CompileContext& context, double cycles_per_element)
      : columns_(kernel.extents[kColumn]),
        piece_columns_(std::min(columns_, kPieceElements)),
        piece_rows_(kPieceElements / piece_columns_) {
    share_out(kernel.extents[kRow], static_cast<double>(columns_) * cycles_per_element, context.thread_count);
  }

  template <class Visit>
  void for_each_piece(int64_t task, const Visit& visit) const {
    const int64_t end = first_item(task + 1);
    for (int64_t row = first_item(task); row < end; row += piece_rows_) {
      for (int64_t column = 0; column < columns_; column += piece_columns_) {
        visit(Block{0, part_of(end, row, piece_rows_), part_of(columns_, column, piece_columns_)});
      }
    }
  }

  /// An expression of the row and column, with room for a piece of it.
  struct Source {
    BlockEvaluator reader;
    std::size_t offset;
    int64_t pitch;

    Tile read(LaunchState& launch, std::byte* scratch, const Block& piece) const {
      const Tile tile{scratch + offset, pitch};
      reader.run(launch, scratch, piece, tile);
      return tile;
    }
  };

  Source source(const Kernel& kernel, ExprId value, const CompileContext& context) {
    const int64_t pitch =
        piece_columns_ * static_cast<int64_t>(size_of(working_type(kernel.body[value].dtype)));
    return {BlockEvaluator::reader(kernel, value, kRow, kColumn, context.simd, layout_),
            layout_.reserve(piece_rows_ * pitch), pitch};
  }

  int64_t columns_;
  int64_t piece_columns_;
  int64_t piece_rows_;
};

template <class T, ir::ElementOp Op>
class ScanKernel final : public RowKernel {
 public:
  ScanKernel(const Kernel& kernel, const CompileContext& context)
      : RowKernel(kernel, context, 5),
        terms_(source(kernel, kernel.as<schedule::Scan>().term, context)),
        stores_(BlockEvaluator::writer(kernel, sizeof(T), context.simd, layout_)) {}

  void run(LaunchState& launch, int64_t task, std::byte* scratch) const override {
    // Float32 runs in float64, as in PyTorch: the error of a running sum would grow with its length.
    using Total = std::conditional_t<std::is_floating_point_v<T>, double, T>;
    Total total = 0;
    for_each_piece(task, [&](const Block& piece) {
      const Tile tile = terms_.read(launch, scratch, piece);
      for (int64_t row = 0; row < piece.rows.count; ++row) {
        T* const values = tile.row<T>(row);
        for (int64_t lane = 0; lane < piece.lanes.count; ++lane) {
          total =
              piece.lanes.first + lane == 0 ? values[lane] : apply_to_scalars<Total>(Op, total, values[lane]);
          values[lane] = static_cast<T>(total);
        }
      }
      stores_.run(launch, scratch, piece, tile);
    });
  }

 private:
  Source terms_;
  BlockEvaluator stores_;
};

/// An integer with the order of `value`, in which all NaNs are equal and greatest, and the zeros are equal.
template <class T>
int64_t sort_key(T value) {
  if constexpr (std::is_integral_v<T>) {
    return value;
  } else {
    if (std::isnan(value)) return std::numeric_limits<int64_t>::max();
    const auto magnitude = std::bit_cast<int64_t>(std::fabs(static_cast<double>(value)));
    return value < 0 ? -magnitude : magnitude;
  }
}

class SortKernel final : public RowKernel {
 public:
  SortKernel(const Kernel& kernel, const CompileContext& context)
      : RowKernel(kernel, context, 100),
        dtype_(kernel.body[kernel.as<schedule::Sort>().key].dtype),
        descending_(kernel.as<schedule::Sort>().descending),
        keys_(source(kernel, kernel.as<schedule::Sort>().key, context)),
        stores_(BlockEvaluator::writer(kernel, sizeof(int64_t), context.simd, layout_)),
        entries_offset_(layout_.reserve(piece_rows_ * columns_ * int64_t{sizeof(Entry)})) {}

  void run(LaunchState& launch, int64_t task, std::byte* scratch) const override {
    auto* const entries = reinterpret_cast<Entry*>(scratch + entries_offset_);
    for_each_piece(task, [&](const Block& piece) {
      const Tile keys = keys_.read(launch, scratch, piece);
      visit_working_type(dtype_, [&]<class T>(T) { collect<T>(keys, piece, entries); });
      if (piece.lanes.end() != columns_) return;
      const Tile order{scratch + entries_offset_, columns_ * int64_t{sizeof(Entry)}};
      for (int64_t row = 0; row < piece.rows.count; ++row) {
        Entry* const first = entries + row * columns_;
        std::sort(first, first + columns_);
        for (int64_t place = 0; place < columns_; ++place)
          order.row<int64_t>(row)[place] = first[place].second;
      }
      stores_.run(launch, scratch, {0, piece.rows, {0, columns_}}, order);
    });
  }

 private:
  /// A key and its column, which settles ties: that makes the sort stable without a buffer.
  using Entry = std::pair<int64_t, int64_t>;

  template <class T>
  void collect(Tile keys, const Block& piece, Entry* entries) const {
    for (int64_t row = 0; row < piece.rows.count; ++row) {
      for (int64_t lane = 0; lane < piece.lanes.count; ++lane) {
        const int64_t key = sort_key(keys.row<T>(row)[lane]);
        const int64_t column = piece.lanes.first + lane;
        entries[row * columns_ + column] = {descending_ ? ~key : key, column};
      }
    }
  }

  DType dtype_;
  bool descending_;
  Source keys_;
  BlockEvaluator stores_;
  std::size_t entries_offset_;
};

template <class T, ir::ElementOp Op>
class AccumulateKernel final : public RowKernel {
 public:
  /// `place` is the store's index, or -1 where it is masked.
  AccumulateKernel(const Kernel& kernel, ExprId place, const CompileContext& context)
      : RowKernel(kernel, context, 8),
        buffer_(kernel.stores[0].buffer),
        dtype_(kernel.body[kernel.stores[0].value].dtype),
        values_(source(kernel, kernel.stores[0].value, context)),
        places_(source(kernel, place, context)) {}

  void run(LaunchState& launch, int64_t task, std::byte* scratch) const override {
    for_each_piece(task, [&](const Block& piece) {
      const Tile values = values_.read(launch, scratch, piece);
      const Tile places = places_.read(launch, scratch, piece);
      for (int64_t row = 0; row < piece.rows.count; ++row) {
        for (int64_t lane = 0; lane < piece.lanes.count; ++lane) {
          const int64_t place = places.row<int64_t>(row)[lane];
          if (place >= 0) fold_into(launch.buffers[buffer_], place, values.row<T>(row)[lane]);
        }
      }
    });
  }

 private:
  void fold_into(std::byte* buffer, int64_t place, T value) const {
    if (dtype_ == working_type(dtype_)) {
      T& element = reinterpret_cast<T*>(buffer)[place];
      element = apply_to_scalars(Op, element, value);
      return;
    }
    std::byte* const element = buffer + place * size_of(dtype_);
    const Scalar old = Scalar::load(dtype_, element);
    const T held = std::is_integral_v<T> ? static_cast<T>(old.to_int()) : static_cast<T>(old.to_double());
    Scalar(apply_to_scalars(Op, held, value)).store(dtype_, element);
  }

  schedule::BufferId buffer_;
  DType dtype_;
  Source values_;
  Source places_;
};

/// Makes the instance of a kernel template that folds values of `dtype` with `op`.
template <template <class, ir::ElementOp> class Folding, class... Arguments>
std::unique_ptr<CompiledKernel> make_folding(DType dtype, ir::ReduceOp op, const Arguments&... arguments) {
  return visit_working_type(dtype, [&]<class T>(T) {
    return visit_combiner(reduction_for(op, dtype),
                          [&]<class Combiner>(Combiner) -> std::unique_ptr<CompiledKernel> {
                            return std::make_unique<Folding<T, Combiner::value>>(arguments...);
                          });
  });
}

}  // namespace

std::unique_ptr<CompiledKernel> compile_scan(const Kernel& kernel, const CompileContext& context) {
  const auto& scan = kernel.as<schedule::Scan>();
  return make_folding<ScanKernel>(kernel.body[scan.term].dtype, scan.combine, kernel, context);
}

std::unique_ptr<CompiledKernel> compile_sort(const Kernel& kernel, const CompileContext& context) {
  return std::make_unique<SortKernel>(kernel, context);
}

std::unique_ptr<CompiledKernel> compile_accumulate(const Kernel& kernel, const CompileContext& context) {
  Kernel extended = kernel;
  schedule::Body& body = extended.body;
  const schedule::Store& store = kernel.stores[0];
  ExprId place = body.position(store.index);
  if (store.mask != schedule::kNoExpr) {
    place = body.apply(ir::ElementOp::Select, store.mask, place, body.literal(DType::Int64, -1));
  }
  return make_folding<AccumulateKernel>(body[store.value].dtype, kernel.as<schedule::Accumulate>().combine,
                                        extended, place, context);
}

}  // namespace ingot::cpu
