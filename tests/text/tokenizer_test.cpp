// python/tests/test_tokenizer.py compares the ids with those of the `tokenizers` package.
#include "text/tokenizer/tokenizer.h"

#include <gmock/gmock.h>

#include "text/tokenizer/unicode.h"

namespace ingot::text {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

constexpr const char* kPairs =
    R"({"vocab": {"a": 0, "aa": 1, "<": 2, ">": 3, "<a": 4, "<a>": 5, "_": 6}, "merges": ["a a", "< a", "<a >"]})";

Tokenizer with_parts(const std::string& parts, const std::string& model = kPairs) {
  return Tokenizer::parse("{" + parts + R"("model": )" + model + "}");
}

TEST(TokenizerFile, IsRefusedWithTheCause) {
  const auto refusal = [](const char* reason) { return ThrowsMessage<Error>(HasSubstr(reason)); };
  EXPECT_THAT([] { Tokenizer::parse("\n\x0E\n\x05<unk>"); },
              refusal("reading a tokenizer.json: parse error"));
  EXPECT_THAT([] { Tokenizer::parse("{}"); }, refusal("'model' not found"));
  EXPECT_THAT([] { Tokenizer::parse(std::string(1 << 20, '[') + std::string(1 << 20, ']')); },
              refusal("array"));
  EXPECT_THAT([] { with_parts("", R"({"vocab": {"a": 2000000000}, "merges": []})"); },
              refusal("an id must be"));
  EXPECT_THAT([] { with_parts("", R"({"vocab": {"a": 0}, "merges": ["a b"]})"); }, refusal("merge 0 needs"));
  EXPECT_THAT([] { with_parts(R"("pre_tokenizer": {"type": "UnicodeScripts"},)"); },
              refusal("\"UnicodeScripts\" is not supported"));
  EXPECT_THAT(
      [] { with_parts(R"("normalizer": {"type": "Replace", "pattern": {"Regex": "("}, "content": ""},)"); },
      refusal("pattern cannot be read"));
}

TEST(TokenizerFile, CannotMakeATextExplode) {
  const std::string step = R"({"type": "Replace", "pattern": {"String": "a"}, "content": "aaaaaaaa"})";
  std::string steps = step;
  for (int i = 0; i < 20; ++i) steps += "," + step;
  const Tokenizer tokenizer =
      with_parts(R"("normalizer": {"type": "Sequence", "normalizers": [)" + steps + "]},");
  EXPECT_THAT([&] { tokenizer.encode("a"); }, ThrowsMessage<Error>(HasSubstr("64 times as long")));
}

TEST(Encoding, TakesAWordOfAnyLength) {
  constexpr std::size_t kPairCount = 100'000;
  EXPECT_EQ(with_parts("").encode(std::string(2 * kPairCount, 'a')), std::vector<TokenId>(kPairCount, 1));
}

TEST(Encoding, GivesNoSpecialTokenForPlainText) {
  const std::string special =
      R"("added_tokens": [{"id": 5, "content": "<a>", "special": true, "normalized": )";
  const std::string longer =
      R"("normalizer": {"type": "Replace", "pattern": {"String": " "}, "content": "___"},)";
  const std::string scores =
      R"({"vocab": [["a", -1], ["aa", -1], ["<", -1], [">", -1], ["<a", -1], ["<a>", 0], [" ", -1], ["_", -1]]})";
  for (const std::string& parts : {special + "false}],", special + "true}],", longer + special + "true}],"}) {
    for (const std::string& model : {std::string(kPairs), scores}) {
      const Tokenizer tokenizer = with_parts(parts, model);
      const auto count = [&](std::span<const Stretch> plain) {
        return std::ranges::count(implementation_of(tokenizer).encode("  <a>  <a><a>", plain), 5);
      };
      EXPECT_EQ(count({}), 3);
      EXPECT_EQ(count(std::array{Stretch{5, 10}}), 2) << parts;
    }
  }
}

TEST(Characters, AreTakenOnlyOnceTheyAreWhole) {
  std::string bytes = "a\xF0\x9F\x99";
  EXPECT_EQ(take_characters(bytes, false), "a");
  bytes += "\x82\xFF\xE2\x82";
  EXPECT_EQ(take_characters(bytes, false), "\U0001F642\uFFFD");
  EXPECT_EQ(take_characters(bytes, true), "\uFFFD");
  EXPECT_EQ(bytes, "");
}

}  // namespace
}  // namespace ingot::text
