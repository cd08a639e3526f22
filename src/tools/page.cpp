#include <algorithm>
#include <unordered_map>

#include "core/os.h"
#include "core/progress.h"
#include "ingot_internal/text.h"
#include "ops/lower.h"
#include "runtime/kernel_profile.h"
#include "runtime/precision.h"
#include "runtime/signature.h"
#include "tools/dataflow.h"
#include "tools/json.h"
#include "tools/summary.h"

namespace ingot::tools {
namespace {

constexpr std::string_view kPageMarkup =
#include "page/page.html.inc"
    ;
constexpr std::string_view kPageStyle =
#include "page/page.css.inc"
    ;
constexpr std::string_view kPageScript =
#include "page/page.js.inc"
    ;

struct PlannedMethod {
  schedule::Plan plan;
  /// A call that was never lowered, as in a branch that cannot be taken, has no origin.
  std::unordered_map<const ops::Call*, int> origins;
};

PlannedMethod plan_method(const formats::Routine& routine, Device device) {
  std::vector<ValueType> types;
  for (const TensorSpec& spec : runtime::input_specs(routine)) types.emplace_back(spec.dtype, spec.shape);
  PlannedMethod planned;
  ir::Graph graph = ops::lower(routine.function, types,
                               {.observer = [&](const ops::Call& call, int origin, auto /*results*/) {
                                 planned.origins[&call] = origin;
                               }});
  const Precision precision = runtime::precision_on(device, routine, Precision::Default);
  const Capabilities& capabilities = device.backend().capabilities();
  graph = passes::optimize(std::move(graph), capabilities, runtime::pass_options_for(precision));
  planned.plan = schedule::make_plan(graph, capabilities);
  return planned;
}

std::string argument_text(const ops::Argument& argument, const ops::Function& function) {
  struct Printer {
    const ops::Function& function;
    std::string operator()(std::monostate /*none*/) const { return "None"; }
    std::string operator()(bool flag) const { return flag ? "True" : "False"; }
    std::string operator()(int64_t number) const { return std::to_string(number); }
    std::string operator()(double number) const { return fmt::format("{:g}", number); }
    std::string operator()(const std::string& text) const { return '"' + text + '"'; }
    std::string operator()(ops::VariableId id) const {
      return to_string(function.variables.at(id.index).type);
    }
    std::string operator()(const std::vector<ops::Argument>& list) const {
      std::vector<std::string> items;
      items.reserve(list.size());
      for (const ops::Argument& item : list) items.push_back(std::visit(*this, item.value));
      return '[' + joined(items) + ']';
    }
  };
  return std::visit(Printer{function}, argument.value);
}

Json variables_json(const std::vector<const ops::Variable*>& variables) {
  Json list = Json::array();
  for (const ops::Variable* variable : variables) {
    Json& item = list.emplace_back();
    item["type"] = to_string(variable->type) + (variable->dynamic ? " at most" : "");
    item["bytes"] = variable->type.byte_count();
    if (!variable->name.empty()) item["name"] = variable->name;
  }
  return list;
}

Json step_json(const FlowStep& step, const formats::pte::MethodRoutine& routine,
               const PlannedMethod& planned) {
  constexpr std::array kKinds{"input", "buffer", "call", "output", "update"};
  Json node;
  node["kind"] = kKinds[static_cast<int>(step.kind)];
  node["operands"] = step.operands;
  node["results"] = variables_json(step.results);
  node["weights"] = variables_json(step.weights);
  if (step.call == nullptr) {
    node["position"] = step.position;
    return node;
  }
  node["name"] = step.call->name;
  node["overload"] = step.call->overload;
  node["module"] = step.call->origin;
  node["arguments"] = Json::array();
  for (const ops::Argument& argument : step.call->arguments)
    node["arguments"].push_back(argument_text(argument, routine.function));
  if (step.depth > 0) node["depth"] = step.depth;
  if (!step.depends_on_inputs) node["fixed"] = true;
  if (step.delegate >= 0) node["delegate"] = routine.delegates[step.delegate].index;
  if (const auto origin = planned.origins.find(step.call); origin != planned.origins.end())
    node["origin"] = origin->second;
  return node;
}

Json plan_json(const schedule::Plan& plan) {
  constexpr std::array kKinds{"input", "output", "state", "weight", "temporary"};
  Json buffers = Json::array();
  for (const schedule::Buffer& buffer : plan.buffers) {
    Json& item = buffers.emplace_back();
    item["kind"] = kKinds[static_cast<int>(buffer.kind)];
    item["type"] = to_string(TensorType{buffer.dtype, {buffer.element_count}});
    item["bytes"] = buffer.byte_count().traced();
    item["offset"] = plan.memory.offsets[buffers.size() - 1];
  }
  Json kernels = Json::array();
  for (const schedule::Kernel& kernel : plan.kernels) {
    const KernelProfile profile = runtime::describe_kernel(plan, kernel);
    Json& item = kernels.emplace_back();
    item["kind"] = profile.kind;
    item["extents"] = profile.extents;
    item["bytes"] = profile.bytes;
    item["flops"] = profile.flops;
    item["stage"] = kernel.stage;
    item["origins"] = kernel.origins;
    item["reads"] = kernel.buffers_read();
    item["writes"] = kernel.buffers_written();
  }
  Json json;
  json["buffers"] = std::move(buffers);
  json["kernels"] = std::move(kernels);
  json["arena_bytes"] = plan.memory.arena_bytes;
  json["peak_live_bytes"] = plan.memory.peak_live_bytes;
  return json;
}

/// As much as can be said: a method that cannot be planned still has its graph.
Json method_json(const formats::pte::File& file, const formats::pte::NamedWeights& weights, int index,
                 const MethodSummary& summary, Device device) {
  Json method;
  method["name"] = summary.name;
  method["problems"] = summary.problems;
  method["nodes"] = Json::array();
  method["delegates"] = Json::array();
  for (const DelegateSummary& delegate : summary.delegates) {
    Json& item = method["delegates"].emplace_back();
    item["backend"] = delegate.backend;
    item["bytes"] = delegate.blob_bytes;
  }
  const auto attempt = [&](const auto& work) {
    try {
      work();
    } catch (const Error& error) {
      if (method["problems"].empty()) method["problems"].push_back(error.what());
    }
  };
  attempt([&] {
    const formats::pte::MethodRoutine routine = formats::pte::outline_method(file, weights, index);
    PlannedMethod planned;
    attempt([&] {
      planned = plan_method(routine, device);
      method["plan"] = plan_json(planned.plan);
    });
    for (const FlowStep& step : dataflow_of(routine))
      method["nodes"].push_back(step_json(step, routine, planned));
  });
  return method;
}

/// Without a "<", no name can end the element that holds the data.
std::string safe_in_script(const std::string& json) {
  std::string safe;
  for (const char character : json) {
    if (character == '<') {
      safe += "\\u003c";
    } else {
      safe += character;
    }
  }
  return safe;
}

std::string page_of(const formats::pte::File& file, const std::string& title, Device device) {
  const std::vector<MethodSummary> summaries = summarize(file);
  formats::pte::NamedWeights weights(file);
  weights.stand_in_for_missing();
  Json data;
  data["title"] = title;
  data["device"] = device.name();
  data["methods"] = Json::array();
  Progress progress("planning", summaries.size());
  for (int i = 0; i < std::ssize(summaries); ++i, progress.advance()) {
    data["methods"].push_back(method_json(file, weights, i, summaries[i], device));
  }
  return fmt::format(fmt::runtime(kPageMarkup), fmt::arg("style", kPageStyle),
                     fmt::arg("script", kPageScript), fmt::arg("data", safe_in_script(to_text(data))));
}

}  // namespace

std::string html_page(const std::string& path, Device device) {
  const formats::SharedBytes content = formats::pte::map_file(path);
  const std::string title = path.substr(os::folder_of(path).size());
  return in_context(path, [&] { return page_of(formats::pte::File(content), title, device); });
}

}  // namespace ingot::tools
