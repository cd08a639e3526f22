#pragma once

#include <fmt/format.h>

#include <string>
#include <string_view>
#include <vector>

#include "core/fail.h"
#include "schedule/plan.h"

namespace ingot::codegen {

struct SharedArray {
  std::string name;
  std::string type;
  int64_t count;
  int64_t bytes;
};

/// The statements of a GPU kernel, in the language that CUDA C++ and GLSL share once a dialect has defined
/// what prelude.h.in lists. The dialect also declares what the statements take as given:
///   index_t            int, or i64 if `wide_indices`
///   thread, block      the int position in the workgroup, and the index_t position of the workgroup
///   p0, p1, ...        a `pointer` to each of `buffers`
///   errors             a `pointer` to an IndexError, if `reports_errors`
///   shared_arrays      by their names
/// Sizes appear in the text as "$i$", for numbers[i]; see Specializer.
struct Source {
  std::string text;
  std::vector<int64_t> numbers;
  std::vector<schedule::BufferId> buffers;
  std::vector<SharedArray> shared_arrays;
  bool wide_indices = false;
  bool reports_errors = false;

  template <class... Args>
  void line(fmt::format_string<Args...> format, Args&&... arguments) {
    append(fmt::vformat(format_text(format), fmt::make_format_args(arguments...)));
  }
  void append(std::string_view statement);
  /// `header` and an opening brace.
  void open(std::string_view header);
  void close(std::string_view trailer = "");

  std::string number(int64_t value);
  std::string pointer(schedule::BufferId buffer);
  /// The underscore keeps it apart from types and arguments, such as i64 and p0.
  std::string new_name(char prefix) { return std::string{prefix, '_'} + std::to_string(names_++); }
  std::string new_shared_array(std::string_view type, int64_t element_bytes, int64_t count);

 private:
  int indent_ = 1;
  int names_ = 0;
};

/// What a kernel writes to `errors` when an index is out of range.
struct IndexError {
  int64_t index;
  int64_t extent;
  std::uint32_t raised;

  /// Throws BadInput and clears the record, if it was raised.
  void check();
};

/// The functions that generated statements call, less those that the dialect defines before them.
std::string_view common_prelude();

}  // namespace ingot::codegen
