#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "text/json.h"
#include "text/tokenizer/pattern.h"

namespace ingot::text {

struct Turn {
  std::string message;
  std::string reply;
};

/// A conversation as the model reads it.
struct Transcript {
  std::string text;
  /// Where the messages and replies stand.
  std::vector<Stretch> plain;
};

/// The text round each message, which export has derived from the model's template.
class ChatFormat {
 public:
  explicit ChatFormat(const Json& description);

  /// Throws if the format has no place for a system message.
  void require_system() const;
  /// Ends where the reply to `message` starts.
  Transcript write(const std::optional<std::string>& system, std::span<const Turn> earlier,
                   std::string_view message) const;

 private:
  std::string opening_;
  std::optional<std::string> system_opening_;
  std::string system_to_user_;
  std::string user_to_reply_;
  /// Before an earlier reply.
  std::string user_to_assistant_;
  std::string assistant_to_user_;
  bool trims_system_;
  bool trims_user_;
  bool trims_assistant_;
  /// An earlier reply is shown from this mark on, if it has it.
  std::string end_of_reasoning_;
};

}  // namespace ingot::text
