#include "text/tokenizer/pattern.h"

#include <pcre2.h>

#include <array>
#include <new>

#include "core/cancellation.h"
#include "text/tokenizer/limits.h"
#include "text/tokenizer/unicode.h"

namespace ingot::text {
namespace {

std::string pcre_message(int code) {
  std::array<PCRE2_UCHAR, 256> message{};
  pcre2_get_error_message(code, message.data(), message.size());
  return reinterpret_cast<const char*>(message.data());
}

/// PCRE2 has other ideas of a space and a word, and no classes within classes.
std::string in_pcre_syntax(std::string_view expression) {
  constexpr std::string_view kWord = R"(\p{Alphabetic}\p{M}\p{Nd}\p{Pc})";
  std::string result;
  int depth = 0;
  for (std::size_t i = 0; i < expression.size(); ++i) {
    const std::string_view rest = expression.substr(i);
    if (rest.starts_with('\\')) {
      const std::string_view escape = rest.substr(0, 2);
      result += escape == "\\s"   ? "\\p{White_Space}"
                : escape == "\\S" ? "\\P{White_Space}"
                : escape == "\\w" ? (depth > 0 ? std::string(kWord) : fmt::format("[{}]", kWord))
                : escape == "\\W" && depth == 0 ? fmt::format("[^{}]", kWord)
                                                : std::string(escape);
      ++i;
    } else if (depth > 0 && (rest.starts_with("[^") || rest.starts_with("[:") || rest.starts_with("&&"))) {
      fail_unsupported("its pattern has \"{}\" within a character class", rest.substr(0, 2));
    } else if (rest[0] == '[') {
      if (depth++ == 0) result += '[';
    } else if (rest[0] == ']' && depth > 0) {
      if (--depth == 0) result += ']';
    } else {
      result += rest[0];
    }
  }
  return result;
}

template <class T, void (*Free)(T*)>
auto owning(T* object) {
  if (object == nullptr) throw std::bad_alloc();
  return std::unique_ptr<T, decltype(Free)>(object, Free);
}

std::vector<Stretch> find_matches(const pcre2_code* code, std::string_view text) {
  constexpr std::uint32_t kMostBacktrackingKilobytes = 64 << 10;
  const auto match = owning<pcre2_match_data, pcre2_match_data_free>(pcre2_match_data_create(1, nullptr));
  const auto limits =
      owning<pcre2_match_context, pcre2_match_context_free>(pcre2_match_context_create(nullptr));
  pcre2_set_heap_limit(limits.get(), kMostBacktrackingKilobytes);
  std::vector<Stretch> found;
  for (std::size_t start = 0; start < text.size();) {
    const std::uint32_t options = PCRE2_NO_UTF_CHECK | (found.empty() ? 0 : PCRE2_NOTEMPTY_ATSTART);
    const int status = pcre2_match(code, reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), start,
                                   options, match.get(), limits.get());
    if (status == PCRE2_ERROR_NOMATCH) break;
    if (status == PCRE2_ERROR_NOMEMORY) throw std::bad_alloc();
    if (status < 0) fail("the tokenizer's pattern cannot be applied to this text: {}", pcre_message(status));
    const PCRE2_SIZE* const ends = pcre2_get_ovector_pointer(match.get());
    found.push_back({ends[0], ends[1]});
    start = ends[1];
    if (found.size() % 4096 == 0) stop_if_cancelled();
  }
  return found;
}

}  // namespace

Pattern Pattern::literal(std::string text) {
  Pattern pattern;
  pattern.literal_ = std::move(text);
  return pattern;
}

Pattern Pattern::regex(std::string_view expression) {
  const std::string source = in_pcre_syntax(expression);
  int status = 0;
  PCRE2_SIZE offset = 0;
  pcre2_code* const code = pcre2_compile(reinterpret_cast<PCRE2_SPTR>(source.c_str()), source.size(),
                                         PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C,
                                         &status, &offset, nullptr);
  if (code == nullptr) fail("its pattern cannot be read: {}", pcre_message(status));
  Pattern pattern;
  pattern.code_ = std::shared_ptr<pcre2_code>(code, pcre2_code_free);
  return pattern;
}

Pattern Pattern::read(const Json& description) {
  if (description.contains("Regex")) return regex(string_of(description.at("Regex")));
  return literal(checked_token(description.at("String")));
}

std::vector<Stretch> Pattern::find_all(std::string_view text) const {
  if (code_) return find_matches(static_cast<const pcre2_code*>(code_.get()), text);
  std::vector<Stretch> found;
  if (literal_.empty()) return found;
  for (std::size_t at = text.find(literal_); at != std::string_view::npos;
       at = text.find(literal_, found.back().end))
    found.push_back({at, at + literal_.size()});
  return found;
}

std::string Pattern::replace_all(std::string_view text, std::string_view replacement) const {
  std::string result;
  std::size_t done = 0;
  for (const Stretch match : find_all(text)) {
    result.append(text.substr(done, match.begin - done)).append(replacement);
    done = match.end;
    check_growth(result.size(), text.size());
  }
  return result.append(text.substr(done));
}

}  // namespace ingot::text
