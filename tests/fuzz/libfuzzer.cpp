// What libFuzzer calls. It passes over flags with two dashes, so these are ours:
//   --target=NAME   the target to run
//   --seed=FOLDER   writes the target's seeds there, and ends
#include <algorithm>
#include <cstdlib>

#include "core/digest.h"
#include "core/os.h"
#include "fuzz/targets.h"

// Weak, so that the ordinary tests can link this file too.
extern "C" [[gnu::weak]] std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t most);

namespace ingot::fuzz {
namespace {

const Target* chosen_target = nullptr;

std::string flag_value(std::span<char*> arguments, std::string_view flag) {
  for (const std::string_view argument : arguments) {
    if (argument.starts_with(flag)) return std::string(argument.substr(flag.size()));
  }
  return {};
}

void write_seeds(const std::string& folder) {
  os::create_directories(folder);
  for (const std::string& seed : chosen_target->seeds()) {
    os::AtomicFile file(folder + "/" + Digest::of(seed).hex());
    file.write(std::as_bytes(std::span(seed)));
    file.commit(/*durable=*/false);
  }
}

}  // namespace

extern "C" int LLVMFuzzerInitialize(const int* count, char*** values) {
  const std::span<char*> arguments(*values, *count);
  set_notice_handler([](std::string_view /*message*/) {});
  for (const Target& target : targets()) {
    if (target.name == flag_value(arguments, "--target=")) chosen_target = &target;
  }
  if (chosen_target == nullptr) {
    for (const Target& target : targets()) fmt::print("{}\n", target.name);
    std::exit(flag_value(arguments, "--target=").empty() ? 0 : 2);
  }
  if (const std::string folder = flag_value(arguments, "--seed="); !folder.empty()) {
    write_seeds(folder);
    std::exit(0);
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  chosen_target->accepts(std::as_bytes(std::span(data, size)));
  return 0;
}

extern "C" std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size, std::size_t most,
                                               unsigned seed) {
  if (chosen_target->name == "blob" && seed % 4 != 0) {
    const std::vector<std::byte> changed = mutate_blob(std::as_bytes(std::span(data, size)), seed);
    if (!changed.empty() && changed.size() <= most) {
      std::copy(changed.begin(), changed.end(), reinterpret_cast<std::byte*>(data));
      return changed.size();
    }
  }
  // An insertion breaks every offset that crosses it, so most changes keep the size.
  return LLVMFuzzerMutate(data, size, seed % 3 == 0 || size == 0 ? most : size);
}

}  // namespace ingot::fuzz
