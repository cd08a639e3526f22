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

  formats::Routine delegate(int method, std::size_t index) const {
    return formats::pte::read_delegate(file, weights, file.delegates(method)[index]);
  }

  formats::pte::File file;
  formats::pte::NamedWeights weights;
};

class MigrationChecker {
 public:
  MigrationChecker(const formats::SharedBytes& before, const formats::SharedBytes& after,
                   const LoadOptions& options)
      : before_(before, options),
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

  int delegate_count() const { return delegate_count_; }

 private:
  std::optional<std::string> compare_method(int method) {
    const std::string& name = before_.file.method_names()[method];
    std::vector<std::size_t> migrated;
    const auto delegates = before_.file.delegates(method);
    for (std::size_t i = 0; i < delegates.size(); ++i) {
      if (formats::pte::holds_mps_blob(before_.file, delegates[i])) migrated.push_back(i);
    }
    if (migrated.empty()) return std::nullopt;
    delegate_count_ += static_cast<int>(migrated.size());

    std::optional<formats::Routine> whole;
    try {
      whole = formats::pte::read_method(before_.file, before_.weights, method);
    } catch (const Error& error) {
      notice(fmt::format("method {} is compared delegate by delegate, as Ingot cannot run all of it: {}",
                         name, error.what()));
    }
    if (whole) return compare(*whole, formats::pte::read_method(after_.file, after_.weights, method), name);
    for (const std::size_t index : migrated) {
      if (auto difference =
              compare(before_.delegate(method, index), after_.delegate(method, index), std::nullopt)) {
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

  Version before_;
  Version after_;
  Device device_;
  std::vector<formats::pte::TestCase> cases_;
  int delegate_count_ = 0;
};

}  // namespace

Migration migrate_and_check(const std::string& path, const LoadOptions& options) {
  const formats::SharedBytes before = formats::pte::map_file(path);
  return in_context(path, [&] {
    Migration migration{formats::pte::migrate(before), before.bytes.size()};
    MigrationChecker checker(before, {migration.program, nullptr}, options);
    migration.difference = checker.first_difference();
    migration.mps_delegates = checker.delegate_count();
    return migration;
  });
}

}  // namespace ingot::tools
