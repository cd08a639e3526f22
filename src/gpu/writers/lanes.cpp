#include "gpu/writers/lanes.h"

#include <algorithm>

namespace ingot::gpu {

void combine_lanes(Emitter& emitter, const LaneSet& lanes, std::span<const Partial> partials,
                   bool first_lane_only) {
  Builder& code = emitter.code();
  const int span = lanes.count * lanes.stride;
  int reach = lanes.stride;
  for (; reach < std::min(span, emitter.context().device().subgroup_size); reach *= 2) {
    for (const Partial& partial : partials)
      partial.fold_in(code, code.let("other", code.make(Op::ShuffleXor, {partial.variable, reach})));
  }
  if (reach == span) return;

  // One lane of each subgroup passes its subtotal on through shared memory.
  const int subtotals = span / reach;
  const Value thread = code.thread();
  const Value first = (thread / span * lanes.stride + thread % lanes.stride) * subtotals;
  std::vector<Value> arrays;
  code.when(thread % reach < lanes.stride, [&] {
    for (const Partial& partial : partials) {
      arrays.push_back(code.shared_array("subtotals", register_type(partial.dtype),
                                         int64_t{lanes.threads} / lanes.count * subtotals));
      code.assign(arrays.back()[first + thread % span / reach], partial.variable);
    }
  });
  code.emit(Op::SyncWorkgroup);
  code.when(first_lane_only ? thread % span < lanes.stride : true, [&] {
    for (std::size_t i = 0; i < partials.size(); ++i) {
      code.assign(partials[i].variable, arrays[i][first]);
      code.loop(1, subtotals, 1, [&](Value part) { partials[i].fold_in(code, arrays[i][first + part]); });
    }
  });
}

Value scan_lanes(Builder& code, const Partial& own, int lanes, int threads) {
  const Value thread = code.thread();
  const Value totals = code.shared_array("totals", register_type(own.dtype), threads);
  code.emit(Op::SyncWorkgroup);
  code.assign(totals[thread], own.variable);
  for (int reach = 1; reach < lanes; reach *= 2) {
    code.emit(Op::SyncWorkgroup);
    code.when(thread % lanes >= reach, [&] { own.fold_in(code, totals[thread - reach]); });
    code.emit(Op::SyncWorkgroup);
    code.assign(totals[thread], own.variable);
  }
  code.emit(Op::SyncWorkgroup);
  return totals;
}

}  // namespace ingot::gpu
