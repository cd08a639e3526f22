#include "codegen/source.h"

#include <algorithm>

#include "core/fail.h"

namespace ingot::codegen {

void Source::append(std::string_view statement) {
  text.append(2 * static_cast<std::size_t>(indent_), ' ');
  text += statement;
  text += '\n';
}

void Source::open(std::string_view header) {
  line("{}{}{{", header, header.empty() ? "" : " ");
  ++indent_;
}

void Source::close(std::string_view trailer) {
  --indent_;
  line("}}{}", trailer);
}

std::string Source::number(int64_t value) {
  wide_indices |= value != static_cast<std::int32_t>(value);
  numbers.push_back(value);
  return fmt::format("${}$", numbers.size() - 1);
}

std::string Source::pointer(schedule::BufferId buffer) {
  const auto position = std::find(buffers.begin(), buffers.end(), buffer) - buffers.begin();
  if (position == buffers.size()) buffers.push_back(buffer);
  return fmt::format("p{}", position);
}

std::string Source::new_shared_array(std::string_view type, int64_t element_bytes, int64_t count) {
  shared_arrays.push_back({new_name('s'), std::string(type), count, element_bytes * count});
  return shared_arrays.back().name;
}

void IndexError::check() {
  if (raised == 0) return;
  raised = 0;
  fail("an index is out of range: {} is not in [0, {}); check the inputs that the program indexes with",
       index, extent);
}

std::string_view common_prelude() {
  return
#include "prelude.h.in.inc"
      ;
}

}  // namespace ingot::codegen
