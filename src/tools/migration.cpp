#include "formats/pte/bundle.h"
#include "formats/pte/delegates.h"
#include "formats/pte/migrate.h"
#include "formats/pte/read_method.h"
#include "ingot_internal/inspection.h"
#include "runtime/checking.h"
#include "runtime/method.h"

namespace ingot::tools {
namespace {

/// One of the two files.
struct Version {
  Version(const formats::SharedBytes& content, const LoadOptions& options) : file(content), weights(file) {
    for (const std::string& path : options.data_files) weights.add_data_file(path);
  }

  formats::Routine callee(const formats::pte::Listing& listing, const formats::pte::Instruction& call) const {
    return formats::pte::read_delegate(file, listing, call, formats::pte::weight_finder(weights));
  }

  formats::pte::File file;
  formats::pte::NamedWeights weights;
};

class MigrationChecker {
 public:
  MigrationChecker(const formats::SharedBytes& before, const formats::SharedBytes& after,
                   const LoadOptions& options, bool with_xnnpack)
      : with_xnnpack_(with_xnnpack),
        before_(before, options),
        after_(after, options),
        device_(options.device.value_or(Device::cpu())),
        cases_(formats::pte::is_bundle(before.bytes) ? formats::pte::bundled_test_cases(before.bytes)
                                                     : std::vector<formats::pte::TestCase>()) {}

  std::optional<std::string> first_difference() {
    for (int method = 0; method < std::ssize(before_.file.method_names()); ++method) {
      if (const auto difference = compare_method(method)) {
        return fmt::format("method {}: {}", before_.file.method_names()[method], *difference);
      }
    }
    return std::nullopt;
  }

  int mps_count() const { return mps_count_; }
  int xnnpack_count() const { return xnnpack_count_; }

 private:
  std::optional<std::string> compare_method(int method) {
    const std::string& name = before_.file.method_names()[method];
    const formats::pte::Listing listing = before_.file.listing(method);
    const std::vector<formats::pte::Calls> calls = formats::pte::calls_by_delegate(listing);
    formats::pte::Calls migrated;
    for (int i = 0; i < std::ssize(listing.delegates); ++i) {
      if (!formats::pte::is_migrated(before_.file, listing.delegates[i], with_xnnpack_)) continue;
      ++(listing.delegates[i].backend == formats::pte::kXnnpackBackend ? xnnpack_count_ : mps_count_);
      migrated.insert(migrated.end(), calls[i].begin(), calls[i].end());
    }
    if (migrated.empty()) return std::nullopt;

    std::optional<formats::Routine> whole;
    try {
      whole = formats::pte::read_method(before_.file, before_.weights, method);
    } catch (const Error& error) {
      notice(fmt::format("method {} is compared delegate by delegate, as Ingot cannot run all of it: {}",
                         name, error.what()));
    }
    if (whole) return compare(*whole, formats::pte::read_method(after_.file, after_.weights, method), name);
    const formats::pte::Listing new_listing = after_.file.listing(method);
    for (const formats::pte::Instruction* call : migrated) {
      if (auto difference =
              compare(before_.callee(listing, *call), after_.callee(new_listing, *call), std::nullopt)) {
        return difference;
      }
    }
    return std::nullopt;
  }

  Method instantiate(const formats::Routine& routine) const {
    return runtime::make_method(
        "", "running it",
        std::make_shared<runtime::Planner>(routine, std::make_shared<runtime::ConstantCache>(device_),
                                           Precision::Default),
        {});
  }

  std::optional<std::string> compare(const formats::Routine& before, const formats::Routine& after,
                                     const std::optional<std::string>& method) const {
    Method old_method = instantiate(before);
    Method new_method = instantiate(after);
    const auto difference_on = [&](const std::vector<Tensor>& inputs) {
      old_method.reset_state();
      new_method.reset_state();
      const std::vector<Tensor> expected = old_method.run(inputs);
      return runtime::find_difference(new_method.run(inputs), expected,
                                      runtime::tolerance_for(before, Precision::Default));
    };
    for (const formats::pte::TestCase& test : cases_) {
      if (test.method != method) continue;
      if (auto difference = difference_on(test.inputs)) return difference;
    }
    try {
      return difference_on(runtime::sample_inputs(old_method.inputs(), 1));
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::BadInput) throw;
      return difference_on(runtime::sample_inputs(old_method.inputs(), 0));  // 1 was out of range as an index
    }
  }

  bool with_xnnpack_;
  Version before_;
  Version after_;
  Device device_;
  std::vector<formats::pte::TestCase> cases_;
  int mps_count_ = 0;
  int xnnpack_count_ = 0;
};

}  // namespace

Migration migrate_and_check(const std::string& path, const LoadOptions& options, bool with_xnnpack) {
  const formats::SharedBytes before = formats::pte::map_file(path);
  return in_context(path, [&] {
    Migration migration{formats::pte::migrate(before, with_xnnpack), before.bytes.size()};
    MigrationChecker checker(before, {migration.program, nullptr}, options, with_xnnpack);
    migration.difference = checker.first_difference();
    migration.mps_delegates = checker.mps_count();
    migration.xnnpack_delegates = checker.xnnpack_count();
    return migration;
  });
}

}  // namespace ingot::tools
