#include "tools/compare.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "core/fail.h"
#include "core/memory_limit.h"
#include "core/progress.h"
#include "ingot_internal/inspection.h"
#include "ingot_internal/text.h"
#include "ir/traits.h"
#include "runtime/checking.h"
#include "runtime/signature.h"
#include "tools/cuts.h"
#include "tools/first_call.h"
#include "tools/graph_runner.h"
#include "tools/model_file.h"
#include "tools/nan_tracer.h"
#include "tools/repeated_indices.h"

namespace ingot::tools {
namespace {

using Arrays = std::vector<ir::Array>;

/// The root mean square, without the infinities and lowest values that masks are made of.
double typical_size(const ir::Array& array) {
  if (!is_float(array.type.dtype)) return 0;
  const double mask_size = array.type.dtype == DType::Float16 ? 3e4 : 1e8;
  double squares = 0;
  double count = 0;
  for (int64_t position = array.type.element_count(); position-- > 0;) {
    const double element = array.get(position).to_double();
    if (!std::isfinite(element) || element < -mask_size) continue;
    squares += element * element;
    ++count;
  }
  return count > 0 && std::isfinite(squares) ? std::sqrt(squares / count) : 0;
}

bool has_new_nan(const ir::Array& got, const ir::Array& expected) {
  for (int64_t position = got.type.element_count(); position-- > 0;) {
    if (std::isnan(got.get(position).to_double()) && !std::isnan(expected.get(position).to_double()))
      return true;
  }
  return false;
}

/// The interpreter holds every view in full, so it can need far more than the device does.
void refuse_beyond_host_memory(const ir::Graph& graph) {
  const std::vector<bool> live = ir::live_nodes(graph);
  std::vector<bool> is_held(graph.size());
  // Going backwards, a value is held from its last use to where it is made.
  double held = 0;
  const auto hold = [&](ir::NodeId id, bool wanted) {
    if (is_held[id] != wanted) held += (wanted ? 1 : -1) * static_cast<double>(graph[id].type.byte_count());
    is_held[id] = wanted;
    if (held <= static_cast<double>(host_memory_limit())) return;
    fail_unsupported(
        "the interpreter would need more than the {} of memory that there is; use smaller inputs",
        in_bytes(host_memory_limit()));
  };
  for (const ir::NodeId id : graph.outputs) hold(id, true);
  for (ir::NodeId id = graph.size(); id-- > 0;) {
    if (!live[id]) continue;
    hold(id, true);
    for (const ir::NodeId operand : graph[id].operands) hold(operand, true);
    hold(id, false);
  }
}

class Comparer {
 public:
  Comparer(const formats::Routine& routine, std::span<const Tensor> inputs, const CompareOptions& options)
      : function_(routine.function),
        options_(options),
        default_tolerance_(runtime::tolerance_for(routine, options.precision)),
        call_(routine.function, inputs, options.device),
        runner_(routine, options.device, options.precision, call_.trace),
        tracer_(graph_) {
    // The device gives these in a real call, so it could get them wrong too.
    graph_.outputs.insert(graph_.outputs.end(), call_.probed.begin(), call_.probed.end());
    results_ = graph_.outputs;
    results_.insert(results_.end(), graph_.next_states.begin(), graph_.next_states.end());
  }

  Comparison run() {
    Comparison comparison{.operator_count = call_.operators.size()};
    if (const auto whole = mismatch(graph_, call_.inputs, call_.states, interpret_whole())) {
      comparison.departure = bisect(*whole);
    }
    comparison.nan = first_nan();
    return comparison;
  }

 private:
  struct Mismatch {
    std::size_t result;
    std::string text;
    bool makes_nan = false;
  };

  Arrays interpret_whole() {
    refuse_beyond_host_memory(graph_);
    Progress progress("interpreting", graph_.size());
    Arrays states = call_.states;
    Arrays results = ir::interpret(graph_, call_.inputs, states, [&](ir::NodeId id, const ir::Array& value) {
      tracer_.observe(id, value);
      progress.advance();
    });
    std::move(states.begin(), states.end(), std::back_inserter(results));
    return results;
  }

