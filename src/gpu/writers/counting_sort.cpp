#include <fmt/format.h>

#include <bit>

#include "gpu/writers/lanes.h"
#include "gpu/writers/ordered.h"
#include "gpu/writers/sort_tile.h"

namespace ingot::gpu {
namespace {

constexpr int kMostBits = 16;
constexpr int kBitsOfRound = 4;
/// Each holds a thread's counts of two values in its halves.
constexpr int kWordsOfCounts = (1 << kBitsOfRound) / 2;

schedule::OrderBits compared_bits(const schedule::Kernel& kernel) {
  const auto& sort = kernel.as<schedule::Sort>();
  return sort.digit.value_or(schedule::order_bits(kernel.body[sort.key].dtype));
}

/// What moves is one word for each element: the compared bits above its column.
class CountingSortWriter {
 public:
  CountingSortWriter(Emitter& emitter, int threads)
      : code_(emitter.code()),
        tile_(emitter, threads),
        bits_(compared_bits(emitter.kernel())),
        threads_(threads),
        column_bits_(std::countr_zero<unsigned>(tile_.length())) {}

  Size write() {
    const int highest = (1 << bits_.count) - 1;
    tile_.load([&](Value slot, Value order, Value exists) {
      const Value field = code_.convert(Type::Int, (order >> bits_.first) & highest);
      const Value unsigned_field = bits_.is_signed ? field ^ (highest + 1) / 2 : field;
      code_.assign(tile_.orders()[slot], order);
      code_.assign(word_at(slot), code_.select(exists, unsigned_field, highest) * tile_.length() + slot);
    });
    code_.loop(
        column_bits_, column_bits_ + bits_.count, kBitsOfRound, [&](Value shift) { sort_by(shift); },
        Unrolling::None);
    tile_.store([&](Value slot) {
      const Value column = code_.let("source", word_at(slot) & (tile_.length() - 1));
      return SortTile::Element{column, tile_.orders()[column]};
    });
    return tile_.workgroups();
  }

 private:
  struct Element {
    Value word;
    /// Where its count lies: the slot, and the shift within it.
    Value counter;
    Value half;
    Value place;
  };

  Value word_at(Value slot) { return tile_.columns()[spread_over_banks(code_.let("slot", slot))]; }

  /// While the threads hold the words, the counts take their place.
  void sort_by(Value shift) {
    std::vector<Element> elements = take_own(shift);
    code_.emit(Op::SyncWorkgroup);
    for (int i = 0; i < kWordsOfCounts; ++i) code_.assign(word_at(code_.thread() + i * threads_), 0);
    for (Element& element : elements) {
      const Value counts = code_.let("counts", tile_.columns()[element.counter]);
      element.place = code_.let("among_own", (counts >> element.half) & 0xffff);
      code_.assign(tile_.columns()[element.counter], counts + (code_.integer(Type::Int, 1) << element.half));
    }
    add_up_counts();
    for (Element& element : elements) {
      element.place =
          code_.let("place", element.place + ((tile_.columns()[element.counter] >> element.half) & 0xffff));
    }
    code_.emit(Op::SyncWorkgroup);
    for (const Element& element : elements) code_.assign(word_at(element.place), element.word);
  }

  std::vector<Element> take_own(Value shift) {
    const int count = tile_.length() / threads_;
    code_.emit(Op::SyncWorkgroup);
    std::vector<Element> elements(count);
    for (int i = 0; i < count; ++i) {
      const Value word = code_.let("word", word_at(code_.thread() * count + i));
      const Value value = code_.let("value", word >> shift);
      const Value counter =
          (value & (kWordsOfCounts - 1)) * (threads_ + threads_ / 32) + spread_over_banks(code_.thread());
      elements[i] = {word,
                     code_.let("counter", counter),
                     code_.let("half", (value & kWordsOfCounts) * (16 / kWordsOfCounts)),
                     {}};
    }
    return elements;
  }

  /// Replaces each count with the sum of those for lower values, and for earlier threads.
  void add_up_counts() {
    code_.emit(Op::SyncWorkgroup);
    const Partial sum{code_.variable("sum", 0), DType::Int32, ir::ReduceOp::Sum};
    std::vector<Value> before;
    for (int i = 0; i < kWordsOfCounts; ++i) {
      before.push_back(code_.let("before", sum.variable));
      sum.fold_in(code_, word_at(code_.thread() * kWordsOfCounts + i));
    }
    const Value own = code_.let("own", sum.variable);
    const Value totals = scan_lanes(code_, sum, threads_, threads_);
    // All the values of the low halves precede those of the high ones.
    const Value start = code_.let("start", sum.variable - own + ((totals[threads_ - 1] & 0xffff) << 16));
    for (int i = 0; i < kWordsOfCounts; ++i)
      code_.assign(word_at(code_.thread() * kWordsOfCounts + i), start + before[i]);
    code_.emit(Op::SyncWorkgroup);
  }

  Builder& code_;
  SortTile tile_;
  schedule::OrderBits bits_;
  int threads_;
  int column_bits_;
};

}  // namespace

std::vector<Variant> counting_sort_variants(const Context& context, const schedule::Kernel& kernel) {
  std::vector<Variant> variants;
  if (compared_bits(kernel).count > kMostBits) return variants;
  const int length = padded_length(kernel);
  for (const int each : {16, 8, 32}) {
    const int threads = length / each;
    if (threads < 32 || threads > context.device().max_workgroup_size) continue;
    variants.push_back({fmt::format("counting sort, {} threads", threads), {threads}, [=](Emitter& emitter) {
                          return CountingSortWriter(emitter, threads).write();
                        }});
  }
  return variants;
}

}  // namespace ingot::gpu
