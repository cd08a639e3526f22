#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <mutex>

#include "bindings.h"
#include "ingot_internal/language.h"
#include "interrupts.h"

namespace ingot::python {
namespace {

/// A chat and its generations serve one thread at a time, and so share a lock.
template <class Object>
struct Locked {
  Object object;
  std::shared_ptr<std::mutex> mutex = std::make_shared<std::mutex>();
};
using LockedGeneration = Locked<Generation>;
using LockedChat = Locked<Chat>;

template <auto kMember>
auto locked(LockedGeneration& self) {
  return interruptibly([&] {
    const std::lock_guard lock(*self.mutex);
    return (self.object.*kMember)();
  });
}

template <class Prompt>
LockedGeneration generate_from(const LanguageModel& self, const Prompt& prompt,
                               const GenerateOptions& options) {
  return interruptibly([&] { return LockedGeneration{self.generate(prompt, options)}; });
}

LockedGeneration send_message(LockedChat& self, const std::string& message, const GenerateOptions& options) {
  return interruptibly([&] {
    const std::lock_guard lock(*self.mutex);
    return LockedGeneration{self.object.send(message, options), self.mutex};
  });
}

}  // namespace

void bind_language_model(nb::module_& module) {
  const nb::call_guard<WithoutGil> without_gil;

  nb::class_<Tokenizer>(module, "Tokenizer")
      .def_static(
          "load", [](const Path& path) { return Tokenizer::load(path); }, without_gil)
      .def("encode",
           [](const Tokenizer& self, const std::string& text, bool add_special_tokens) {
             return interruptibly([&] { return self.encode(text, add_special_tokens); });
           })
      .def(
          "decode",
          [](const Tokenizer& self, const std::vector<TokenId>& ids, bool skip_special_tokens) {
            return self.decode(ids, skip_special_tokens);
          },
          without_gil);

  nb::class_<GenerateOptions>(module, "GenerateOptions")
      .def(nb::init<>())
      .def_rw("max_tokens", &GenerateOptions::max_tokens)
      .def_rw("repetition_penalty", &GenerateOptions::repetition_penalty)
      .def_rw("temperature", &GenerateOptions::temperature)
      .def_rw("top_k", &GenerateOptions::top_k)
      .def_rw("top_p", &GenerateOptions::top_p)
      .def_rw("min_p", &GenerateOptions::min_p)
      .def_rw("seed", &GenerateOptions::seed)
      .def_rw("stop", &GenerateOptions::stop)
      .def_rw("raw", &GenerateOptions::raw)
      .def_rw("ignore_stop_tokens", &GenerateOptions::ignore_stop_tokens);

  nb::class_<LockedGeneration>(module, "Generation")
      .def("next", locked<&Generation::next>)
      .def("cancel", [](LockedGeneration& self) { self.object.cancel(); })
      .def("text", locked<&Generation::text>)
      .def("prompt_ids", locked<&Generation::prompt_ids>)
      .def("ids", locked<&Generation::ids>)
      .def("stop_reason",
           [](LockedGeneration& self) { return name_of(locked<&Generation::stop_reason>(self)); })
      .def("cached_tokens", locked<&Generation::cached_tokens>)
      .def("first_token_ms", locked<&Generation::first_token_ms>)
      .def("tokens_per_second", locked<&Generation::tokens_per_second>);

  nb::class_<LockedChat>(module, "Chat").def("send", send_message);

  nb::class_<LanguageModel>(module, "LanguageModel")
      .def_static(
          "load",
          [](const Path& path, const LoadOptions& options, std::optional<Tokenizer> tokenizer) {
            return LanguageModel::load(path, options, std::move(tokenizer));
          },
          nb::arg(), nb::arg(), nb::arg().none(), without_gil)
      .def_prop_ro("device", [](const LanguageModel& self) { return self.device().name(); })
      .def_prop_ro("context_length", &LanguageModel::context_length)
      .def_prop_ro("has_chat_format", &LanguageModel::has_chat_format)
      .def("tokenizer", [](const LanguageModel& self) { return self.tokenizer(); })
      .def("generate", generate_from<std::string>)
      .def("continue_ids", generate_from<std::vector<TokenId>>)
      .def(
          "chat",
          [](const LanguageModel& self, std::optional<std::string> system) {
            return LockedChat{self.chat(std::move(system))};
          },
          nb::arg().none(), without_gil)
      .def("prepare",
           [](const LanguageModel& self) { return interruptibly([&] { return self.prepare(); }); });
}

}  // namespace ingot::python
