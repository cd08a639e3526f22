#include "text/model_facts.h"

#include <algorithm>
#include <limits>

#include "runtime/program_file.h"

namespace ingot::text {
namespace {

namespace pte = formats::pte;

constexpr std::string_view kSettingsKey = "ingot.language_model";
constexpr std::string_view kTokenizerKey = "ingot.tokenizer";
constexpr int kSettingsVersion = 1;

/// What a constant method returns; nothing if the file lacks it.
std::vector<std::int64_t> constants_of(const pte::File& file, std::string_view method) {
  if (std::ranges::count(file.method_names(), method) == 0) return {};
  const pte::Listing listing = file.listing(file.find_method(method));
  std::vector<std::int64_t> numbers;
  for (const std::int64_t output : listing.outputs) {
    const auto* const number = std::get_if<std::int64_t>(&listing.value(output));
    if (number != nullptr) {
      numbers.push_back(*number);
    } else if (!std::holds_alternative<std::monostate>(listing.value(output))) {
      fail("{} must return integers", method);
    }
  }
  return numbers;
}

bool takes_tokens_and_position(const Method& forward) {
  const std::vector<TensorSpec>& inputs = forward.inputs();
  const auto is_index = [](const TensorSpec& spec) { return spec.dtype == DType::Int64 && !spec.is_number; };
  if (inputs.size() != 2 || !std::ranges::all_of(inputs, is_index)) return false;
  const auto can_be_one = [](const TensorSpec& spec) {
    return spec.shape.back() == 1 || (spec.dynamic && spec.shape.back() > 1);
  };
  return inputs[0].shape.size() == 2 && inputs[0].shape[0] == 1 && inputs[1].shape.size() == 1 &&
         std::ranges::all_of(inputs, can_be_one);
}

bool gives_logits(const Method& forward) {
  if (forward.outputs().empty()) return false;
  const TensorSpec& logits = forward.outputs()[0];
  return is_float(logits.dtype) && (logits.shape.size() == 2 || logits.shape.size() == 3) &&
         logits.shape[0] == 1 && logits.shape.back() > 0 &&
         logits.shape.back() < std::numeric_limits<TokenId>::max();
}

template <class T>
std::optional<T> optional_field(const Json& object, const char* name) {
  return field(object, name).is_null() ? std::nullopt : std::optional(object.at(name).get<T>());
}

void read_settings(const Json& settings, ModelFacts& facts) {
  if (settings.at("version") != kSettingsVersion)
    fail_unsupported("they are of a later version than this Ingot reads");
  facts.has_causal_cache = true;
  facts.can_rewind = field_or(settings, "can_rewind", false);
  const Json& sampling = field(settings, "sampling");
  facts.sampling =
      Sampling().overridden({.repetition_penalty = optional_field<double>(sampling, "repetition_penalty"),
                             .temperature = field_or(sampling, "temperature", 0.0),
                             .top_k = optional_field<std::int64_t>(sampling, "top_k"),
                             .top_p = optional_field<double>(sampling, "top_p"),
                             .min_p = optional_field<double>(sampling, "min_p"),
                             .seed = 0});
  if (const Json& chat = field(settings, "chat"); !chat.is_null()) facts.chat_format.emplace(chat);
  facts.why_no_chat = field_or<std::string>(settings, "why_no_chat", "");
}

}  // namespace

ModelFacts::ModelFacts(const Program& program, const Method& forward) {
  if (!takes_tokens_and_position(forward) || !gives_logits(forward)) {
    fail(
        "it is not a language model with a cache: `{}` must take int64 tokens [1, length] and their "
        "position, and "
        "return logits. `ingot export` writes such a file",
        forward.name());
  }
  logits = {forward.outputs()[0].dtype, {forward.outputs()[0].shape.back()}};
  const std::int64_t most_positions = forward.inputs()[1].shape[0];
  takes_all_positions = most_positions > 1;

  const pte::File& file = runtime::file_of(program);
  const std::vector<std::int64_t> sequence = constants_of(file, "get_max_seq_len");
  std::vector<std::int64_t> context = constants_of(file, "get_max_context_len");
  if (context.empty()) context = sequence;
  if (context.size() != 1 || context[0] < 2 || context[0] > std::numeric_limits<std::int32_t>::max())
    fail(
        "it does not say how long its context is: get_max_context_len or get_max_seq_len must give 2 or "
        "more");
  context_length = context[0];
  chunk_length =
      std::min({forward.inputs()[0].shape[1], takes_all_positions ? most_positions : context_length,
                sequence.empty() ? context_length : std::max<std::int64_t>(sequence[0], 1)});

  for (const char* method : {"get_eos_ids", "get_eos_id"}) {
    for (const std::int64_t id : constants_of(file, method)) {
      if (id >= 0 && id < logits.shape[0]) stop_tokens.push_back(static_cast<TokenId>(id));
    }
  }
  if (const auto settings = runtime::named_data_of(program).content(kSettingsKey)) {
    in_context("its language settings", [&] {
      read_json(formats::as_text(*settings), [&](const Json& json) { read_settings(json, *this); });
    });
  }
}

bool has_language_settings(const Program& program) {
  return runtime::named_data_of(program).content(kSettingsKey).has_value();
}

Tokenizer stored_tokenizer(const Program& program) {
  const auto json = runtime::named_data_of(program).content(kTokenizerKey);
  if (!json) fail("it holds no tokenizer; give the model's tokenizer.json with it, as with --tokenizer");
  return Tokenizer::parse(formats::as_text(*json));
}

}  // namespace ingot::text
