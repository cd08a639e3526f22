#include "codegen/specializer.h"

#include <charconv>

namespace ingot::codegen {
namespace {

Specialized fill_in(const Source& source, const std::vector<bool>& is_argument) {
  Specialized result;
  std::vector<std::string> texts;
  for (std::size_t slot = 0; slot < source.numbers.size(); ++slot) {
    const int64_t number = source.numbers[slot];
    if (is_argument[slot]) {
      texts.push_back(fmt::format("n{}", result.arguments.size()));
      result.arguments.push_back(number);
    } else {
      texts.push_back(fmt::format("index_t({}{})", number, source.wide_indices ? "L" : ""));
    }
  }
  const std::string& text = source.text;
  std::size_t done = 0;
  for (std::size_t mark = text.find('$'); mark != std::string::npos; mark = text.find('$', done)) {
    std::size_t slot = 0;
    const char* end = std::from_chars(&text[mark + 1], text.data() + text.size(), slot).ptr;
    result.text.append(text, done, mark - done).append(texts[slot]);
    done = end + 1 - text.data();
  }
  result.text.append(text, done);
  return result;
}

}  // namespace

Specialized specialize(const Source& source) {
  return fill_in(source, std::vector<bool>(source.numbers.size()));
}

Specializer* Specializer::of(const CompileOptions& options) {
  if (!options.shapes_vary || options.memory == nullptr) return nullptr;
  if (*options.memory == nullptr) *options.memory = std::make_unique<Specializer>();
  return static_cast<Specializer*>(options.memory->get());
}

Specialized Specializer::specialize(const Source& source, int site) {
  Seen& seen = seen_[{site, Digest::of(source.text)}];
  if (seen.numbers.size() != source.numbers.size())
    seen = {source.numbers, std::vector<bool>(source.numbers.size())};
  for (std::size_t slot = 0; slot < source.numbers.size(); ++slot) {
    if (seen.numbers[slot] != source.numbers[slot]) seen.has_changed[slot] = true;
  }
  return fill_in(source, seen.has_changed);
}

}  // namespace ingot::codegen
