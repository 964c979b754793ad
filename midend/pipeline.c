#include "midend/pipeline.h"

#include <string.h>

enum { REQUIRED = false, OPTIONAL = true };
enum { ANY, SOURCE = LEVEL_SOURCE, TENSOR = LEVEL_TENSOR, BUFFER = LEVEL_BUFFER, KERNEL = LEVEL_KERNEL };

const pass_info pass_table[] = {
    {"canonicalize", "Simplify indices, conditions, loops and arithmetic", canonicalize_module, ANY,
     OPTIONAL},
    {"cse", "Merge ops that compute the same thing", eliminate_common_subexpressions, ANY, OPTIONAL},
    {"dce", "Remove ops, results and kernels that nothing uses", eliminate_dead_code, ANY, REQUIRED},
    {"loop-invariant-code-motion", "Hoist invariant ops out of loops", hoist_loop_invariants, ANY, OPTIONAL},
    {"affine-licm", "Another name for loop-invariant-code-motion", hoist_loop_invariants, ANY, REQUIRED},
    {"lower-affine", "Turn affine ops into scf, memref and arith ops", lower_affine, ANY, REQUIRED},
    {"convert-tosa-to-linalg", "Write imported TOSA or StableHLO in upstream's linalg and scf ops",
     convert_tosa_to_linalg, ANY, REQUIRED},
    {"convert-elementwise-to-linalg", "Turn arith and math ops on tensors into linalg.generic",
     convert_elementwise_to_linalg, ANY, REQUIRED},
    {"linalg-generalize-named-ops", "Turn named linalg ops into linalg.generic", generalize_named_ops, ANY,
     REQUIRED},
    {"linalg-fuse-elementwise-ops", "Compute a parallel linalg op inside its only reader", fuse_linalg_ops,
     ANY, REQUIRED},
    {"convert-linalg-to-loops", "Turn linalg ops on buffers into scf.for loops", convert_linalg_to_loops, ANY,
     REQUIRED},
    {"inline-views", "Turn transposes, reshapes, slices and pads into their readers' indices", inline_views,
     TENSOR, OPTIONAL},
    {"inline-decoding", "Widen quantized numbers in each op that reads them", inline_decoding, TENSOR,
     OPTIONAL},
    {"integer-products", "Sum dequantized bytes as integers, and scale the sums", find_integer_products,
     TENSOR, OPTIONAL},
    {"fold-constants", "Compute tensors that depend on constants alone", fold_constants, TENSOR, OPTIONAL},
    {"hoist-slices", "Compute only the position along an axis that is read", hoist_slices, TENSOR, OPTIONAL},
    {"simplify-contractions", "Regroup a contraction's dimensions, or make it a reduction",
     simplify_contractions, TENSOR, REQUIRED},
    {"fuse-elementwise", "Join chains of elementwise maps", fuse_elementwise, TENSOR, OPTIONAL},
    {"fuse-epilogues", "Compute elementwise readers of a contraction in its epilogue", fuse_epilogues, TENSOR,
     OPTIONAL},
    {"fuse-producers", "Compute maps and reductions inside the op that reads them", fuse_producers, TENSOR,
     OPTIONAL},
    {"fold-scales", "Fold BatchNorm and other constant scales into weights", fold_scales, TENSOR, OPTIONAL},
    {"fuse-attention", "Join scores, softmax and weighted sum into one op", fuse_attention, TENSOR, OPTIONAL},
    {"choose-layouts", "Order each tensor's dimensions for its writer and readers", choose_layouts, TENSOR,
     OPTIONAL},
    {"apply-tuning", "Give each kernel the schedule that --tuning holds for its shape", apply_tuning, TENSOR,
     REQUIRED},
    {"winograd", "Do 3x3 convolutions with fewer multiplications", apply_winograd, TENSOR, OPTIONAL},
    {"stage-padding", "Copy a padded input whose rows are short", stage_padding, TENSOR, OPTIONAL},
    {"lower-precision", "Narrow operands and storage as --precision allows", lower_precision, TENSOR,
     OPTIONAL},
    {"choose-products", "Give narrow operands the target's fastest exact instruction", choose_products,
     TENSOR, REQUIRED},
    {"shorten-quantizing", "Move a quantization's division into the scales before it", shorten_quantizing,
     TENSOR, OPTIONAL},
    {"find-key-ranges", "Tabulate the keys that a mask leaves to each query", find_key_ranges, TENSOR,
     OPTIONAL},
    {"pack-bits", "Store 4-bit and 2-bit constants several to a byte", pack_bits, TENSOR, OPTIONAL},
    {"pack-weights", "Lay constant operands out in the order that kernels read them", pack_weights, TENSOR,
     OPTIONAL},
    {"split-depth", "Split deep sums that have too few results to fill the device", split_depth, TENSOR,
     OPTIONAL},
    {"split-small-runs", "Split a deep product in those runs whose sizes give it few results",
     split_small_runs, BUFFER, OPTIONAL},
    {"pad-weights", "Store a weight of odd width in rows of whole vectors", pad_weights, TENSOR, OPTIONAL},
    {"pad-operands", "Copy an operand of odd width into rows of whole vectors", pad_operands, BUFFER,
     OPTIONAL},
    {"limit-operands", "Join tensors where a kernel would take too many arguments", limit_operands, TENSOR,
     REQUIRED},
    {"choose-destinations", "Offer an elementwise input as a result's destination", choose_destinations,
     TENSOR, OPTIONAL},
    {"one-shot-bufferize", "Give tensors buffers, in place where no old value is needed", bufferize,
     SOURCE | TENSOR, REQUIRED},
    {"forward-slots", "Compute in place what a loop carries or a branch gives", forward_slots, BUFFER,
     OPTIONAL},
    {"buffer-results-to-out-params", "Make functions' results arguments", results_to_out_params,
     SOURCE | BUFFER, REQUIRED},
    {"buffer-deallocation", "Free each buffer after its last use", deallocate_buffers, ANY, REQUIRED},
    {"fold-views", "Make an imported entry reach each buffer directly, not through views", fold_views, BUFFER,
     REQUIRED},
    {"group-scalar-code", "Make each run of sequential code one op of one thread", group_scalar_code, BUFFER,
     REQUIRED},
    {"place-outputs", "Compute what a branch gives straight into the output", place_outputs, BUFFER,
     OPTIONAL},
    {"grow-caches", "Let an output that starts as an input continue it in place", grow_caches, BUFFER,
     OPTIONAL},
    {"split-attention", "Cut the keys of a few queries into parts", split_attention, BUFFER, OPTIONAL},
    {"share-kernels", "Give one kernel to many ops that differ only in their offsets", share_kernels, BUFFER,
     OPTIONAL},
    {"outline-kernels", "Move each core op into a kernel, sharing equal ones", outline_kernels, BUFFER,
     REQUIRED},
    {"plan-memory", "Pack the buffers' live ranges into one arena", plan_memory, BUFFER, OPTIONAL},
    {"place-buffers", "Give each buffer that is not planned yet bytes of its own", place_buffers, BUFFER,
     REQUIRED},
    {"lower-checks", "Report bad indices through the status word", lower_checks, KERNEL, REQUIRED},
    {"generate-kernels", "Write each kernel's tiled loop nest and its variants", generate_kernels, BUFFER,
     REQUIRED},
    {"assign-memory-spaces", "Place each buffer in global, shared or private memory", assign_memory_spaces,
     KERNEL, REQUIRED},
    {"pad-shared-memory", "Pad shared rows against bank conflicts", pad_shared_memory, KERNEL, OPTIONAL},
    {"place-barriers", "Separate conflicting accesses to shared memory", place_barriers, KERNEL, REQUIRED},
    {"overlap-launches", "Start each kernel, and fetch its weights, during the one before", overlap_launches,
     KERNEL, OPTIONAL},
    {"narrow-indices", "Use 32-bit indices where tensors are small enough", narrow_indices, KERNEL, OPTIONAL},
    {"flatten-memrefs", "Address each buffer by one offset", flatten_memrefs, KERNEL, REQUIRED},
    {"vectorize", "Turn lanes of scalar code into vector ops", vectorize, KERNEL, OPTIONAL},
    {"lower-lanes", "Run the remaining lanes one after another", lower_lanes, KERNEL, REQUIRED},
    {"expand-math", "Replace ops that the target lacks by ones that it has", expand_math, KERNEL, REQUIRED},
    {"lower-index", "Turn index expressions into arithmetic and scalar arguments", lower_index, KERNEL,
     REQUIRED},
};
const size_t pass_count = COUNT_OF(pass_table);

