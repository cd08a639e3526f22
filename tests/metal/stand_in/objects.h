#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

// An Objective-C runtime for the few classes that stand in for Foundation and Metal. Whatever real Metal
// would abort on, or answer with undefined behaviour, ends the process with a message.
namespace stand_in {

using Word = std::uint64_t;

[[noreturn]] void violation(const std::string& what);
inline void require(bool holds, const char* what) {
  if (!holds) violation(what);
}

/// Whether the list in INGOT_STAND_IN has this word. It is read anew each time.
bool has_quirk(std::string_view quirk);

struct Size {
  Word width, height, depth;
};

/// Where the System V ABI puts a message's arguments: words in registers, and structs on the stack.
struct Arguments {
  Word words[4];
  Size sizes[2];
};

/// Comes back in both kinds of register, so that it serves as a word and as a double.
struct Reply {
  Reply(Word value = 0) : word(value) {}  // NOLINT(google-explicit-constructor)
  Reply(const void* pointer)
      : word(reinterpret_cast<Word>(pointer)) {}  // NOLINT(google-explicit-constructor)
  Word word;
  double real = 0;
};

class Object {
 public:
  using Method = std::function<Reply(const Arguments&)>;

  Object();
  Object(const Object&) = delete;
  Object& operator=(const Object&) = delete;
  virtual ~Object();

  /// Empty for a selector that it does not know.
  virtual Method method_for(std::string_view selector) = 0;

  Object* retain();
  void release();
  Object* autorelease();

 private:
  int references_ = 1;
};

/// A method that gives this value.
inline Object::Method giving(Reply reply) {
  return [reply](const Arguments&) { return reply; };
}

Object* live_object(Word word);

template <class Kind>
Kind& object_of(Word word, const char* what) {
  auto* const object = dynamic_cast<Kind*>(live_object(word));
  if (object == nullptr) violation(std::string("an argument is not ") + what);
  return *object;
}

struct String final : Object {
  explicit String(std::string given) : text(std::move(given)) {}
  Method method_for(std::string_view selector) override;
  std::string text;
};

/// Both are autoreleased.
Object* new_string(const std::string& text);
Object* new_error(Word code, const std::string& description);

/// These are in metal.cpp.
Object* default_device();
Object* new_compile_options();

/// Lets other threads send messages during slow work that touches no object.
void without_lock(const std::function<void()>& work);

}  // namespace stand_in
