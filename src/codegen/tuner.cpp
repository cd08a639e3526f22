#include "codegen/tuner.h"

#include <algorithm>
#include <charconv>

#include "core/disk_cache.h"
#include "core/fail.h"
#include "core/os.h"
#include "core/progress.h"
#include "core/switches.h"

namespace ingot::codegen {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::string_view kShelf = "tuning";

std::optional<unsigned> number_setting(const char* name) {
  const std::string given = os::environment(name);
  if (given.empty()) return std::nullopt;
  unsigned number = 0;
  const char* const end = given.data() + given.size();
  if (std::from_chars(given.data(), end, number).ptr != end)
    fail("{} is '{}'; set it to a whole number", name, given);
  return number;
}

double median(std::vector<double> samples) {
  const auto middle = samples.begin() + static_cast<std::ptrdiff_t>(samples.size() / 2);
  std::nth_element(samples.begin(), middle, samples.end());
  return *middle;
}

/// How many microseconds `challenger` saves. The two take turns, so that a drifting clock favours neither.
double saving(const std::function<double()>& holder, const std::function<double()>& challenger) {
  constexpr double kMicrosecondsPerDuel = 1000;
  constexpr int kFirstLook = 2;
  const int rounds = std::clamp(static_cast<int>(kMicrosecondsPerDuel / challenger()), 3, 7);
  std::vector<double> savings;
  for (int round = 0; round < rounds; ++round) {
    // Whichever goes second tends to be a little faster.
    const double first = holder();
    const double challenged = challenger() + challenger();
    savings.push_back((first + holder() - challenged) / 2);
    if (round + 1 == kFirstLook && *std::max_element(savings.begin(), savings.end()) < 0) break;
  }
  return median(savings);
}

/// Every group's second variant before any group's third, so that a short budget goes to the likeliest.
std::vector<Trial> trials_for(const std::vector<TuningGroup>& groups, const std::vector<std::size_t>& open) {
  std::vector<Trial> trials;
  for (const std::size_t group : open) {
    for (std::size_t variant = 1; variant < groups[group].variant_names.size(); ++variant)
      trials.push_back({group, variant});
  }
  std::stable_sort(trials.begin(), trials.end(),
                   [](const Trial& a, const Trial& b) { return a.variant < b.variant; });
  return trials;
}

void tune(const std::vector<TuningGroup>& groups, const std::vector<std::size_t>& open, TuningTarget& target,
          std::chrono::milliseconds budget, std::vector<std::size_t>& choices) {
  // A plan this short is mostly the cost of starting it, which no variant changes.
  constexpr double kShortestWorthTuning = 30;
  constexpr double kLeastSaving = 0.1;
  const Clock::time_point start = Clock::now();
  std::function<double()> holder = target.assemble(choices);
  if (std::min({holder(), holder(), holder()}) < kShortestWorthTuning) return;

  const std::vector<Trial> trials = trials_for(groups, open);
  const std::vector<bool> ready = target.prepare(trials, start + budget * 6 / 10);
  std::string log;
  Progress progress("tuning", trials.size());
  for (std::size_t i = 0; i < trials.size() && Clock::now() < start + budget; ++i, progress.advance()) {
    if (!ready[i]) continue;
    const auto [group, variant] = trials[i];
    std::vector<std::size_t> attempt = choices;
    attempt[group] = variant;
    std::function<double()> challenger = target.assemble(attempt);
    const double saved = saving(holder, challenger);
    log += fmt::format("group {}: {} saves {:.2f} us over {}\n", group, groups[group].variant_names[variant],
                       saved, groups[group].variant_names[choices[group]]);
    if (saved < kLeastSaving) continue;
    choices = std::move(attempt);
    holder = std::move(challenger);
  }
  if (is_dumping()) dump("tuning.txt", log + fmt::format("{} trials were planned\n", trials.size()));
}

}  // namespace

std::vector<std::size_t> choose_variants(const std::vector<TuningGroup>& groups, TuningTarget& target) {
  std::vector<std::size_t> choices(groups.size());
  if (const std::optional<unsigned> forced = number_setting("INGOT_VARIANT")) {
    for (std::size_t group = 0; group < groups.size(); ++group)
      choices[group] = *forced % groups[group].variant_names.size();
    return choices;
  }
  std::vector<std::size_t> open;
  for (std::size_t group = 0; group < groups.size(); ++group) {
    const std::vector<std::string>& names = groups[group].variant_names;
    if (names.size() == 1) continue;
    const auto known = std::find(names.begin(), names.end(), disk_cache::find(kShelf, groups[group].key));
    if (known == names.end()) {
      open.push_back(group);
    } else {
      choices[group] = known - names.begin();
    }
  }
  const std::chrono::milliseconds budget =
      std::chrono::seconds(number_setting("INGOT_TUNING_SECONDS").value_or(10));
  if (open.empty() || budget.count() == 0) return choices;
  tune(groups, open, target, budget, choices);
  for (const std::size_t group : open)
    disk_cache::put(kShelf, groups[group].key, groups[group].variant_names[choices[group]]);
  return choices;
}

}  // namespace ingot::codegen
