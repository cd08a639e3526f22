#include "ingot/language_model.h"

#include "handles.h"

using namespace ingot::c;

struct ingot_language_model {
  static constexpr Kind kKind = Kind::LanguageModel;
  Kind kind = kKind;
  ingot::LanguageModel model;
};

struct ingot_generate_options {
  static constexpr Kind kKind = Kind::GenerateOptions;
  Kind kind = kKind;
  ingot::GenerateOptions options;
};

struct ingot_generation {
  static constexpr Kind kKind = Kind::Generation;
  Kind kind = kKind;
  ingot::Generation generation;
  std::optional<std::string> piece;
};

struct ingot_chat {
  static constexpr Kind kKind = Kind::Chat;
  Kind kind = kKind;
  ingot::Chat chat;
};

namespace {

ingot::GenerateOptions generate_options_in(const ingot_generate_options* options) {
  return options == nullptr ? ingot::GenerateOptions() : checked(options, "options").options;
}

template <class Member, class Value>
ingot_status set_option(const char* function, ingot_generate_options* options, Member member, Value value) {
  return guarded(function, [&] { checked(options, "options").options.*member = value; });
}

/// Gives the whole count, and the items only if they fit.
template <class Items, class Item>
void copy_out(const Items& found, Item* first, std::size_t capacity, std::size_t* count) {
  const std::span room = items(first, capacity, "the buffer");
  required(count, "count") = found.size();
  if (found.size() <= room.size()) std::copy(found.begin(), found.end(), room.begin());
}

}  // namespace

ingot_status ingot_language_model_load(const char* path, const char* tokenizer_path,
                                       const ingot_options* options, ingot_language_model** model) {
  return guarded(__func__, [&] {
    ingot_language_model*& result = required(model, "model");
    std::optional<ingot::Tokenizer> tokenizer;
    if (tokenizer_path != nullptr) tokenizer = ingot::Tokenizer::load(tokenizer_path);
    result = new ingot_language_model{
        .model = ingot::LanguageModel::load(text(path, "path"), options_in(options), tokenizer)};
  });
}

ingot_status ingot_language_model_context_length(const ingot_language_model* model, int64_t* tokens) {
  return guarded(__func__,
                 [&] { required(tokens, "tokens") = checked(model, "model").model.context_length(); });
}

ingot_status ingot_language_model_encode(const ingot_language_model* model, const char* given, int32_t* ids,
                                         size_t capacity, size_t* count) {
  return guarded(__func__, [&] {
    copy_out(checked(model, "model").model.tokenizer().encode(text(given, "text")), ids, capacity, count);
  });
}

ingot_status ingot_language_model_decode(const ingot_language_model* model, const int32_t* ids,
                                         size_t id_count, char* bytes, size_t capacity, size_t* count) {
  return guarded(__func__, [&] {
    copy_out(checked(model, "model").model.tokenizer().decode(items(ids, id_count, "ids")), bytes, capacity,
             count);
  });
}

ingot_status ingot_language_model_generate(const ingot_language_model* model, const char* prompt,
                                           const ingot_generate_options* options,
                                           ingot_generation** generation) {
  return guarded(__func__, [&] {
    ingot_generation*& result = required(generation, "generation");
    result = new ingot_generation{
        .generation =
            checked(model, "model").model.generate(text(prompt, "prompt"), generate_options_in(options))};
  });
}

ingot_status ingot_language_model_prepare(const ingot_language_model* model) {
  return guarded(__func__, [&] { checked(model, "model").model.prepare(); });
}

ingot_status ingot_language_model_release(ingot_language_model* model) { return release(__func__, model); }

ingot_status ingot_chat_create(const ingot_language_model* model, const char* system, ingot_chat** chat) {
  return guarded(__func__, [&] {
    ingot_chat*& result = required(chat, "chat");
    result = new ingot_chat{
        .chat = checked(model, "model")
                    .model.chat(system == nullptr ? std::nullopt : std::optional<std::string>(system))};
  });
}

ingot_status ingot_chat_send(ingot_chat* chat, const char* message, const ingot_generate_options* options,
                             ingot_generation** generation) {
  return guarded(__func__, [&] {
    ingot_generation*& result = required(generation, "generation");
    result = new ingot_generation{
        .generation =
            checked(chat, "chat").chat.send(text(message, "message"), generate_options_in(options))};
  });
}

ingot_status ingot_chat_release(ingot_chat* chat) { return release(__func__, chat); }

ingot_status ingot_generate_options_create(ingot_generate_options** options) {
  return guarded(__func__, [&] {
    ingot_generate_options*& result = required(options, "options");
    result = new ingot_generate_options;
  });
}

ingot_status ingot_generate_options_set_max_tokens(ingot_generate_options* options, int64_t value) {
  return set_option(__func__, options, &ingot::GenerateOptions::max_tokens, value);
}

ingot_status ingot_generate_options_set_repetition_penalty(ingot_generate_options* options, double value) {
  return set_option(__func__, options, &ingot::GenerateOptions::repetition_penalty, value);
}

ingot_status ingot_generate_options_set_temperature(ingot_generate_options* options, double value) {
  return set_option(__func__, options, &ingot::GenerateOptions::temperature, value);
}

ingot_status ingot_generate_options_set_top_k(ingot_generate_options* options, int64_t value) {
  return set_option(__func__, options, &ingot::GenerateOptions::top_k, value);
}

ingot_status ingot_generate_options_set_top_p(ingot_generate_options* options, double value) {
  return set_option(__func__, options, &ingot::GenerateOptions::top_p, value);
}

ingot_status ingot_generate_options_set_min_p(ingot_generate_options* options, double value) {
  return set_option(__func__, options, &ingot::GenerateOptions::min_p, value);
}

ingot_status ingot_generate_options_set_seed(ingot_generate_options* options, uint64_t value) {
  return set_option(__func__, options, &ingot::GenerateOptions::seed, value);
}

ingot_status ingot_generate_options_set_raw(ingot_generate_options* options, bool value) {
  return set_option(__func__, options, &ingot::GenerateOptions::raw, value);
}

ingot_status ingot_generate_options_add_stop(ingot_generate_options* options, const char* stop) {
  return guarded(__func__, [&] { checked(options, "options").options.stop.push_back(text(stop, "stop")); });
}

ingot_status ingot_generate_options_release(ingot_generate_options* options) {
  return release(__func__, options);
}

ingot_status ingot_generation_next(ingot_generation* generation, const char** piece, size_t* size) {
  return guarded(__func__, [&] {
    const char*& result = required(piece, "piece");
    std::optional<std::string>& next = checked(generation, "generation").piece;
    next = generation->generation.next();
    result = next ? next->c_str() : nullptr;
    if (size != nullptr) *size = next ? next->size() : 0;
  });
}

ingot_status ingot_generation_cancel(ingot_generation* generation) {
  return guarded(__func__, [&] { checked(generation, "generation").generation.cancel(); });
}

ingot_status ingot_generation_ids(const ingot_generation* generation, const int32_t** ids, size_t* count) {
  return guarded(__func__,
                 [&] { give_list(checked(generation, "generation").generation.ids(), ids, count); });
}

ingot_status ingot_generation_stop_reason(const ingot_generation* generation, ingot_stop_reason* reason) {
  return guarded(__func__, [&] {
    required(reason, "reason") =
        static_cast<ingot_stop_reason>(checked(generation, "generation").generation.stop_reason());
  });
}

ingot_status ingot_generation_release(ingot_generation* generation) { return release(__func__, generation); }
