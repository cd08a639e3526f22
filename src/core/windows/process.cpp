#include <io.h>

#include <algorithm>
#include <limits>

#include "core/os.h"
#include "core/os_memory.h"
#include "core/os_terminal.h"
#include "core/windows/system.h"

// After windows.h, which it needs.
#include <shellapi.h>

namespace ingot::os {

std::filesystem::path native_path(const std::string& path) {
  std::wstring wide(path.size(), L'\0');
  const int length = static_cast<int>(path.size());
  wide.resize(::MultiByteToWideChar(CP_UTF8, 0, path.data(), length, wide.data(), length));
  return wide;
}

std::string text_of_path(const std::filesystem::path& path) {
  const std::wstring& wide = path.native();
  std::string text(3 * wide.size(), '\0');
  text.resize(::WideCharToMultiByte(CP_UTF8, 0, wide.data(), static_cast<int>(wide.size()), text.data(),
                                    static_cast<int>(text.size()), nullptr, nullptr));
  return text;
}

// What `main` gets has lost the characters that the system's code page lacks.
std::vector<std::string> arguments(int count, char** /*words*/) {
  const std::unique_ptr<wchar_t*, decltype(&::LocalFree)> wide(
      ::CommandLineToArgvW(::GetCommandLineW(), &count), ::LocalFree);
  if (!wide) throw std::bad_alloc();
  std::vector<std::string> words(count);
  std::transform(wide.get(), wide.get() + count, words.begin(), text_of_path);
  return words;
}

std::string environment(const char* name) {
  const std::filesystem::path wide_name = native_path(name);
  std::wstring value(::GetEnvironmentVariableW(wide_name.c_str(), nullptr, 0), L'\0');
  value.resize(::GetEnvironmentVariableW(wide_name.c_str(), value.data(), static_cast<DWORD>(value.size())));
  return text_of_path(value);
}

std::optional<Library> Library::open(const std::vector<std::string>& candidates, std::string& failure) {
  failure = "there is no library to try";
  for (const std::string& candidate : candidates) {
    std::filesystem::path path = native_path(candidate);
    // Never from wherever the user happens to be.
    const DWORD places =
        LOAD_LIBRARY_SEARCH_DEFAULT_DIRS | (path.is_absolute() ? LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR : 0);
    if (HMODULE handle = ::LoadLibraryExW(path.make_preferred().c_str(), nullptr, places)) {
      failure.clear();
      return Library(handle);
    }
    if (&candidate == candidates.data()) failure = last_error().insert(0, candidate + ": ");
  }
  return std::nullopt;
}

void* Library::symbol(const char* name) const {
  return reinterpret_cast<void*>(::GetProcAddress(static_cast<HMODULE>(handle_), name));
}

bool is_terminal(std::FILE* stream) { return ::_isatty(::_fileno(stream)) != 0; }

bool errors_go_to_terminal() {
  DWORD mode = 0;
  return ::GetConsoleMode(::GetStdHandle(STD_ERROR_HANDLE), &mode) != 0 &&
         (mode & ENABLE_VIRTUAL_TERMINAL_PROCESSING) != 0;
}

std::size_t page_size() {
  SYSTEM_INFO system{};
  ::GetSystemInfo(&system);
  return system.dwPageSize;
}

// They take a privilege that applications do not have.
void prefer_huge_pages(void* /*address*/, std::size_t /*size*/) {}

std::size_t memory_size() {
  static const std::size_t size = [] {
    MEMORYSTATUSEX memory{.dwLength = sizeof(memory)};
    return ::GlobalMemoryStatusEx(&memory) != 0 ? memory.ullTotalPageFile
                                                : std::numeric_limits<std::size_t>::max();
  }();
  return size;
}

int core_count() { return std::max(static_cast<int>(::GetActiveProcessorCount(ALL_PROCESSOR_GROUPS)), 1); }

}  // namespace ingot::os
