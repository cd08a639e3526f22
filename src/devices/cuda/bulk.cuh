// The instructions behind the statements for warpgroups with different jobs; see gpu::Op.

struct alignas(64) TensorMap {
  u64 words[16];
};

// The shuffle tells the compiler that all lanes have the same.
FUNCTION int warpgroup_id() { return __shfl_sync(0xffffffffu, threadIdx.x / 128, 0); }

template <int Count>
FUNCTION void release_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(Count));
}
template <int Count>
FUNCTION void claim_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(Count));
}

FUNCTION float power_of_two(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

FUNCTION uint shared_address(const uvec4* array, int chunk) { return shared_address(array) + 16 * chunk; }

template <int Arrivals>
FUNCTION void init_barrier(const uvec4* array, int barrier) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(shared_address(array, barrier)), "n"(Arrivals)
               : "memory");
}
FUNCTION void publish_barriers() {
  asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
  publish_copies();
}
FUNCTION void await_barrier(const uvec4* array, int barrier, int parity) {
  asm volatile(
      "{ .reg .pred over; AGAIN: mbarrier.try_wait.parity.shared::cta.b64 over, [%0], %1; @!over bra AGAIN; }" ::"r"(
          shared_address(array, barrier)),
      "r"(parity)
      : "memory");
}
FUNCTION void arrive(const uvec4* array, int barrier) {
  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(shared_address(array, barrier)) : "memory");
}
FUNCTION void arrive_at(const uvec4* array, int barrier, int owner) {
  uint target = shared_address(array, barrier);
  asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(target) : "r"(owner));
  asm volatile("mbarrier.arrive.shared::cluster.b64 _, [%0];" ::"r"(target) : "memory");
}
template <int Bytes>
FUNCTION void arrive_expecting(const uvec4* array, int barrier) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(shared_address(array, barrier)),
               "n"(Bytes)
               : "memory");
}
FUNCTION void arrive_after_copies(const uvec4* array, int barrier) {
  asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" ::"r"(shared_address(array, barrier))
               : "memory");
}