const pass_switch pass_switches[] = {
    {"one-shot-bufferize", "bufferize-function-boundaries", "Make arguments and results memrefs too"},
    {"one-shot-bufferize", "function-boundary-type-conversion=identity-layout-map",
     "Give called functions dense arguments"},
    {"one-shot-bufferize", "allow-return-allocs-from-loops",
     "Let a loop carry a new buffer on, in place of a copy"},
    {0}};

/* clang-format off */
const char *const shared_pipeline[] = {
    "dce", "inline-views", "canonicalize", "dce", "cse", "inline-decoding", "dce", "fold-constants",
    "canonicalize", "dce", "integer-products", "dce", "hoist-slices", "dce", "simplify-contractions", "dce",
    "fuse-elementwise", "fuse-epilogues", "fuse-producers", "canonicalize", "cse", "dce",
    "fold-scales", "fuse-attention", "dce", "hoist-slices", "dce",
    NULL};

const char *const target_pipeline[] = {
    /* Tensors */
    "choose-layouts", "apply-tuning", "winograd", "stage-padding", "dce", "fold-constants", "lower-precision",
    "choose-products", "dce", "shorten-quantizing", "find-key-ranges", "dce",
    "cse", "fold-constants", "pack-weights", "split-depth",
    "canonicalize", "dce", "fold-constants", "pad-weights", "pack-bits", "fold-constants", "canonicalize", "dce", "limit-operands",
    /* Buffers */
    "choose-destinations", "one-shot-bufferize", "forward-slots", "buffer-results-to-out-params",
    "fold-views", "group-scalar-code", "place-outputs", "grow-caches",
    "split-small-runs", "pad-operands",
    "split-attention", "share-kernels", "outline-kernels", "plan-memory", "place-buffers",
    /* Kernels */
    "generate-kernels", "lower-checks", "canonicalize", "dce",
    "assign-memory-spaces", "pad-shared-memory", "place-barriers", "flatten-memrefs", "dce", "overlap-launches",
    "narrow-indices", "vectorize", "lower-lanes", "canonicalize", "cse", "dce", "expand-math", "lower-index",
    "loop-invariant-code-motion", "cse", "dce",
    NULL};
/* clang-format on */

bool has_switch(const pass_options *options, const char *name) {
  for (size_t i = 0; i < options->switch_count; i++)
    if (strcmp(options->switches[i], name) == 0) return true;
  return false;
}
