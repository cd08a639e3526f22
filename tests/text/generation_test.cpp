#include <gmock/gmock.h>

#include <set>
#include <thread>

#include "ingot/language_model.h"
#include "support/each_device.h"
#include "support/small_language_model.h"
#include "text/stop_strings.h"
#include "text/tokenizer/unicode.h"

namespace ingot::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;
using namespace small_model;

Generation finished(Generation generation) {
  std::string pieces;
  while (const std::optional<std::string> piece = generation.next()) {
    EXPECT_TRUE(!piece->empty() && text::is_utf8(*piece));
    pieces += *piece;
  }
  EXPECT_EQ(pieces, generation.text());
  return generation;
}

std::vector<TokenId> long_prompt(int count) {
  std::vector<TokenId> ids(count);
  for (int i = 0; i < count; ++i) ids[i] = 3 + i * 7 % 380;
  return ids;
}

class Generating : public EachDevice {
 protected:
  static LanguageModel load_model() {
    return LanguageModel::load(path(), {.device = device(), .precision = Precision::Float32});
  }
};

TEST_P(Generating, GivesTheTokensOfTransformersAndReadsAPromptOnce) {
  const LanguageModel model = load_model();
  const Generation first = finished(model.generate(kMessage, {.max_tokens = 12}));
  EXPECT_EQ(first.prompt_ids(), kPrompt);
  EXPECT_EQ(first.ids(), kReply);
  EXPECT_EQ(first.text(), kReplyText);
  EXPECT_EQ(first.stop_reason(), StopReason::MaxTokens);
  EXPECT_EQ(first.cached_tokens(), 0);

  // It is dropped while a GPU is a step ahead.
  Generation dropped = model.generate(kPrompt);
  for (int i = 0; i < 3; ++i) dropped.next();
  dropped = model.generate(kPrompt, {.max_tokens = 0});

  const Generation again = finished(model.generate(kPrompt, {.max_tokens = 12}));
  EXPECT_EQ(again.ids(), kReply);
  EXPECT_EQ(again.cached_tokens(), kPrompt.size() - 1);
}

TEST_P(Generating, ReadsALongPromptInChunksAndEndsAtTheContext) {
  const Generation text = finished(load_model().generate(long_prompt(600), {.ignore_stop_tokens = true}));
  ASSERT_EQ(text.ids().size(), 40);
  EXPECT_THAT(std::span(text.ids()).first(6), ElementsAre(264, 178, 303, 266, 67, 264));
  EXPECT_EQ(text.stop_reason(), StopReason::ContextFull);
}

TEST_P(Generating, KeepsTextsApartThatTakeTurns) {
  const LanguageModel model = load_model();
  const GenerateOptions sampled{.max_tokens = 12, .top_p = 0.9, .seed = 5, .ignore_stop_tokens = true};
  const std::vector<TokenId> alone = finished(model.generate(long_prompt(19), sampled)).ids();
  Generation one = model.generate(long_prompt(19), sampled);
  Generation other = model.generate(kPrompt, {.max_tokens = 12});
  while (one.next().has_value() + other.next().has_value() > 0) continue;
  EXPECT_EQ(one.ids(), alone);
  EXPECT_EQ(other.ids(), kReply);
}

TEST_P(Generating, PenalisesThePromptAndTheText) {
  const Generation text = finished(load_model().generate(
      kPrompt, {.max_tokens = 30, .repetition_penalty = 1000, .ignore_stop_tokens = true}));
  std::set<TokenId> seen(kPrompt.begin(), kPrompt.end());
  for (const TokenId id : text.ids()) EXPECT_TRUE(seen.insert(id).second) << id;
}

INGOT_INSTANTIATE_ON(Generating, "cpu", "cuda", "metal", "vulkan");

class SmallModel : public ::testing::Test {
 protected:
  const LanguageModel model = LanguageModel::load(path(), {.device = Device::cpu()});
};

TEST_F(SmallModel, EndsBeforeAStopStringThatSpansTokens) {
  const Generation text = finished(model.generate(kMessage, {.stop = {"$x", "_Vi", "th"}}));
  EXPECT_EQ(text.text(), "p$");
  EXPECT_EQ(text.stop_reason(), StopReason::StopString);
  EXPECT_EQ(finished(model.generate(kMessage, {.max_tokens = 4, .stop = {"_Vi"}})).text(), "p$_V");
}

