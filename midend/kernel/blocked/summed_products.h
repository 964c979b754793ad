/* A matrix product of f64s or wide integers reaches the generators as a map around a sum of products, since
 * only f32 and bytes stay contractions. A workgroup takes a block of its rows and one panel of its columns:
 *
 *   for each block of the depth
 *     pack the factor that the columns move, which then stays in L1
 *     for each tile of rows:  totals += the sums of that block, which are in registers
 *   run the rest of the map on the totals
 */
#ifndef MIDEND_KERNEL_BLOCKED_SUMMED_PRODUCTS_H
#define MIDEND_KERNEL_BLOCKED_SUMMED_PRODUCTS_H

#include "midend/kernel/generator.h"

/* Returns false, having done nothing, for any other map. */
bool generate_summed_products(generator *g);

#endif
