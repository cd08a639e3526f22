// start_programs WARM_UP FILE...
//
// Loads, compiles and calls each program in a process of its own, and prints that process's id. The first
// id is of one that does nothing. Valgrind counts each from this program's start, so the difference is the
// work.
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>

#include "runtime/checking.h"

namespace {

void start(const char* path) {
  ingot::Method method = ingot::Program::load(path, {.device = ingot::Device::cpu()}).method();
  method.run(ingot::runtime::sample_inputs(method.inputs()));
}

}  // namespace

int main(int count, char** arguments) {
  start(arguments[1]);
  for (int i = 1; i < count; ++i) {
    const pid_t child = ::fork();
    if (child == 0) {
      if (i > 1) start(arguments[i]);
      ::_exit(0);
    }
    int status = -1;
    if (::waitpid(child, &status, 0) != child || status != 0) return 1;
    std::printf("%d\n", child);
    std::fflush(stdout);
  }
  return 0;
}
