// A changed byte seldom gets past the check of an operator's result against its declared shape. These changes
// do, and so bring odd arguments to the passes, the scheduler and the kernels.
#include <algorithm>
#include <cmath>
#include <random>

#include "formats/blob/blob.h"
#include "fuzz/targets.h"
#include "fuzz/trial.h"
#include "ops/lower.h"

namespace ingot::fuzz {
namespace {

class Mutator {
 public:
  Mutator(ops::Function& function, std::uint32_t seed) : function_(function), random_(seed) {}

  void mutate() {
    if (function_.body.empty() || function_.variables.empty()) return;
    ops::Call& call = pick(function_.body);
    switch (below(10)) {
      case 0:
      case 1: rename(call); break;
      case 2: pick(function_.variables).type.dtype = any_dtype(); break;
      case 3:
      case 4: resize(pick(function_.variables)); break;
      case 5: repeat(call); break;
      default: change_one_of(call.arguments);
    }
    if (below(2) == 0) loosen_results();
  }

 private:
  std::size_t below(std::size_t count) { return random_() % count; }
  template <class Items>
  auto pick(Items& items) -> decltype(items[0]) {
    return items[below(items.size())];
  }
  template <class T>
  T one_of(std::initializer_list<T> choices) {
    return choices.begin()[below(choices.size())];
  }

  DType any_dtype() {
    using enum DType;
    return one_of({Float32, Float16, BFloat16, Float64, Int64, Int32, Int16, Int8, UInt8, Bool, Complex64});
  }

  int64_t any_integer() {
    if (below(4) > 0) return static_cast<int64_t>(below(8)) - 2;
    const auto power = std::uint64_t{1} << below(64);
    return static_cast<int64_t>(one_of({power, power - 1, -power}));
  }

  ops::Argument any_argument() {
    switch (below(8)) {
      case 0: return {};
      case 1: return {below(2) == 0};
      case 2: return {one_of<double>({0, 0.5, 2, -1, 1e-320, 1e30, 1e300, INFINITY, NAN})};
      case 3: return {any_integer()};
      case 4:
      case 5: return formats::list_argument(std::vector(below(4), any_integer()));
      default: return {ops::VariableId{static_cast<std::int32_t>(below(function_.variables.size()))}};
    }
  }

  void change_one_of(std::vector<ops::Argument>& arguments) {
    if (arguments.empty() || below(8) == 0) return arguments.push_back(any_argument());
    if (below(12) == 0) return arguments.pop_back();
    ops::Argument& argument = pick(arguments);
    auto* list = std::get_if<std::vector<ops::Argument>>(&argument.value);
    if (list != nullptr && below(6) > 0) return change_one_of(*list);
    const bool keeps_kind = std::holds_alternative<int64_t>(argument.value) && below(6) > 0;
    argument = keeps_kind ? ops::Argument{any_integer()} : any_argument();
  }

  /// Takes another operator: often one of the same family, whose arguments are likely to be alike.
  void rename(ops::Call& call) {
    static const std::vector<ops::OperatorName> all = ops::operator_names();
    const auto same =
        std::find_if(all.begin(), all.end(), [&](const auto& entry) { return entry.name == call.name; });
    const bool keeps_family = same != all.end() && below(2) == 0;
    const ops::OperatorName* other = &pick(all);
    while (keeps_family && other->family != same->family) other = &pick(all);
    call = formats::make_call(other->name, call.arguments, call.results);
    if (below(2) == 0) call.arguments.resize(below(call.arguments.size() + 1));
    for (std::size_t more = below(2) * below(6); more > 0; --more) call.arguments.push_back(any_argument());
  }

  void resize(ops::Variable& variable) {
    if (variable.weight) return;
    Shape& shape = variable.type.shape;
    if (shape.empty() || below(4) == 0) shape.resize(below(6), 2);
    if (!shape.empty()) pick(shape) = std::max<int64_t>(any_integer(), 0);
  }

  /// Does a call again on its own result, which gives the scheduler chains to fuse.
  void repeat(ops::Call call) {
    if (call.arguments.empty() || call.results.empty()) return;
    call.arguments.front() = {call.results.front()};
    if (below(2) == 0) rename(call);
    function_.body.push_back(std::move(call));
  }

  /// Lets each result have any shape of its rank.
  void loosen_results() {
    for (const ops::Call& call : function_.body) {
      for (const ops::VariableId id : call.results) {
        ops::Variable& variable = function_.variables[id.index];
        if (variable.weight) continue;
        variable.dynamic = true;
        for (int64_t& extent : variable.type.shape) extent = int64_t{1} << (48 / variable.type.rank());
      }
    }
  }

  ops::Function& function_;
  std::minstd_rand random_;
};

}  // namespace

std::vector<std::byte> mutate_blob(formats::Bytes blob, std::uint32_t seed) {
  try {
    formats::Routine routine = formats::blob::read({blob, nullptr}, stand_in_weight);
    Mutator(routine.function, seed).mutate();
    return formats::blob::write(routine, {});
  } catch (const Error&) {
    return {};
  }
}

}  // namespace ingot::fuzz
