#include "text/chat_format.h"

#include "text/tokenizer/unicode.h"

namespace ingot::text {
namespace {

/// As Python does it, for which the four ASCII separators are spaces too.
std::string_view trimmed(std::string_view text) {
  const auto is_space = [](char32_t code) { return is_white_space(code) || (code >= 0x1C && code <= 0x1F); };
  while (!text.empty() && is_space(first_character(text).code))
    text.remove_prefix(first_character(text).bytes.size());
  while (!text.empty() && is_space(last_character(text).code))
    text.remove_suffix(last_character(text).bytes.size());
  return text;
}

}  // namespace

ChatFormat::ChatFormat(const Json& description)
    : opening_(string_of(description.at("opening"))),
      system_to_user_(field_or<std::string>(description, "system_to_user", "")),
      user_to_reply_(string_of(description.at("user_to_reply"))),
      user_to_assistant_(string_of(description.at("user_to_assistant"))),
      assistant_to_user_(string_of(description.at("assistant_to_user"))),
      trims_system_(field_or(description, "trims_system", false)),
      trims_user_(field_or(description, "trims_user", false)),
      trims_assistant_(field_or(description, "trims_assistant", false)),
      end_of_reasoning_(field_or<std::string>(description, "end_of_reasoning", "")) {
  if (const Json& opening = field(description, "system_opening"); !opening.is_null())
    system_opening_ = string_of(opening);
}

void ChatFormat::require_system() const {
  if (!system_opening_)
    fail_unsupported(
        "its chat format has no fixed place for a system message; put that text into the first message");
}

Transcript ChatFormat::write(const std::optional<std::string>& system, std::span<const Turn> earlier,
                             std::string_view message) const {
  if (system) require_system();
  Transcript transcript{system ? system_opening_.value_or("") : opening_};
  const auto add = [&](std::string_view content, bool trims, const std::string& after) {
    if (trims) content = trimmed(content);
    transcript.plain.push_back({transcript.text.size(), transcript.text.size() + content.size()});
    transcript.text.append(content).append(after);
  };
  if (system) add(*system, trims_system_, system_to_user_);
  for (const Turn& turn : earlier) {
    add(turn.message, trims_user_, user_to_assistant_);
    std::string_view reply = turn.reply;
    if (const std::size_t mark = reply.rfind(end_of_reasoning_);
        !end_of_reasoning_.empty() && mark != std::string_view::npos)
      reply.remove_prefix(
          std::min(reply.find_first_not_of('\n', mark + end_of_reasoning_.size()), reply.size()));
    add(reply, trims_assistant_, assistant_to_user_);
  }
  add(message, trims_user_, user_to_reply_);
  return transcript;
}

}  // namespace ingot::text
