#include "compiler.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <filesystem>
#include <fstream>
#include <regex>
#include <sstream>

#include "objects.h"

namespace stand_in {
namespace {

std::string content_of(const std::string& path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return text.str();
}

/// What the entry passes for a parameter with this attribute.
std::string argument_for(const std::string& type, const std::string& attribute, int slot, Kernel& kernel,
                         std::string& sizes) {
  require(slot < kSlots, "a kernel declares a slot past 30");
  if (attribute == "buffer") {
    require(type.starts_with("constant ") && type.ends_with('&'),
            "only constant references are bound to buffers");
    const std::string referred = type.substr(0, type.size() - 1);
    kernel.buffers.push_back(slot);
    sizes += "sizeof(" + referred + "), ";
    return "*(" + referred + "*)(ulong)self->buffers[" + std::to_string(slot) + "]";
  }
  if (attribute == "threadgroup") {
    kernel.threadgroup_memories.push_back(slot);
    return "(" + type + ")(ulong)self->threadgroup_memory[" + std::to_string(slot) + "]";
  }
  if (attribute == "thread_index_in_threadgroup") return "self->index";
  if (attribute == "simdgroup_index_in_threadgroup") return "self->index / 32";
  if (attribute == "threadgroup_position_in_grid")
    return "uint3{self->group[0], self->group[1], self->group[2]}";
  if (attribute == "threadgroups_per_grid") return "uint3{self->grid[0], self->grid[1], self->grid[2]}";
  violation("a kernel has a parameter of the unknown kind " + attribute);
}

/// The source without Metal's attributes, and an entry that does what they ask.
std::string as_host_source(const std::string& source, Kernel& kernel) {
  static const auto& head =
      *new std::regex(R"(\[\[kernel(?:, max_total_threads_per_threadgroup\((\d+)\))?\]\] void (\w+)\()");
  static const auto& parameter = *new std::regex(R"(\s*([\w &*]+?) (\w+) \[\[(\w+)(?:\((\d+)\))?\]\]([,)]))");
  const std::size_t start = source.find("[[kernel");
  std::smatch found;
  const auto match_at = [&](std::string::const_iterator place, const std::regex& pattern) {
    require(std::regex_search(place, source.end(), found, pattern, std::regex_constants::match_continuous),
            "a kernel's signature is not understood");
  };
  require(start != std::string::npos, "a source has no kernel");
  match_at(source.begin() + static_cast<std::ptrdiff_t>(start), head);
  if (found[1].matched) kernel.most_threads = std::stoul(found[1]);
  kernel.name = found[2];
  std::string text = source.substr(0, start) + "static void " + kernel.name + "(";
  std::string arguments;
  std::string sizes;
  do {
    match_at(found[0].second, parameter);
    text += found.str(1) + " " + found.str(2) + found.str(5);
    arguments += argument_for(found[1], found[3], found[4].matched ? std::stoi(found[4]) : 0, kernel, sizes) +
                 found.str(5);
  } while (found[5] == ",");
  return text + std::string(found[0].second, source.end()) + "extern \"C\" const ulong buffer_bytes[] = {" +
         sizes + "0};\nextern \"C\" void entry(stand_in::Thread* self) { stand_in::running = self; " +
         kernel.name + "(" + arguments + "; }\n";
}

bool run_clang(std::vector<std::string> words, const std::string& log) {
  words.insert(words.begin(), "clang++");
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, log.c_str(), O_WRONLY | O_CREAT | O_TRUNC, 0644);
  pid_t child = 0;
  require(posix_spawnp(&child, "clang++", &actions, nullptr, pointers.data(), environ) == 0,
          "it needs clang++");
  posix_spawn_file_actions_destroy(&actions);
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  return status == 0;
}

std::vector<std::string> flags_for(CompileSettings settings) {
  // Metal 3 is C++14, and reads a literal without a suffix as a float.
  std::vector<std::string> flags{"-std=c++14",
                                 "-O1",
                                 "-mf16c",
                                 "-mfma",
                                 "-fno-math-errno",
                                 "-fno-strict-aliasing",
                                 "-fno-exceptions",
                                 "-fno-rtti",
                                 "-nostdinc",
                                 "-nostdlib",
                                 "-shared",
                                 "-fPIC",
                                 "-pipe",
                                 "-w",
                                 "-Xclang",
                                 "-cl-single-precision-constant",
                                 "-I",
                                 STAND_IN_SOURCE_DIR,
                                 "-D__METAL_VERSION__=" + std::to_string(settings.version)};
  if (settings.has_fast_math || has_quirk("fast_math")) flags.emplace_back("-ffast-math");
  if (has_quirk("wrong_shuffles")) flags.emplace_back("-DWRONG_SHUFFLES");
  if (has_quirk("wrong_matrices")) flags.emplace_back("-DWRONG_MATRICES");
  if (has_quirk("a13")) flags.emplace_back("-DNO_MATRICES");
  return flags;
}

}  // namespace

Kernel compile(const std::string& source, CompileSettings settings, std::string& errors) {
  static const auto& headers = *new std::string(content_of(STAND_IN_SOURCE_DIR "/metal_stdlib") +
                                                content_of(STAND_IN_SOURCE_DIR "/kernel_abi.h"));
  Kernel kernel;
  const std::string text = as_host_source(source, kernel);
  std::vector<std::string> words = flags_for(settings);
  std::string key = headers + text;
  for (const std::string& word : words) key += word;

  // Like the system's, its cache is by the whole source.
  const std::string library = STAND_IN_CACHE_DIR "/" + std::to_string(std::hash<std::string>()(key)) + ".so";
  if (!std::filesystem::exists(library)) {
    static std::atomic<int> next_number = 0;
    const std::string stem = library + "." + std::to_string(getpid()) + "." + std::to_string(next_number++);
    std::filesystem::create_directories(STAND_IN_CACHE_DIR);
    std::ofstream(stem + ".cpp") << text;
    words.insert(words.end(), {stem + ".cpp", "-o", stem});
    const bool compiled = run_clang(words, stem + ".log");
    errors = content_of(stem + ".log");
    std::filesystem::remove(stem + ".log");
    std::filesystem::remove(stem + ".cpp");
    if (!compiled) return kernel;
    std::filesystem::rename(stem, library);
  }
  void* const handle = dlopen(library.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) violation(dlerror());
  kernel.library = {handle, dlclose};
  kernel.buffer_bytes = static_cast<const std::size_t*>(dlsym(handle, "buffer_bytes"));
  kernel.entry = reinterpret_cast<void (*)(Thread*)>(dlsym(handle, "entry"));
  return kernel;
}

}  // namespace stand_in
