#include "codegen/specializer.h"

#include <charconv>
#include <numeric>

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

Context Specializer::context_for(Specializer* specializer, const schedule::Plan& plan,
                                 const Capabilities& device) {
  if (specializer == nullptr) return {plan, device};
  std::vector<KernelHistory>& histories = specializer->histories_[plan.kernels.size()];
  histories.resize(plan.kernels.size());
  for (std::size_t i = 0; i < histories.size(); ++i) {
    for (int variable = 0; variable < schedule::kVariableCount; ++variable) {
      ExtentHistory& history = histories[i][variable];
      const int64_t extent = plan.kernels[i].extents[variable];
      if (history.first == 0) history.first = extent;
      history.varies |= extent != history.first;
      history.granule = std::gcd(history.granule, extent);
    }
  }
  return {plan, device, true, histories};
}

Specialized Specializer::specialize(const Source& source, int site) {
  Seen& seen = seen_[{site, Digest::of(source.text)}];
  const std::set<int64_t> present(source.numbers.begin(), source.numbers.end());
  std::set<int64_t>& constant = constant_numbers_.try_emplace(site, present).first->second;
  std::erase_if(constant, [&](int64_t number) { return !present.contains(number); });
  if (seen.numbers.size() != source.numbers.size()) {
    // A new text has no past of its own, so it goes by its site's.
    seen = {source.numbers, {}};
    for (const int64_t number : source.numbers) seen.has_changed.push_back(!constant.contains(number));
  }
  for (std::size_t slot = 0; slot < source.numbers.size(); ++slot) {
    if (seen.numbers[slot] != source.numbers[slot]) seen.has_changed[slot] = true;
  }
  return fill_in(source, seen.has_changed);
}

}  // namespace ingot::codegen
