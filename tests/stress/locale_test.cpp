#include <gmock/gmock.h>

#include <clocale>
#include <filesystem>
#include <locale>
#include <set>

#include "core/fail.h"
#include "formats/npy/npy.h"
#include "ingot/checkpoint.h"
#include "support/each_device.h"
#include "support/paths.h"
#include "support/scoped_variable.h"
#include "support/scratch.h"

namespace ingot::testing {
namespace {

/// With what a shell, a glob and a format string would each take for their own.
constexpr std::string_view kOddName = "mödèl 模型 [1] *{0} %s's";

/// Turkish has a decimal comma, points between thousands, and an I whose lower case is not i.
class TurkishLocale {
 public:
  TurkishLocale() {
    if (std::system(fmt::format("localedef -i tr_TR -f ISO-8859-9 '{}'", folder_.path("tr")).c_str()) != 0)
      return;
    const ScopedVariable path("LOCPATH", folder_.path());
    is_set_ = std::setlocale(LC_ALL, "tr") != nullptr;
    if (is_set_) std::locale::global(std::locale(std::locale::classic(), new Punctuation));
  }
  TurkishLocale(const TurkishLocale&) = delete;
  TurkishLocale& operator=(const TurkishLocale&) = delete;
  ~TurkishLocale() { std::locale::global(std::locale::classic()); }

  bool is_set() const { return is_set_; }

 private:
  /// The same for streams. The C library leaks when it makes a whole locale of LOCPATH's.
  struct Punctuation : std::numpunct<char> {
    char do_decimal_point() const override { return ','; }
    char do_thousands_sep() const override { return '.'; }
    std::string do_grouping() const override { return "\3"; }
  };

  ScratchFolder folder_;
  bool is_set_ = false;
};

class Surroundings : public EachDevice {
 protected:
  struct Observations {
    std::vector<std::string> results;
    /// Plans and kernel sources.
    std::set<std::string> texts;
  };

  /// Runs programs and rewrites checkpoints, with every file in a new folder of this name.
  static Observations observe(std::string_view folder_name) {
    const ScratchFolder scratch;
    const std::string folder = scratch.path(folder_name);
    os::create_directories(folder);
    const auto copied = [&](const std::string& path) {
      return scratch.write(fmt::format("{0}/{0}{1}", folder_name, path.substr(path.rfind('.'))),
                           file_content(path));
    };
    const ScopedVariable variables[] = {
        {"INGOT_CACHE_DIR", folder + "/cache"}, {"INGOT_DUMP", folder + "/dump"}, {"INGOT_VARIANT", "0"}};

    Observations seen;
    for (const char* name : {"mps/activations", "plain/external_weights"}) {
      const ProgramCase test = frozen_case(name);
      LoadOptions options{.device = device()};
      for (const std::string& path : test.data_files) options.data_files.push_back(copied(path));
      std::vector<Tensor> inputs = test.inputs();
      inputs[0] = formats::npy::load(copied(test.folder + "/input0.npy"));
      const std::vector<Tensor> outputs = Program::load(copied(test.model()), options).method().run(inputs);
      EXPECT_EQ(runtime::find_difference(outputs, test.expected(), test.tolerance), std::nullopt) << name;
      for (const std::string& bytes : bytes_of_each(outputs)) seen.results.push_back(bytes);
    }

    const auto original = checkpoint::File::open(copied(test_data_dir() + "/checkpoints/sample.pt"));
    seen.results.insert(seen.results.end(), original.other_values().begin(), original.other_values().end());
    checkpoint::convert(original, folder + "/model.safetensors");
    seen.results.push_back(file_content(folder + "/model.safetensors"));
    checkpoint::convert(checkpoint::File::open(folder), folder + "/again.pt");
    seen.results.push_back(file_content(folder + "/again.pt"));
    seen.results.push_back(formats::npy::header(DType::Float32, {1'234'567}));

    for (const auto& entry : std::filesystem::directory_iterator(folder + "/dump")) {
      const std::string path = entry.path();
      if (path.ends_with(".comp") || path.ends_with(".cu") || path.ends_with("plan.txt"))
        seen.texts.insert(file_content(path));
    }
    return seen;
  }

  /// `odd` must have been made first. A device may keep kernels, and then writes fewer sources the next time.
  static void expect_as_usual(const Observations& odd) {
    const Observations usual = observe("plain");
    EXPECT_TRUE(odd.results == usual.results);
    EXPECT_FALSE(usual.texts.empty());
    EXPECT_TRUE(std::includes(odd.texts.begin(), odd.texts.end(), usual.texts.begin(), usual.texts.end()));
  }
};

TEST_P(Surroundings, OddPathsChangeNothing) { expect_as_usual(observe(kOddName)); }

TEST_P(Surroundings, ALocaleChangesNothing) {
  Observations turkish;
  {
    const TurkishLocale locale;
    if (!locale.is_set())
      GTEST_SKIP() << "localedef cannot make the Turkish locale; install the package locales";
    ASSERT_EQ(std::to_string(0.5), "0,500000");
    ASSERT_EQ((std::ostringstream() << 1234.5).str(), "1.234,5");
    turkish = observe(kOddName);
  }
  expect_as_usual(turkish);
}

INGOT_INSTANTIATE_ON(Surroundings, "cpu", "cuda", "vulkan");

}  // namespace
}  // namespace ingot::testing
