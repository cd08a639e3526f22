#include <algorithm>
#include <set>

#include "gpu/writers/rows.h"

namespace ingot::gpu {
namespace {

using schedule::Atom;

/// How many different loads one strip makes in its first columns. Equal places under different masks differ.
std::size_t distinct_reads(const schedule::Kernel& kernel, ExprId load, const Strip& strip) {
  const int64_t span = strip.stride * strip.length;
  const Index first = Index::variable(schedule::kVariableCount, kernel.extents[kRow] / span) * span +
                      Index::variable(schedule::kVariableCount + 1, strip.stride);
  schedule::Body body;
  std::set<ExprId> reads;
  for (int place = 0; place < strip.length; ++place) {
    for (int column = 0; column < strip.columns; ++column) {
      reads.insert(schedule::Substitution(kernel.body, body)
                       .bind(kRow, first + place * strip.stride)
                       .bind(kColumn, column)(load));
    }
  }
  return reads.size();
}

}  // namespace

Strip find_strip(const schedule::Kernel& kernel, ExprId load, int most) {
  const Index& index = kernel.body[load].index;
  constexpr int64_t kMostColumns = 1024;
  constexpr int64_t kMostColumnsAtOnce = 9;
  const Size columns = kernel.extents[kColumn];
  std::set<int64_t> strides{1};
  int64_t width = std::min<int64_t>(columns.highest(), 4);
  bool is_plain = columns.is_constant() && columns.highest() <= kMostColumns;
  index.for_each_atom([&](const Atom& atom) {
    is_plain &= atom.kind != Atom::Kind::Computed;
    if (!atom.divisor.is_constant()) return;
    if (atom.variables == 1U << kRow) strides.insert(atom.divisor);
    if (atom.variables == 1U << kColumn && atom.kind == Atom::Kind::Remainder) width = atom.divisor;
  });
  // An index that walks the rows in order does not show how long an image's pixels are, but its columns do.
  for (const Index::Term& term : index.terms()) {
    if (term.atom->variables == 1U << kColumn && term.factor.is_constant() && term.factor > 0)
      strides.insert(term.factor);
  }
  if (!is_plain || width > kMostColumnsAtOnce) return {};
  Strip best;
  double least_share = 0.8;
  for (const int64_t stride : strides) {
    for (int length = most; length > most / 2; --length) {
      if (!is_multiple(kernel.extents[kRow], stride * length)) continue;
      const Strip strip{length, stride, static_cast<int>(width)};
      const double share =
          static_cast<double>(distinct_reads(kernel, load, strip)) / static_cast<double>(length * width);
      if (share >= least_share) continue;
      least_share = share;
      best = strip;
    }
  }
  return best;
}

}  // namespace ingot::gpu
