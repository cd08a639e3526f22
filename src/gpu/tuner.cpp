#include "gpu/tuner.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <limits>
#include <map>
#include <sstream>

#include "core/cancellation.h"
#include "core/disk_cache.h"
#include "core/fail.h"
#include "core/os.h"
#include "core/progress.h"
#include "core/switches.h"
#include "gpu/trial_feed.h"

namespace ingot::gpu {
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

/// What the cache knows of a group.
struct Finding {
  static constexpr unsigned kComplete = std::numeric_limits<unsigned>::max();
  std::size_t variant = 0;
  /// The budget that ran out before all variants were tried, or kComplete.
  unsigned seconds = 0;
};

Finding recall(const TuningGroup& group) {
  if (group.variant_names.size() == 1) return {0, Finding::kComplete};
  // The key covers the names, so a position means the same in every run.
  std::istringstream entry(disk_cache::find(kShelf, group.key).value_or(""));
  entry.imbue(std::locale::classic());
  Finding finding;
  const bool is_valid =
      entry >> finding.variant >> finding.seconds && finding.variant < group.variant_names.size();
  return is_valid ? finding : Finding{};
}

/// A short budget goes to the likeliest variants, and to more of them where a group takes more time.
std::vector<Trial> trials_for(const std::vector<TuningGroup>& groups, const std::vector<std::size_t>& open,
                              const Choices& choices) {
  std::vector<Trial> trials;
  for (const std::size_t group : open) {
    for (std::size_t variant = 0; variant < groups[group].variant_names.size(); ++variant) {
      if (variant != choices[group]) trials.push_back({group, variant});
    }
  }
  const auto lateness = [&](const Trial& trial) {
    return static_cast<double>(trial.variant) / std::sqrt(groups[trial.group].seconds);
  };
  std::stable_sort(trials.begin(), trials.end(),
                   [&](const Trial& a, const Trial& b) { return lateness(a) < lateness(b); });
  return trials;
}

/// Improves `choices`, and returns how many trials of each group were decided.
std::vector<std::size_t> hold_trials(const std::vector<TuningGroup>& groups, const std::vector<Trial>& trials,
                                     TuningTarget& target, Clock::time_point start,
                                     std::optional<std::chrono::seconds> budget, Choices& choices) {
  using Readiness = TuningTarget::Readiness;
  // A plan this short is mostly the cost of starting it, which no variant changes.
  constexpr double kShortestWorthTuning = 30;
  constexpr double kLeastSaving = 0.1;
  std::vector<std::size_t> decided(groups.size());
  // This waits for the weights, whose time is not the budget's.
  const Clock::time_point before_weights = Clock::now();
  const std::function<double()> whole = target.assemble(choices, {});
  start += Clock::now() - before_weights;
  // The first run is cold.
  for (int run = 0; run < 2; ++run) {
    if (whole() < kShortestWorthTuning) return decided;
  }
  const auto elapsed = [&] { return std::chrono::duration<double>(Clock::now() - start).count(); };
  std::string log = fmt::format("{:.2f} s: the first choices run\n", elapsed());
  std::map<Stretch, std::function<double()>> holders;

  TrialFeed feed(target, trials, budget ? start + *budget : Clock::time_point::max());
  // What was being compiled at the deadline has to be waited for anyway.
  const auto has_time = [&] { return !budget || Clock::now() < start + *budget + TrialFeed::kGrace; };
  Progress progress("tuning", trials.size());
  for (std::optional<TrialFeed::Item> item; has_time() && (item = feed.take()); progress.advance()) {
    stop_if_cancelled();
    const auto [group, variant] = item->trial;
    const std::vector<std::string>& names = groups[group].variant_names;
    if (item->readiness != Readiness::Late) ++decided[group];
    if (item->readiness == Readiness::Refused)
      log += fmt::format("group {}: {} was refused\n", group, names[variant]);
    if (item->readiness != Readiness::Ready) continue;
    Choices attempt = choices;
    attempt[group] = variant;
    const Stretch stretch = groups[group].stretch;
    std::function<double()>& holder = holders[stretch];
    if (!holder) holder = target.assemble(choices, stretch);
    std::function<double()> challenger = target.assemble(attempt, stretch);
    const double saved = saving(holder, challenger);
    log += fmt::format("group {}: {} saves {:.2f} us over {}\n", group, names[variant], saved,
                       names[choices[group]]);
    if (saved < kLeastSaving) continue;
    choices = std::move(attempt);
    holders = {{stretch, std::move(challenger)}};
  }
  if (is_dumping())
    dump("tuning.txt", log + fmt::format("{:.2f} s: {} trials were planned\n", elapsed(), trials.size()));
  return decided;
}

}  // namespace

std::optional<unsigned> forced_variant() { return number_setting("INGOT_VARIANT"); }

Choices tune(const std::vector<TuningGroup>& groups, TuningTarget& target, bool has_no_budget) {
  constexpr unsigned kSecondsInAYear = 365 * 24 * 3600;
  const unsigned seconds =
      has_no_budget ? kSecondsInAYear : number_setting("INGOT_TUNING_SECONDS").value_or(2);
  const Clock::time_point start = Clock::now();
  Choices choices;
  std::vector<std::size_t> open;
  for (const TuningGroup& group : groups) {
    const Finding finding = recall(group);
    if (finding.seconds < seconds) open.push_back(choices.size());
    choices.push_back(finding.variant);
  }
  target.settle(choices);
  std::erase_if(open,
                [&](std::size_t group) { return choices[group] >= groups[group].variant_names.size(); });
  if (open.empty()) return choices;

  const std::vector<std::size_t> decided =
      hold_trials(groups, trials_for(groups, open, choices), target, start,
                  has_no_budget ? std::nullopt : std::optional(std::chrono::seconds(seconds)), choices);
  for (const std::size_t group : open) {
    if (decided[group] == 0) continue;
    const bool is_complete = decided[group] + 1 == groups[group].variant_names.size();
    disk_cache::put(kShelf, groups[group].key,
                    fmt::format("{} {}", choices[group], is_complete ? Finding::kComplete : seconds));
  }
  return choices;
}

}  // namespace ingot::gpu
