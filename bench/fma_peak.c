/* Prints the f32 FMA throughput of N threads, in GFLOP/s: fma_peak N.
 * Build with -O2 -march=native -ffp-contract=fast -pthread. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#if defined(__AVX512F__)
enum { LANES = 16, CHAINS = 24 };
#elif defined(__AVX__)
enum { LANES = 8, CHAINS = 12 };
#elif defined(__aarch64__)
enum { LANES = 4, CHAINS = 24 };
#else
enum { LANES = 4, CHAINS = 12 };
#endif
enum { STEPS = 10000000, TRIALS = 5, MAX_THREADS = 1024 };

typedef float vector __attribute__((vector_size(LANES * sizeof(float))));

/* The chains are independent, and enough of them to cover the instruction's latency. */
static void *multiply_and_add(void *unused) {
  volatile float opaque = 0.5F;
  const vector half = (vector){0} + opaque;
  vector sums[CHAINS];
  for (int chain = 0; chain < CHAINS; chain++) sums[chain] = half * (float)chain;
  for (int step = 0; step < STEPS; step++) {
#pragma GCC unroll 24
    for (int chain = 0; chain < CHAINS; chain++) sums[chain] = sums[chain] * half + half;
  }
  for (int chain = 0; chain < CHAINS; chain++)
    for (int lane = 0; lane < LANES; lane++) opaque += sums[chain][lane];
  return unused;
}

static double seconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

int main(int count, char **arguments) {
  long threads = count == 2 ? strtol(arguments[1], NULL, 10) : 0;
  if (threads < 1 || threads > MAX_THREADS) {
    fputs("usage: fma_peak THREADS\n", stderr);
    return 2;
  }
  double best = 0;
  for (int trial = 0; trial < TRIALS; trial++) {
    pthread_t workers[MAX_THREADS];
    double start = seconds();
    for (long i = 0; i < threads; i++)
      if (pthread_create(&workers[i], NULL, multiply_and_add, NULL) != 0) return 1;
    for (long i = 0; i < threads; i++) pthread_join(workers[i], NULL);
    double rate = 2e-9 * LANES * CHAINS * STEPS * (double)threads / (seconds() - start);
    if (rate > best) best = rate;
  }
  printf("%.1f\n", best);
  return 0;
}
