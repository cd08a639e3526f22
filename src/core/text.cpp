#include "ingot_internal/text.h"

#include <fmt/format.h>

namespace ingot {

std::string in_bytes(std::size_t count) {
  const auto size = static_cast<double>(count);
  if (size < 1e3) return fmt::format("{} B", count);
  if (size < 1e6) return fmt::format("{:.1f} kB", size / 1e3);
  return size < 1e9 ? fmt::format("{:.1f} MB", size / 1e6) : fmt::format("{:.2f} GB", size / 1e9);
}

std::string joined(const std::vector<std::string>& parts, std::string_view separator) {
  std::string text;
  for (std::size_t i = 0; i < parts.size(); ++i) text.append(i == 0 ? "" : separator).append(parts[i]);
  return text;
}

std::string printable(std::string_view text) {
  const auto code_at = [&](std::size_t i) {
    return i < text.size() ? static_cast<unsigned char>(text[i]) : 0;
  };
  std::string shown;
  for (std::size_t i = 0; i < text.size(); ++i) {
    // U+0080 to U+009F are controls too.
    const bool is_wide_control = code_at(i) == 0xc2 && code_at(i + 1) >= 0x80 && code_at(i + 1) < 0xa0;
    if (is_wide_control) ++i;
    if (is_wide_control || code_at(i) < ' ' || code_at(i) == 0x7f) {
      shown += fmt::format("\\x{:02x}", code_at(i));
    } else {
      shown += text[i];
    }
  }
  return shown;
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) {
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
  }
  return lower;
}

bool has_suffix(std::string_view path, std::string_view suffix) { return lower_case(path).ends_with(suffix); }

}  // namespace ingot
