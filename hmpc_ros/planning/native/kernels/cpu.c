/* Asks the CPU itself what it can run. Built for the baseline instruction set, so it is safe everywhere.
 * /proc/cpuinfo and -march=native describe the host, which is wrong under an emulator or valgrind. */

/* An index into _VECTOR_FLAGS of planning/native/compiler.py. 64-bit Arm always has NEON, so it needs no flags. */
int vector_level(void) {
#if defined(__x86_64__)
  __builtin_cpu_init();
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return 0;
  return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq") ? 2 : 1;
#else
  return 0;
#endif
}
