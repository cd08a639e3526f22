#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>

// As much of the Objective-C runtime as it takes to send messages. It is opened at run time.
namespace ingot::metal {

struct ObjectTag;
using Id = ObjectTag*;
/// Holds one of an object's references.
using Owned = std::shared_ptr<ObjectTag>;

struct Runtime {
  Id (*find_class)(const char* name);
  const void* (*selector)(const char* name);
  void (*send)();
  Id (*retain)(Id);
  void (*release)(Id);
  void* (*push_pool)();
  void (*pop_pool)(void*);
  Id (*create_default_device)();
};

/// Throws a Device error on a system without Metal.
const Runtime& runtime();

/// For the result of a `new` message. Null stays null.
Owned adopt(Id object);
Owned retain(Id object);

/// Must be alive on the thread wherever a message may autorelease. A host's threads need not have one.
class AutoreleasePool {
 public:
  AutoreleasePool() : pool_(runtime().push_pool()) {}
  AutoreleasePool(const AutoreleasePool&) = delete;
  AutoreleasePool& operator=(const AutoreleasePool&) = delete;
  ~AutoreleasePool() { runtime().pop_pool(pool_); }

 private:
  void* pool_;
};

template <std::size_t Length>
struct SelectorName {
  constexpr SelectorName(const char (&given)[Length]) {  // NOLINT(google-explicit-constructor)
    std::copy_n(given, Length, text);
  }
  char text[Length] = {};
};

/// No result may be a struct, for which x86-64 has another entry point.
template <SelectorName Name, class Result, class... Arguments>
struct Message {
  static const void* selector() {
    static const void* const registered = runtime().selector(Name.text);
    return registered;
  }
  Result operator()(Id receiver, Arguments... arguments) const {
    using Send = Result (*)(Id, const void*, Arguments...);
    return reinterpret_cast<Send>(runtime().send)(receiver, selector(), arguments...);
  }
  Result operator()(const Owned& receiver, Arguments... arguments) const {
    return (*this)(receiver.get(), arguments...);
  }
};

}  // namespace ingot::metal
