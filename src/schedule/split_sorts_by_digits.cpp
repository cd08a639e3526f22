// A radix sort. For each digit, tiles are sorted by it, and then every element moves behind all those with a
// lower digit, and those of earlier tiles with the same one.
#include <algorithm>

#include "schedule/split_sorts.h"

namespace ingot::schedule {
namespace {

using ir::ElementOp;

/// Whole tiles of each row.
struct Elements {
  BufferId orders = -1;
  BufferId columns = -1;
};

class DigitPass {
 public:
  DigitPass(const LongSort& sort, OrderBits digit, int64_t tile_length)
      : sort_(sort),
        digit_(digit),
        values_(int64_t{1} << digit.count),
        length_(tile_length),
        tiles_(ceil_div(sort.columns, tile_length)) {}

  /// The first pass is given no elements, and the last returns none.
  Elements run(Elements elements, bool is_last) const {
    const Elements tiles = sort_tiles(elements);
    return move(tiles, add_up(count_lower(tiles)), is_last);
  }

 private:
  Size padded_columns() const { return tiles_ * length_; }

  Elements allocate() const {
    return {sort_.draft.add_scratch(sort_.order_dtype, sort_.rows * padded_columns()),
            sort_.draft.add_scratch(sort_.column_dtype, sort_.rows * padded_columns())};
  }

  ExprId digit_of(Body& body, ExprId order) const {
    const auto with = [&](ElementOp op, ExprId value, int64_t number) {
      return body.apply(op, value, body.literal(sort_.order_dtype, number));
    };
    const ExprId bits = with(ElementOp::And, with(ElementOp::ShiftRight, order, digit_.first), values_ - 1);
    return digit_.is_signed ? with(ElementOp::Xor, bits, values_ / 2) : bits;
  }

  Elements sort_tiles(Elements elements) const {
    const bool is_first = elements.orders < 0;
    DraftKernel& kernel = is_first ? sort_.sort_stretches(length_) : sort_.add_kernel(Sort{});
    kernel.extents[kRow] = sort_.rows * tiles_;
    kernel.extents[kColumn] = length_;
    Body& body = kernel.body;
    const Index start = kernel.variable(kRow) * length_;
    const Index place = start + kernel.variable(kColumn);
    Sort& sort = std::get<Sort>(kernel.algorithm);
    sort.digit = digit_;
    if (!is_first) sort.key = body.load(elements.orders, sort_.order_dtype, place);
    const Index source = Index::computed(body.result(DType::Int64), length_);
    const ExprId column =
        is_first
            ? body.cast(body.position(kernel.variable(kRow) % tiles_ * length_ + source), sort_.column_dtype)
            : body.load(elements.columns, sort_.column_dtype, start + source);
    const Elements sorted = allocate();
    kernel.stores = {{sorted.orders, place, body.result(sort_.order_dtype, kOrderResult)},
                     {sorted.columns, place, column}};
    return sorted;
  }

  /// For each row, each value of the digit and one more, and each tile.
  BufferId allocate_counts() const {
    return sort_.draft.add_scratch(sort_.column_dtype, sort_.rows * (values_ + 1) * tiles_);
  }
  Index place_of_count(const Index& row, const Index& value, const Index& tile) const {
    return (row * (values_ + 1) + value) * tiles_ + tile;
  }

  /// Searches each tile for the number of its elements whose digit is below each value.
  BufferId count_lower(Elements tiles) const {
    DraftKernel& kernel = sort_.add_kernel(Map{});
    kernel.extents[kRow] = sort_.rows * tiles_ * (values_ + 1);
    Body& body = kernel.body;
    const Index tile = kernel.variable(kRow) / (values_ + 1);
    const Index value = kernel.variable(kRow) % (values_ + 1);
    ExprId count = body.literal(sort_.column_dtype, 0);
    const auto advance = [&](int64_t step) {
      const Index last = tile * length_ + Index::computed(count, length_ - step + 1) + (step - 1);
      const ExprId is_lower =
          body.apply(ElementOp::Lt, digit_of(body, body.load(tiles.orders, sort_.order_dtype, last)),
                     body.cast(body.position(value), sort_.order_dtype));
      count = body.apply(ElementOp::Select, is_lower,
                         body.apply(ElementOp::Add, count, body.literal(sort_.column_dtype, step)), count);
    };
    for (int64_t step = length_ / 2; step > 0; step /= 2) advance(step);
    advance(1);
    const BufferId counts = allocate_counts();
    kernel.stores = {{counts, place_of_count(tile / tiles_, value, tile % tiles_), count}};
    return counts;
  }

  /// Gives each tile the sum of its count and those before it.
  BufferId add_up(BufferId counts) const {
    DraftKernel& kernel = sort_.add_kernel({});
    kernel.extents[kRow] = sort_.rows * (values_ + 1);
    kernel.extents[kColumn] = tiles_;
    const Index place = kernel.variable(kRow) * tiles_ + kernel.variable(kColumn);
    kernel.algorithm = Scan{kernel.body.load(counts, sort_.column_dtype, place), ir::ReduceOp::Sum};
    const BufferId sums = allocate_counts();
    kernel.stores = {{sums, place, kernel.body.result(sort_.column_dtype)}};
    return sums;
  }

  Elements move(Elements tiles, BufferId sums, bool is_last) const {
    DraftKernel& kernel = sort_.add_kernel(Map{});
    kernel.extents[kRow] = sort_.rows * padded_columns();
    Body& body = kernel.body;
    const Index element = kernel.variable(kRow);
    const Index row = element / length_ / tiles_;
    const Index tile = element / length_ % tiles_;
    const ExprId order = body.load(tiles.orders, sort_.order_dtype, element);
    const ExprId column = body.load(tiles.columns, sort_.column_dtype, element);
    const Index digit = Index::computed(digit_of(body, order), values_);
    const auto lower_than = [&](const Index& value, const Index& last_tile) {
      return body.load(sums, sort_.column_dtype, place_of_count(row, value, last_tile),
                       body.in_range(last_tile, tiles_));
    };
    const ExprId of_earlier_tiles = lower_than(digit + 1, tile - 1);
    const ExprId of_own_tile = body.cast(body.position(element % length_), sort_.column_dtype);
    const ExprId of_later_tiles =
        body.apply(ElementOp::Sub, lower_than(digit, tiles_ - 1), lower_than(digit, tile));
    const ExprId rank =
        body.apply(ElementOp::Add, body.apply(ElementOp::Add, of_earlier_tiles, of_own_tile), of_later_tiles);
    const Index place = Index::computed(rank, padded_columns());
    if (is_last) {
      sort_.store_results(kernel, row, Index::computed(rank, sort_.columns), order, column,
                          body.in_range(place, sort_.columns));
      return {};
    }
    const Elements moved = allocate();
    kernel.stores = {{moved.orders, row * padded_columns() + place, order},
                     {moved.columns, row * padded_columns() + place, column}};
    return moved;
  }

  const LongSort& sort_;
  OrderBits digit_;
  /// That the digit can have.
  int64_t values_;
  int64_t length_;
  Size tiles_;
};

}  // namespace

void split_by_digits(const LongSort& sort, OrderBits bits, int64_t tile_length) {
  Elements elements;
  for (int done = 0; done < bits.count; done += kMostBitsOfDigit) {
    const int count = std::min(kMostBitsOfDigit, bits.count - done);
    const bool is_last = done + count == bits.count;
    const OrderBits digit{bits.first + done, count, is_last && bits.is_signed};
    elements = DigitPass(sort, digit, tile_length).run(elements, is_last);
  }
}

}  // namespace ingot::schedule
