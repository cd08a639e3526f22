#include <algorithm>
#include <nlohmann/json.hpp>

#include "checkpoint/helpers.h"
#include "core/os.h"
#include "support/remote_memory.h"

namespace ingot::checkpoint {
namespace {

struct CorpusCase {
  std::string folder;
  std::string path;
  nlohmann::json facts;
};

std::vector<CorpusCase> corpus_cases(const std::string& pattern) {
  std::vector<CorpusCase> cases;
  for (const auto& path :
       os::matching_paths(testing::shared_dir() + "/checkpoints/" + pattern + "/case.json")) {
    const std::string folder = path.substr(0, path.rfind('/') + 1);
    const auto facts = nlohmann::json::parse(file_content(path));
    cases.push_back({folder, folder + facts["file"].get<std::string>(), facts});
  }
  return cases;
}

std::string lower_case(std::string text) {
  for (char& letter : text) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return text;
}

void expect_sharing(const CorpusCase& test, const std::map<std::string, Tensor>& tensors) {
  if (test.folder.ends_with("neg_and_conj_bits/")) return;  // applying a sign makes a copy
  for (const auto& group : test.facts.value("shared", nlohmann::json::array())) {
    for (const auto& name : group)
      EXPECT_EQ(tensors.at(name).storage(), tensors.at(group[0]).storage()) << name;
  }
}

TEST(Corpus, EveryCaseLoadsAndConvertsBitForBit) {
  const std::vector<CorpusCase> cases = corpus_cases("*");
  if (cases.empty()) GTEST_SKIP() << "the shared corpus is absent";
  const ScratchFolder scratch;
  testing::RemoteMemory remote;
  for (const CorpusCase& test : cases) {
    SCOPED_TRACE(test.path);
    const auto expected = bits_of(File::open(test.folder + "expected.safetensors").load_tensors());
    const File file = File::open(test.path);
    for (const LoadOptions& options :
         {LoadOptions{}, LoadOptions{.mmap = true}, LoadOptions{remote.device()}}) {
      const auto tensors = file.load_tensors(options);
      EXPECT_EQ(bits_of(tensors), expected);
      expect_sharing(test, tensors);
      for (const auto& [name, bits] : expected)
        EXPECT_EQ(bits_of(file.load_tensor(name, options)), bits) << name;
    }
    for (const char* name : {"out.safetensors", "out.pt"}) {
      convert(file, scratch.path(name));
      EXPECT_EQ(bits_of(File::open(scratch.path(name)).load_tensors()), expected) << name;
    }
    const File converted = File::open(scratch.path("out.pt"));
    expect_sharing(test, converted.load_tensors());
    if (!test.facts["locations"].empty()) {
      EXPECT_EQ(converted.other_values(), file.other_values());
      for (const TensorInfo& info : file.tensors()) {
        EXPECT_THAT(test.facts["locations"].get<std::vector<std::string>>(), Contains(info.location));
      }
    }
  }
}

TEST(Corpus, EveryRefusalNamesItsCause) {
  const std::vector<CorpusCase> cases = corpus_cases("refuse/*");
  if (cases.empty()) GTEST_SKIP() << "the shared corpus is absent";
  for (const CorpusCase& test : cases) {
    std::string message = refusal_of(test.path);
    for (std::size_t at = 0; (at = message.find(test.folder)) != std::string::npos;) {
      message.erase(at, test.folder.size());
    }
    const auto words = test.facts["message_has_one_of"].get<std::vector<std::string>>();
    EXPECT_TRUE(std::any_of(words.begin(), words.end(),
                            [&](const std::string& word) {
                              return lower_case(message).find(lower_case(word)) != std::string::npos;
                            }))
        << test.path << ": " << message;
  }
}

}  // namespace
}  // namespace ingot::checkpoint
