#include "formats/pte/weight_match.h"

#include <algorithm>
#include <set>
#include <tuple>

#include "formats/pte/read_method.h"
#include "ingot_internal/text.h"

namespace ingot::formats::pte {
namespace {

using Names = std::set<std::string, std::less<>>;
using GivenWeights = std::map<std::string, Tensor>;

/// What a program's methods take by name.
struct WeightSurvey {
  Names names;
  /// Those whose bytes are not in the program's own file.
  Names external;
  /// Those that an operator outside the delegates seems to hold too, where they have no name.
  Names with_nameless_copy;
  bool read_every_method = true;
};

std::string_view stored_content(const ir::Weight& weight) {
  if (weight.recipe) return {};
  return {reinterpret_cast<const char*>(weight.bytes), weight.type.byte_count()};
}

void find_nameless_copies(const MethodRoutine& routine, Names& found) {
  const std::vector<ops::Variable>& variables = routine.function.variables;
  std::vector<bool> is_delegated(variables.size());
  for (const InlinedDelegate& delegate : routine.delegates) {
    std::fill(is_delegated.begin() + delegate.first_variable, is_delegated.begin() + delegate.end_variable,
              true);
  }
  std::set<std::string_view> nameless;
  for (std::size_t i = 0; i < variables.size(); ++i) {
    if (variables[i].weight && variables[i].name.empty() && !is_delegated[i]) {
      nameless.insert(stored_content(*variables[i].weight));
    }
  }
  nameless.erase("");
  for (const ops::Variable& variable : variables) {
    if (variable.weight && !variable.name.empty() && nameless.contains(stored_content(*variable.weight))) {
      found.insert(variable.name);
    }
  }
}

WeightSurvey survey_weights(const File& file, NamedWeights weights) {
  WeightSurvey survey;
  weights.stand_in_for_missing();
  weights.observe([&](const std::string& name) { survey.names.insert(name); },
                  [&](const std::string& name) { survey.external.insert(name); });
  const File metered = file.metered();
  for (int method = 0; method < std::ssize(file.method_names()); ++method) {
    try {
      find_nameless_copies(outline_method(metered, weights, method), survey.with_nameless_copy);
    } catch (const Error&) {
      survey.read_every_method = false;  // whoever asks for that method learns why
    }
  }
  return survey;
}

/// Training keeps these beside the weights, and no exported program has them.
bool is_training_state(std::string_view name) {
  return name.ends_with("num_batches_tracked") || name.starts_with("optimizer");
}

/// A tensor under several names, as a tied weight is, counts once, and is used if any of them is.
Names unused_names(const GivenWeights& given, const Names& wanted) {
  using View = std::tuple<const void*, DType, Shape, Shape>;
  const auto view_of = [](const Tensor& tensor) {
    return View{tensor.data(), tensor.dtype(), tensor.shape(), tensor.strides()};
  };
  std::map<View, std::string> shortest;
  for (const auto& [name, tensor] : given) {
    if (is_training_state(name) || tensor.element_count() == 0) continue;
    std::string& kept = shortest.try_emplace(view_of(tensor), name).first->second;
    if (kept.ends_with("." + name)) kept = name;
  }
  for (const auto& [name, tensor] : given) {
    if (wanted.contains(name)) shortest.erase(view_of(tensor));
  }
  Names unused;
  for (const auto& [view, name] : shortest) unused.insert(name);
  return unused;
}

/// The name whole, and split after each of its first few dots: as a prefix and the rest.
std::vector<std::pair<std::string_view, std::string_view>> splits_of(std::string_view name) {
  constexpr std::size_t kDeepestPrefix = 6;
  std::vector<std::pair<std::string_view, std::string_view>> splits{{"", name}};
  for (std::size_t dot = name.find('.'); dot != name.npos && splits.size() <= kDeepestPrefix;
       dot = name.find('.', dot + 1)) {
    splits.emplace_back(name.substr(0, dot + 1), name.substr(dot + 1));
  }
  return splits;
}

/// Names the change of prefix that would match the most names, if it matches half of the fewer ones.
std::string prefix_advice(const Names& unused, const Names& lacking) {
  // An ending that many layers have, such as "weight", says nothing, and would take quadratic time.
  constexpr std::size_t kMostOwners = 8;
  std::map<std::string_view, std::vector<std::string_view>> prefixes_by_rest;
  for (const std::string& name : lacking) {
    for (const auto& [prefix, rest] : splits_of(name)) prefixes_by_rest[rest].push_back(prefix);
  }
  using Change = std::pair<std::string_view, std::string_view>;
  std::map<Change, std::size_t> matches;
  for (const std::string& name : unused) {
    for (const auto& [from, rest] : splits_of(name)) {
      const auto owners = prefixes_by_rest.find(rest);
      if (owners == prefixes_by_rest.end() || owners->second.size() > kMostOwners) continue;
      for (const std::string_view to : owners->second) ++matches[{from, to}];
    }
  }
  const auto best = std::max_element(matches.begin(), matches.end(), [](const auto& a, const auto& b) {
    const auto length = [](const Change& change) { return change.first.size() + change.second.size(); };
    return a.second != b.second ? a.second < b.second : length(a.first) > length(b.first);
  });
  if (best == matches.end() || 2 * best->second < std::min(unused.size(), lacking.size())) return "";
  const auto [from, to] = best->first;
  const std::string change = to.empty() ? fmt::format("without the prefix \"{}\"", from)
                             : from.empty()
                                 ? fmt::format("with the prefix \"{}\"", to)
                                 : fmt::format("with \"{}\" in place of the prefix \"{}\"", to, from);
  return printable(fmt::format("; {}, {} of the given names would match", change, best->second));
}

std::string listed(const Names& names, std::size_t most) {
  const auto end = std::next(names.begin(), static_cast<std::ptrdiff_t>(std::min(names.size(), most)));
  const std::string text = printable(joined({names.begin(), end}));
  return names.size() > most ? fmt::format("{} and {} more", text, names.size() - most) : text;
}

[[noreturn]] void fail_no_weight_matches(const Names& wanted, const Names& given) {
  constexpr std::size_t kExamples = 6;
  if (wanted.empty()) {
    fail(
        "none of the given weights ({}) can be used, as the program has no weights with names; export it for "
        "Ingot or with external weights",
        listed(given, kExamples));
  }
  fail("none of the given weights ({}) has a name of the program's ({}){}", listed(given, kExamples),
       listed(wanted, kExamples), prefix_advice(given, wanted));
}

}  // namespace

std::vector<std::string> check_weight_names(const File& file, const NamedWeights& stored,
                                            const GivenWeights& given) {
  for (const auto& [name, tensor] : given) {
    if (!tensor.defined()) fail("the weight given as \"{}\" is an undefined tensor", name);
  }
  const WeightSurvey program = survey_weights(file, stored);
  Names lacking;
  Names half_replaced;
  std::size_t replaced = 0;
  for (const std::string& name : program.names) {
    if (given.contains(name)) {
      ++replaced;
      if (program.with_nameless_copy.contains(name)) half_replaced.insert(name);
    } else if (program.external.empty() || program.external.contains(name)) {
      // A program with external weights keeps for itself only the buffers that no state dict holds.
      lacking.insert(name);
    }
  }
  Names unused = unused_names(given, program.names);
  if (replaced == 0 && (program.read_every_method || !program.names.empty())) {
    if (unused.empty()) unused.insert(given.begin()->first);
    fail_no_weight_matches(program.names, unused);
  }

  constexpr std::size_t kMostListed = 40;
  std::vector<std::string> remarks;
  if (!lacking.empty()) {
    remarks.push_back(fmt::format("the given weights replace {} of the program's {}, and not these: {}",
                                  replaced, replaced + lacking.size(), listed(lacking, kMostListed)));
  }
  if (!unused.empty()) {
    remarks.push_back(fmt::format("the program takes no weights by these given names: {}{}",
                                  listed(unused, kMostListed), prefix_advice(unused, lacking)));
  }
  if (!half_replaced.empty()) {
    remarks.push_back(
        fmt::format("operators outside the delegates hold unnamed copies of these weights, which keep their "
                    "exported values: "
                    "{}; export with external weights to replace those too",
                    listed(half_replaced, kMostListed)));
  }
  return remarks;
}

}  // namespace ingot::formats::pte
