#include "objects.h"

#include <cstdio>
#include <cstdlib>
#include <map>
#include <mutex>
#include <set>
#include <utility>
#include <vector>

namespace stand_in {
namespace {

// Never destroyed: a program's static objects may hold tensors.
std::mutex& runtime_mutex = *new std::mutex;
std::set<const Object*>& live_objects = *new std::set<const Object*>;

struct Pool {
  Pool* outer;
  std::vector<Object*> objects;
};
thread_local Pool* innermost_pool = nullptr;

struct Error final : Object {
  Error(Word code, std::string description) : code(code), description(std::move(description)) {}
  Method method_for(std::string_view selector) override {
    if (selector == "code") return giving(code);
    if (selector == "localizedDescription")
      return [this](const Arguments&) { return new_string(description); };
    return {};
  }
  Word code;
  std::string description;
};

struct ProcessInfo final : Object {
  Method method_for(std::string_view selector) override {
    if (selector != "operatingSystemVersionString") return {};
    // Ingot keeps its verdict on a system under this name, so it must tell the quirks apart.
    const char* const quirks = std::getenv("INGOT_STAND_IN");
    return [quirks](const Arguments&) {
      return new_string(std::string("a stand-in ") + (quirks != nullptr ? quirks : "without quirks"));
    };
  }
};

/// It has one class method.
struct Class final : Object {
  Class(std::string_view selector, Method method) : own_selector(selector), method(std::move(method)) {}
  Method method_for(std::string_view selector) override {
    return selector == own_selector ? method : Method();
  }
  std::string_view own_selector;
  Method method;
};

Reply make_string(const Arguments& given) {
  require(given.words[0] != 0 && given.words[1] == 4, "a string must come from UTF-8 text");
  return new_string(reinterpret_cast<const char*>(given.words[0]));
}

}  // namespace

void violation(const std::string& what) {
  std::fprintf(stderr, "the Metal stand-in: %s\n", what.c_str());
  std::abort();
}

bool has_quirk(std::string_view quirk) {
  const char* const list = std::getenv("INGOT_STAND_IN");
  return list != nullptr &&
         ("," + std::string(list) + ",").find("," + std::string(quirk) + ",") != std::string::npos;
}

Object::Object() { live_objects.insert(this); }
Object::~Object() { live_objects.erase(this); }

Object* Object::retain() {
  ++references_;
  return this;
}

void Object::release() {
  if (--references_ == 0) delete this;
}

Object* Object::autorelease() {
  require(innermost_pool != nullptr, "an object is autoreleased on a thread with no pool, and so leaks");
  innermost_pool->objects.push_back(this);
  return this;
}

Object* live_object(Word word) {
  auto* const object = reinterpret_cast<Object*>(word);
  require(live_objects.contains(object), "nil, or an object that has been released, is used");
  return object;
}

Object::Method String::method_for(std::string_view selector) {
  return selector == "UTF8String" ? giving(text.c_str()) : Method();
}

Object* new_string(const std::string& text) { return (new String(text))->autorelease(); }
Object* new_error(Word code, const std::string& description) {
  return (new Error(code, description))->autorelease();
}

void without_lock(const std::function<void()>& work) {
  runtime_mutex.unlock();
  work();
  runtime_mutex.lock();
}

}  // namespace stand_in

using namespace stand_in;

#pragma GCC visibility push(default)
extern "C" {

Object* objc_getClass(const char* name) {
  const std::scoped_lock lock(runtime_mutex);
  static const auto& classes = *new std::map<std::string_view, Object*>{
      {"NSString", new Class("stringWithCString:encoding:", make_string)},
      {"NSProcessInfo", new Class("processInfo", giving(new ProcessInfo))},
      {"MTLCompileOptions", new Class("alloc", [](const Arguments&) { return new_compile_options(); })}};
  if (!classes.contains(name)) violation(std::string("there is no class ") + name);
  return classes.at(name);
}

const char* sel_registerName(const char* name) {
  const std::scoped_lock lock(runtime_mutex);
  static auto& names = *new std::set<std::string>;
  return names.insert(name).first->c_str();
}

struct RawReply {
  Word word;
  double real;
};

RawReply objc_msgSend(Word receiver, const char* selector, Word a, Word b, Word c, Word d, Size first,
                      Size second) {
  if (receiver == 0) return {0, 0};
  const std::scoped_lock lock(runtime_mutex);
  Object* const object = live_object(receiver);
  if (std::string_view(selector) == "respondsToSelector:")
    return {object->method_for(reinterpret_cast<const char*>(a)) ? 1U : 0U, 0};
  const Object::Method method = object->method_for(selector);
  if (!method) violation(std::string("unrecognised selector ") + selector);
  const Reply reply = method({{a, b, c, d}, {first, second}});
  return {reply.word, reply.real};
}

Object* objc_retain(Word object) {
  const std::scoped_lock lock(runtime_mutex);
  return object == 0 ? nullptr : live_object(object)->retain();
}

void objc_release(Word object) {
  const std::scoped_lock lock(runtime_mutex);
  if (object != 0) live_object(object)->release();
}

void* objc_autoreleasePoolPush() { return innermost_pool = new Pool{innermost_pool, {}}; }

void objc_autoreleasePoolPop(void* pool) {
  const std::scoped_lock lock(runtime_mutex);
  require(pool == innermost_pool, "pools are popped out of order");
  for (const Object* object : innermost_pool->objects) live_object(reinterpret_cast<Word>(object))->release();
  delete std::exchange(innermost_pool, innermost_pool->outer);
}

Object* MTLCreateSystemDefaultDevice() {
  const std::scoped_lock lock(runtime_mutex);
  return has_quirk("no_gpu") ? nullptr : default_device()->retain();
}

/// For tests that look for leaks.
std::size_t stand_in_live_objects() {
  const std::scoped_lock lock(runtime_mutex);
  return live_objects.size();
}
}
#pragma GCC visibility pop
