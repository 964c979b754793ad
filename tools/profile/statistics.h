/* Summaries of noisy timings. */
#ifndef TOOLS_PROFILE_STATISTICS_H
#define TOOLS_PROFILE_STATISTICS_H

#include <stddef.h>

/* Sorts the samples. */
double median_of(double *samples, size_t count);
/* Of sorted samples: the standard error of their median, judged from their quartiles. */
double error_of_median(const double *sorted, size_t count);

#endif
