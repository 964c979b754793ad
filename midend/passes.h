/* Every pass. Each takes a verified module and leaves one. pipeline.c has their names and their order. */
#ifndef MIDEND_PASSES_H
#define MIDEND_PASSES_H

#include "midend/ir/level.h"
#include "midend/target.h"

typedef struct pass_options {
  const target *target; /* NULL before the targets part ways */
  precision_set permitted;
  const char *const *keep_f32; /* globs over node names */
  size_t keep_f32_count;
  const struct tuning *tuning; /* or NULL */
  const char *const *switches; /* those of pass_switches that are on for this run of the pass */
  size_t switch_count;
  ir_opcode anchor; /* OP_MODULE, or the kind of function that a pass of any level is to keep to */
} pass_options;

static inline precision taken_precision(const pass_options *options) {
  return fastest_precision(options->target, options->permitted);
}

bool has_switch(const pass_options *options, const char *name);

typedef void pass_function(ir_op *module, const pass_options *options);

/* Any level. These also take one function for the module. */
pass_function canonicalize_module, eliminate_common_subexpressions, eliminate_dead_code,
    hoist_loop_invariants;
void remove_unused_kernels(ir_op *module); /* which is part of eliminate_dead_code */

/* In midend/mlir */
pass_function lower_affine, convert_elementwise_to_linalg, generalize_named_ops, convert_linalg_to_loops,
    fuse_linalg_ops, convert_tosa_to_linalg, deallocate_buffers, fold_views;

/* Tensor level */
pass_function choose_branches, inline_decoding, find_integer_products, choose_products, shorten_quantizing,
    tabulate_bytes, pack_bits, raise_products, pack_words, inline_views, hoist_slices, fold_constants,
    simplify_contractions, fuse_elementwise, fuse_epilogues, fold_scales, fuse_producers, fuse_attention,
    fuse_quantized_attention, find_key_ranges, find_tallies, lower_precision, choose_layouts, apply_tuning,
    apply_winograd, pair_products, stage_padding, pack_weights, split_depth, pad_weights, limit_operands,
    choose_destinations;

/* Buffer level */
pass_function bufferize, forward_slots, results_to_out_params, group_scalar_code, join_products,
    split_small_runs, pad_operands, split_attention, place_outputs, grow_caches, share_kernels,
    outline_kernels, plan_memory, place_buffers;

/* Kernel level */
pass_function generate_kernels, assign_memory_spaces, pad_shared_memory, place_barriers, lower_checks,
    overlap_launches, narrow_indices, flatten_memrefs, vectorize, lower_lanes, expand_math, lower_index;

#endif
