#include "codegen/lanes.h"

#include <algorithm>

#include "codegen/scalar_text.h"

namespace ingot::codegen {

void combine_lanes(Emitter& emitter, const LaneSet& lanes, std::span<const Partial> partials,
                   bool first_lane_only) {
  Source& source = emitter.source();
  const int span = lanes.count * lanes.stride;
  int reach = lanes.stride;
  for (; reach < std::min(span, emitter.context().device.subgroup_size); reach *= 2) {
    for (const Partial& partial : partials) {
      const std::string other = source.new_name('t');
      source.line("const {} {} = shuffle_xor({}, {});", register_type(partial.dtype), other, partial.name,
                  reach);
      source.line("{} = {};", partial.name, combine_text(partial.op, partial.dtype, partial.name, other));
    }
  }
  if (reach == span) return;

  // One lane of each subgroup passes its subtotal on through shared memory.
  const int subtotals = span / reach;
  const std::string set = fmt::format("(thread / {} * {} + thread % {})", span, lanes.stride, lanes.stride);
  std::vector<std::string> arrays;
  source.open(fmt::format("if (thread % {} < {})", reach, lanes.stride));
  for (const Partial& partial : partials) {
    arrays.push_back(source.new_shared_array(register_type(partial.dtype), register_bytes(partial.dtype),
                                             int64_t{lanes.threads} / lanes.count * subtotals));
    source.line("{}[{} * {} + thread % {} / {}] = {};", arrays.back(), set, subtotals, span, reach,
                partial.name);
  }
  source.close();
  source.line("sync_workgroup();");
  source.open(first_lane_only ? fmt::format("if (thread % {} < {})", span, lanes.stride) : "");
  for (std::size_t i = 0; i < partials.size(); ++i) {
    const Partial& partial = partials[i];
    source.line("{} = {}[{} * {}];", partial.name, arrays[i], set, subtotals);
    const std::string next = fmt::format("{}[{} * {} + part]", arrays[i], set, subtotals);
    source.line("for (int part = 1; part < {}; ++part) {} = {};", subtotals, partial.name,
                combine_text(partial.op, partial.dtype, partial.name, next));
  }
  source.close();
}

}  // namespace ingot::codegen
