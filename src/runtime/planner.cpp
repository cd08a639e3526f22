#include "runtime/planner.h"

#include <algorithm>

#include "core/limits.h"
#include "runtime/precision.h"

namespace ingot::runtime {
namespace {

/// Only a method that needs a plan for each value of a size comes near this.
constexpr std::size_t kMostPlans = 2 * limits::kPreparedRanges;

const Answer* answer_to(ops::Question question, std::span<const Answer> answers) {
  const auto found = std::find_if(answers.begin(), answers.end(),
                                  [&](const Answer& answer) { return answer.question == question; });
  return found == answers.end() ? nullptr : &*found;
}

}  // namespace

std::optional<std::vector<int64_t>> RangePlan::sizes_in(std::span<const TensorType> inputs,
                                                        std::span<const Answer> answers) const {
  std::vector<int64_t> sizes;
  for (const SymbolSource& source : sources) {
    const Answer* const answer = source.input < 0 ? answer_to(source.question, answers) : nullptr;
    if (source.input < 0 && answer == nullptr) return std::nullopt;
    sizes.push_back(answer != nullptr
                        ? answer->bits
                        : (inputs[source.input].shape[source.dim] - source.offset) / source.scale);
  }
  const auto has_type = [&](const TensorType& given, const ValueType& planned) {
    return given == planned.at(sizes);
  };
  const std::vector<ValueType>& planned = graph->plan.inputs;
  const bool serves = domain.admits(sizes) &&
                      std::equal(inputs.begin(), inputs.end(), planned.begin(), planned.end(), has_type);
  return serves ? std::optional(std::move(sizes)) : std::nullopt;
}

Planner::Planner(formats::Routine routine, std::shared_ptr<ConstantCache> constants, Precision precision,
                 bool may_cut, std::optional<passes::KeyLimit> key_limit)
    : routine_(std::move(routine)),
      constants_(std::move(constants)),
      precision_(precision_on(device(), routine_, precision)),
      may_cut_(may_cut),
      key_limit_(key_limit) {}

std::optional<Planner::Match> Planner::find(std::span<const TensorType> inputs,
                                            std::span<const Answer> answers) {
  const std::scoped_lock lock(listing_);
  for (const bool wants_probe : {false, true}) {
    for (auto entry = plans_.begin(); entry != plans_.end(); ++entry) {
      const RangePlan& plan = **entry;
      if (plan.question.has_value() != wants_probe ||
          (wants_probe && answer_to(*plan.question, answers) != nullptr))
        continue;
      if (std::optional<std::vector<int64_t>> sizes = plan.sizes_in(inputs, answers)) {
        plans_.splice(plans_.begin(), plans_, entry);
        return Match{plans_.front(), std::move(*sizes)};
      }
    }
  }
  return std::nullopt;
}

Planner::Match Planner::make(std::span<const TensorType> inputs, const std::vector<Answer>& answers,
                             const std::function<void(Match probe)>& run_probe) {
  const std::scoped_lock lock(compiling_);
  if (std::optional<Match> made_meanwhile = find(inputs, answers)) return std::move(*made_meanwhile);
  if (regions_) throw ops::NeedsRegions();
  const auto prober = [&](const CallSymbols& symbols, ir::Graph graph, ops::Question question) {
    if (answer_to(question, answers) == nullptr) run_probe(compile(symbols, std::move(graph), question));
    return answer_to(question, answers)->bits;
  };
  LoweredCall call = lower_for_range(routine_.function, inputs, device().backend().capabilities(), prober,
                                     {.has_regions = may_cut_});
  return compile(call.symbols, std::move(call.graph), std::nullopt);
}

Planner::Match Planner::compile(const CallSymbols& symbols, ir::Graph graph,
                                std::optional<ops::Question> question) {
  passes::Options pass_options = pass_options_for(precision_);
  pass_options.key_limit = key_limit_;
  std::shared_ptr<const CompiledGraph> compiled =
      compile_graph(std::move(graph), symbols.trace(), *constants_, pass_options,
                    {.allow_tf32 = precision_ == Precision::TF32,
                     .rounds_activations = precision_ == Precision::Int8,
                     .prepares = prepares_});
  // Compiling adds guards, so the domain is taken last.
  const auto plan = std::make_shared<const RangePlan>(
      RangePlan{std::move(compiled), symbols.sources(), symbols.trace()->domain(), question});
  const std::scoped_lock lock(listing_);
  plans_.push_front(plan);
  if (plans_.size() > kMostPlans) plans_.pop_back();
  return {plan, symbols.trace()->traced_values()};
}

void Planner::set_preparing(bool prepares) {
  const std::scoped_lock lock(compiling_, listing_);
  prepares_ = prepares;
  if (prepares) plans_.clear();
  if (!regions_) return;
  for (const std::shared_ptr<Planner>& piece : regions_->planners) piece->set_preparing(prepares);
}

int Planner::plan_count() {
  const std::scoped_lock lock(compiling_, listing_);
  auto count = static_cast<int>(plans_.size());
  if (!regions_) return count;
  for (const std::shared_ptr<Planner>& piece : regions_->planners) count += piece->plan_count();
  return count;
}

const Planner::Regions& Planner::regions() {
  const std::scoped_lock lock(compiling_);
  if (regions_) return *regions_;
  Regions cut{ops::cut_into_regions(routine_.function)};
  for (ops::Piece& piece : cut.outline.pieces) {
    cut.planners.push_back(std::make_shared<Planner>(formats::Routine{std::move(piece.function)}, constants_,
                                                     precision_, /*may_cut=*/false));
    cut.planners.back()->set_preparing(prepares_);
  }
  regions_ = std::make_unique<const Regions>(std::move(cut));
  return *regions_;
}

}  // namespace ingot::runtime
