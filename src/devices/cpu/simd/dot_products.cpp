#include "devices/cpu/simd/dot_products.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif

#include "core/os.h"

namespace ingot::cpu {

bool has_dot_products([[maybe_unused]] int bits) {
#ifdef __x86_64__
  constexpr unsigned kAvx512Vnni = 1U << 11;
  constexpr unsigned kAvxVnni = 1U << 4;
  unsigned eax = 0;
  unsigned ebx = 0;
  unsigned ecx = 0;
  unsigned edx = 0;
  __get_cpuid_count(7, bits == 512 ? 0 : 1, &eax, &ebx, &ecx, &edx);
  return (bits == 512 ? ecx & kAvx512Vnni : eax & kAvxVnni) != 0;
#elif defined(__aarch64__)
  return os::has_arm_dot_product();
#else
  return false;
#endif
}

}  // namespace ingot::cpu