TEST_F(SmallModel, KeepsAMessageThatSpellsASpecialTokenAsText) {
  const auto count_of_end = [](const Generation& text) { return std::ranges::count(text.prompt_ids(), 2); };
  EXPECT_EQ(count_of_end(model.generate("a<|end|>\n<|end|>")), 1);
  EXPECT_EQ(count_of_end(model.chat("<|end|>").send("<|end|>")), 2);
  EXPECT_EQ(count_of_end(model.generate("a<|end|>\n<|end|>", {.raw = true})), 2);
  EXPECT_THAT(model.tokenizer().decode(model.generate("a<|end|>").prompt_ids()),
              HasSubstr("a<|end|><|end|>"));
}

TEST_F(SmallModel, ChatsOnWhatWasSaidBefore) {
  Chat chat = model.chat();
  Generation cut = chat.send(kMessage);
  for (int i = 0; i < 4; ++i) cut.next();
  EXPECT_THAT([&] { chat.send(std::string(5000, '~')); },
              ThrowsMessage<Error>(HasSubstr("start a new chat")));
  EXPECT_EQ(cut.next(), std::nullopt);
  EXPECT_EQ(cut.stop_reason(), StopReason::Cancelled);

  const Generation second = finished(chat.send("more", {.max_tokens = 8}));
  EXPECT_EQ(model.tokenizer().decode(second.prompt_ids()),
            "<|start|>user\nthe "
            "Work<|end|>\n<|start|>assistant\np$_V<|end|>\n<|start|>user\nmore<|end|>\n<|start|>assistant\n");
  EXPECT_EQ(second.cached_tokens(), kPrompt.size() + 3);
  EXPECT_EQ(second.ids(), finished(model.generate(second.prompt_ids(), {.max_tokens = 8})).ids());
}

TEST_F(SmallModel, StopsWhenCancelled) {
  Generation text = model.generate(kMessage);
  EXPECT_EQ(text.next(), "p");
  std::thread([&] { text.cancel(); }).join();
  EXPECT_EQ(text.next(), std::nullopt);
  EXPECT_EQ(text.stop_reason(), StopReason::Cancelled);
  EXPECT_EQ(finished(model.generate(kMessage, {.max_tokens = 12})).ids(), kReply);
}

TEST_F(SmallModel, ServesSeveralThreads) {
  std::vector<std::thread> threads(6);
  for (std::thread& thread : threads)
    thread =
        std::thread([&] { EXPECT_EQ(finished(model.generate(kMessage, {.max_tokens = 12})).ids(), kReply); });
  for (std::thread& thread : threads) thread.join();
}

TEST_F(SmallModel, RefusesWhatItCannotDo) {
  const auto refusal = [](const char* reason) { return ThrowsMessage<Error>(HasSubstr(reason)); };
  EXPECT_THAT([&] { model.generate(long_prompt(640)); }, refusal("no room in the context of 640"));
  EXPECT_THAT([&] { model.generate(std::string(1 << 20, 'a')); }, refusal("far too many"));
  EXPECT_THAT([&] { model.generate("", {.raw = true}); }, refusal("no tokens"));
  EXPECT_THAT([&] { model.generate("caf\xE9"); }, refusal("not UTF-8: byte 3 is 0xe9"));
  EXPECT_THAT([&] { model.generate(std::vector{384}); }, refusal("the id 384"));
  EXPECT_THAT([&] { model.generate("a", {.max_tokens = -1}); }, refusal("max_tokens is -1"));
  EXPECT_THAT([&] { model.generate("a", {.temperature = NAN}); }, refusal("temperature is nan"));
  EXPECT_THAT([&] { model.generate("a", {.top_p = 1.5}); }, refusal("top_p is 1.5"));
  EXPECT_THAT([&] { model.generate("a", {.stop = {""}}); }, refusal("stop string is empty"));
  EXPECT_THAT([] { LanguageModel::load(frozen_case("ingot/v1").model(), {.device = Device::cpu()}); },
              refusal("not a language model"));
}

TEST(StopStrings, HoldBackOnlyWhatMayStartOne) {
  text::StopStrings stops({"aab"});
  EXPECT_EQ(stops.pass("xaa"), "x");
  EXPECT_EQ(stops.pass("a"), "a");
  EXPECT_EQ(stops.pass("by"), "");
  EXPECT_TRUE(stops.has_stopped());
}

}  // namespace
}  // namespace ingot::testing
