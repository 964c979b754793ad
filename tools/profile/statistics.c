#include "tools/profile/statistics.h"

#include <math.h>
#include <stdlib.h>

static int compare_samples(const void *a, const void *b) {
  return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

double median_of(double *samples, size_t count) {
  qsort(samples, count, sizeof *samples, compare_samples);
  return (samples[(count - 1) / 2] + samples[count / 2]) / 2;
}

/* For a normal distribution the quartiles are 1.35 deviations apart, and a median errs 1.25 times a mean. */
double error_of_median(const double *sorted, size_t count) {
  const double deviation = (sorted[count - 1 - count / 4] - sorted[count / 4]) / 1.35;
  return 1.25 * deviation / sqrt((double)count);
}