  runtime::Tolerance tolerance_of(const ir::Array& expected) const {
    return {options_.relative.value_or(default_tolerance_.relative),
            options_.absolute ? *options_.absolute
                              : default_tolerance_.absolute * std::max(typical_size(expected), 1.0)};
  }

  /// Of the last result that differs, as a part's newest value comes last.
  std::optional<Mismatch> mismatch(const ir::Graph& graph, const Arrays& inputs, const Arrays& states,
                                   const Arrays& expected) {
    Arrays got;
    try {
      got = runner_.run(graph, inputs, states);
    } catch (const Error& error) {
      // The interpreter got through, so an index has gone astray on the device.
      if (error.kind() != ErrorKind::BadInput || expected.empty()) throw;
      return Mismatch{0, "the device fails: " + printable(error.what())};
    }
    for (std::size_t i = got.size(); i-- > 0;) {
      if (got[i].bytes == expected[i].bytes) continue;
      const auto difference =
          runtime::tensor_difference(as_tensor(got[i]), as_tensor(expected[i]), tolerance_of(expected[i]));
      if (difference)
        return Mismatch{i, to_string(got[i].type) + " " + *difference, has_new_nan(got[i], expected[i])};
    }
    return std::nullopt;
  }

  Departure bisect(Mismatch found) {
    const Cuts cuts(graph_);
    Arrays sources;
    for (const ir::NodeId id : cuts.crossing(0)) {
      const auto* input = graph_[id].as<ir::op::Input>();
      sources.push_back(input != nullptr ? call_.inputs[input->index]
                                         : call_.states[graph_[id].as<ir::op::State>()->index]);
    }

    // The device agrees up to cut `low` and departs by `high`. One past the last cut stands for the real
    // plan.
    int low = 0;
    int high = cuts.count();
    Arrays at_low = sources;
    Arrays at_high;
    Progress progress("finding the operator", std::bit_width(static_cast<unsigned>(high)) + 1);
    for (; high - low > 1; progress.advance()) {
      const int middle = low + (high - low) / 2;
      Arrays at_middle = ir::interpret(cuts.part(low, middle), at_low);
      if (const auto nearer = mismatch(cuts.part(0, middle), sources, {}, at_middle)) {
        found = *nearer;
        high = middle;
        at_high = std::move(at_middle);
      } else {
        low = middle;
        at_low = std::move(at_middle);
      }
    }
    if (high == cuts.count()) {
      return {call_.describe(graph_[results_[found.result]].origin), found.text, found.makes_nan,
              Departure::Cause::Whole};
    }
    return {call_.describe(cuts.origin_before(high)), found.text, found.makes_nan,
            cause_in(cuts.part(low, high), at_low, at_high)};
  }

  Departure::Cause cause_in(const ir::Graph& culprit, const Arrays& operands, const Arrays& expected) {
    if (writes_a_place_twice(culprit, operands)) return Departure::Cause::RepeatedIndices;
    return mismatch(culprit, operands, {}, expected) ? Departure::Cause::Operator : Departure::Cause::Context;
  }

  /// Empty for a node that the program computes.
  std::string source_name(ir::NodeId id) const {
    const auto named = [](const char* kind, const ops::Variable* variable) {
      return variable == nullptr || variable->name.empty()
                 ? fmt::format("a {}", kind)
                 : fmt::format("the {} {}", kind, printable(variable->name));
    };
    if (const auto* input = graph_[id].as<ir::op::Input>()) return fmt::format("input {}", input->index);
    if (const auto* state = graph_[id].as<ir::op::State>()) {
      return named("buffer", &function_.variables.at(function_.states.at(state->index).index));
    }
    const auto* constant = graph_[id].as<ir::op::Constant>();
    if (constant == nullptr) return {};
    const auto& variables = function_.variables;
    const auto found = std::find_if(variables.begin(), variables.end(), [&](const ops::Variable& variable) {
      return variable.weight && variable.weight->identity == constant->weight->identity;
    });
    return named("weight", found == variables.end() ? nullptr : &*found);
  }

