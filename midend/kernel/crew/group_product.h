#ifndef MIDEND_KERNEL_CREW_GROUP_PRODUCT_H
#define MIDEND_KERNEL_CREW_GROUP_PRODUCT_H

#include "midend/kernel/cooperative/shared_product.h"

/* The product of two shared tiles by a target's matrix_group, for a schedule that cuts only the rows. Sums
 * and tiles must be left alone from the start of their product until it is finished. Unless it `adds`, it
 * replaces them. */
product make_group_product(variant *v, const target *machine, const product_row *matrix,
                           product_schedule schedule, const shared_tile *rows, shared_tile *columns);
void start_group_product(product *p, const expr *subgroup, const shared_tile *rows,
                         const shared_tile *columns, bool adds);
/* For short sums: makes the whole product apart from the sums, waits for it, and returns it for add_sums. */
product_sums make_partial_sums(const product *p, const expr *subgroup, const shared_tile *rows,
                               const shared_tile *columns);
/* All of the sums as row fragments, and a product that takes those from registers. */
ir_value_list all_sums_as_fragments(const product *p);
void start_group_product_of_fragments(product *p, ir_value_list rows, const shared_tile *columns);
/* Waits for all but the latest `pending` products, after which the sums of these can be used. */
void finish_group_products(ir_builder *b, int pending, product *const *finished, int count);

#endif
