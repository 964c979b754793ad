/* Generators turn a kernel that holds one core op into variants that hold loops. Each writes a known good
 * loop nest and inlines the op's regions into it with core_inline_region.
 *
 * What a generator leaves is finished by others: a remaining tw.reduce becomes a serial loop, tw.lanes is
 * vectorized, allocations get their memory space and padding, and barriers are placed from the accesses. */
#ifndef MIDEND_KERNEL_GENERATOR_H
#define MIDEND_KERNEL_GENERATOR_H

#include "midend/ir/clone.h"
#include "midend/ir/core_ops.h"
#include "midend/passes.h"

typedef struct generator {
  ir_context *context;
  const target *target;
  ir_op *kernel;
  const ir_op *op;  /* the kernel's core op; choose schedules from this one */
  core_space space; /* its extents */
  ir_op_list variants;
} generator;

typedef struct variant {
  ir_builder builder;
  const ir_op *op; /* this variant's copy of the core op; inline regions from this one */
  const expr *workgroup, *thread;
} variant;

/* Variants are tried in the order made. `guard` holds where it is at least 0, and is NULL for the last. */
variant begin_variant(generator *g, const char *suffix, const expr *guard, const expr *grid, int threads);
/* What an op such as gpu.thread_id gives. */
const expr *build_position(ir_builder *b, ir_opcode opcode);
/* A buffer of constant size, one per workgroup or one per thread. */
ir_value *variant_buffer(variant *v, ir_element element, const int64_t *dims, int rank, bool is_per_thread);

/* How a tw.map splits into rows. Its reductions depend on the row dimensions alone, so a generator
 * computes them once per row and then loops over the other dimensions. */
typedef struct map_rows {
  ir_op_list reductions; /* those directly in the body, in order */
  bool is_row[IR_MAX_RANK];
} map_rows;

map_rows map_rows_of(const ir_op *map);
/* A generator maps the row indices, then for each reduction copies what its region uses (ir_clone_captures),
 * computes it and maps its result. Last this emits the rest of the map's body. */
void emit_rest(ir_builder *b, const ir_block *body, const hash_map *mapping);
/* What a reduction's region yields at `point`. */
ir_value *emit_reduced_element(ir_builder *b, const ir_op *reduce, const dim_list *point,
                               const hash_map *mapping);

/* combiner(total, element), as an FMA where that sums a product that nothing else uses. */
ir_value *build_accumulation(ir_builder *b, ir_opcode combiner, ir_value *total, ir_value *element);
/* Turns each tw.reduce under `root` into serial loops. */
void lower_reductions(ir_op *root);

/* Adds kernels that still hold their core op, after the others have their loops. */
void add_trials(ir_op *module, const target *machine, bool multiplies);
/* Once those have loops too, gives them each shuffle that the module relies on. */
void add_trial_shuffles(ir_op *module);

/* Cache-blocked, for workgroups of one thread. */
void generate_blocked_map(generator *g);
void generate_blocked_contract(generator *g);
void generate_blocked_attention(generator *g);

/* Cooperative, for workgroups of many. */
void generate_cooperative_map(generator *g);
void generate_cooperative_contract(generator *g);
void generate_cooperative_attention(generator *g);
void generate_joined(generator *g);

#endif