  /// Prefers a NaN that matters to one that the program goes on to mask, as a safe softmax does.
  std::optional<FirstNan> first_nan() const {
    std::vector<ir::NodeId> line = tracer_.nans_reaching(results_);
    const bool reaches_results = !line.empty();
    for (const FirstCall::Operator& call : call_.operators) {
      const auto has_nan = [&](ir::NodeId id) { return tracer_.has_nan(id); };
      if (line.empty() && std::any_of(call.results.begin(), call.results.end(), has_nan)) {
        line = tracer_.nans_reaching(call.results);
      }
    }
    if (line.empty()) return std::nullopt;

    const ir::Node& first = graph_[line.front()];
    const auto computed =
        std::find_if(line.begin(), line.end(), [&](ir::NodeId id) { return graph_[id].origin >= 0; });
    FirstNan nan{.culprit = call_.describe(computed == line.end() ? -1 : graph_[*computed].origin),
                 .source = source_name(line.front()),
                 .is_from_input = first.is<ir::op::Input>(),
                 .reaches_results = reaches_results};
    if (const std::vector<ir::NodeId> infinite = tracer_.infinities_reaching(first.operands);
        !infinite.empty()) {
      nan.infinity_from = source_name(infinite.front());
      if (nan.infinity_from.empty()) nan.infinity_from = call_.describe(graph_[infinite.front()].origin);
    }
    return nan;
  }

  const ops::Function& function_;
  const CompareOptions& options_;
  runtime::Tolerance default_tolerance_;
  FirstCall call_;
  ir::Graph& graph_ = call_.graph;
  GraphRunner runner_;
  NanTracer tracer_;
  /// The outputs, then the next states.
  std::vector<ir::NodeId> results_;
};

const char* advice_for(Departure::Cause cause) {
  switch (cause) {
    case Departure::Cause::Operator: return "It departs by itself too, on the interpreter's operands.";
    case Departure::Cause::Context:
      return "By itself, on the interpreter's operands, it agrees. Either rounding has built up before it, "
             "or a "
             "fused kernel is wrong, which INGOT_DISABLE=fusion would show.";
    case Departure::Cause::Whole:
      return "Only the whole method departs, no part of it; that points to work on weights or to a state's "
             "update.";
    case Departure::Cause::RepeatedIndices:
      return "Its indices repeat, so a device may keep any of the values for one place, as in PyTorch. Give "
             "inputs that make the indices distinct.";
  }
  return "";
}

}  // namespace

Comparison compare(const formats::Routine& routine, std::span<const Tensor> inputs,
                   const CompareOptions& options) {
  runtime::check_inputs(runtime::input_specs(routine), routine.function.sizes, inputs);
  return Comparer(routine, inputs, options).run();
}

std::string report(const Comparison& comparison, Device device) {
  std::string text;
  if (const auto& departure = comparison.departure) {
    text = fmt::format("{} first departs from the interpreter{} at {}\n  {}\n  {}\n", device.name(),
                       departure->makes_nan ? ", with a NaN," : "", departure->culprit, departure->difference,
                       advice_for(departure->cause));
  } else {
    text = fmt::format("{} agrees with the interpreter on the results of the method's {} operators\n",
                       device.name(), comparison.operator_count);
  }
  if (const auto& nan = comparison.nan) {
    text += nan->source.empty()
                ? fmt::format("the first NaN is made by {}\n", nan->culprit)
                : fmt::format("the first NaN comes from {}, through {}\n", nan->source, nan->culprit);
    if (!nan->infinity_from.empty())
      text += fmt::format("  Its operand holds an infinity from {}.\n", nan->infinity_from);
    text += nan->reaches_results ? "  It reaches the results in the interpreter, so no device is to blame.\n"
                                 : "  It reaches no result.\n";
  }
  return text;
}

ComparisonReport compare_with_interpreter(const std::string& path, const Method& method,
                                          const LoadOptions& options, std::span<const Tensor> inputs,
                                          std::optional<double> relative, std::optional<double> absolute) {
  const formats::Routine routine = read_routine(path, method.name(), options);
  const Comparison comparison = in_context(path + ": method " + method.name(), [&] {
    return compare(routine, inputs, {method.device(), options.precision, relative, absolute});
  });
  return {report(comparison, method.device()), comparison.found_fault()};
}

}  // namespace ingot::tools
