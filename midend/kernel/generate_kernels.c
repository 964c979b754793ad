/* Replaces each kernel that holds a core op by the variants that a generator writes for it.
 *
 *   gpu.func @k { tw.contract ... }      tw.dispatch {variants = [@k]}
 * becomes
 *   gpu.func @k_row {guard, grid} { loops }   gpu.func @k_tiled {grid} { loops }
 *   tw.dispatch {variants = [@k_row, @k_tiled]}
 */
#include "midend/ir/clone.h"
#include "midend/ir/index.h"
#include "midend/kernel/generator.h"

#include <string.h>

static ir_op *core_op_of(const ir_op *kernel) {
  IR_FOR_EACH_OP (op, kernel->regions[0])
    if (ir_has_trait(op, TRAIT_CORE) || op->opcode == OP_JOINED) return op;
  return NULL;
}

const expr *build_position(ir_builder *b, ir_opcode opcode) {
  return index_expr(build_value(b, opcode, ir_scalar_type(b->context, ELEMENT_INDEX), NULL, 0));
}

/* Two variants may have one tile, and differ in their steps or their stages. */
static const char *variant_name(const generator *g, const char *suffix) {
  const char *name = arena_format(g->context->arena, "%s_%s", ir_get_string(g->kernel, KEY_SYM_NAME), suffix);
  VEC_FOR_EACH (other, &g->variants)
    if (strcmp(ir_get_string(*other, KEY_SYM_NAME), name) == 0)
      return arena_format(g->context->arena, "%s_%zu", name, g->variants.count);
  return name;
}

variant begin_variant(generator *g, const char *suffix, const expr *guard, const expr *grid, int threads) {
  arena *pool = g->context->arena;
  ir_builder beside = builder_before(g->kernel);
  ir_mapping mapping = {.pool = pool};
  ir_op *kernel = ir_clone(&beside, g->kernel, &mapping);
  ir_set_string(kernel, KEY_SYM_NAME, variant_name(g, suffix));
  ir_set_expr(kernel, KEY_GUARD, guard);
  ir_set_expr(kernel, KEY_GRID, grid);
  ir_set_int(kernel, KEY_THREADS, threads);
  VEC_PUSH(pool, &g->variants, kernel);

  variant v = {.builder = builder_before(core_op_of(kernel)), .op = core_op_of(kernel)};
  v.workgroup = build_position(&v.builder, OP_BLOCK_ID);
  v.thread = threads > 1 ? build_position(&v.builder, OP_THREAD_ID) : ir_int(g->context, 0);
  return v;
}

ir_value *variant_buffer(variant *v, ir_element element, const int64_t *dims, int rank, bool is_per_thread) {
  ir_op *first_other = v->op->block->first;
  while (first_other->opcode == OP_ALLOC) first_other = first_other->next;
  ir_builder b = builder_before(first_other);
  const expr *extents[IR_MAX_RANK];
  for (int i = 0; i < rank; i++) extents[i] = ir_int(b.context, dims[i]);
  ir_value *buffer =
      build_allocation(&b, ir_memref_type(b.context, element, extents, rank, SPACE_UNASSIGNED));
  if (is_per_thread) ir_set_int(buffer->op, KEY_PER_THREAD, 1);
  return buffer;
}

static void run_generator(generator *g) {
  bool is_cooperative = g->target->is_cooperative;
  if (g->op->opcode == OP_JOINED && !is_cooperative)
    ir_fail(g->op, TW_UNSUPPORTED, "only a GPU joins products");
  if (g->op->opcode == OP_JOINED)
    generate_joined(g);
  else if (g->op->opcode == OP_CONTRACT)
    (is_cooperative ? generate_cooperative_contract : generate_blocked_contract)(g);
  else if (g->op->opcode == OP_ATTENTION)
    (is_cooperative ? generate_cooperative_attention : generate_blocked_attention)(g);
  else
    (is_cooperative ? generate_cooperative_map : generate_blocked_map)(g);
}

/* Keeps the variants that shuffle, marked as ones to do without. Leaves all alone if none does. */
static bool keep_subgroup_variants(generator *g) {
  ir_op_list kept = {0}, others = {0};
  VEC_FOR_EACH (kernel, &g->variants) {
    ir_op_list *list = ir_holds(*kernel, OP_SHUFFLE_XOR) ? &kept : &others;
    VEC_PUSH(g->context->arena, list, *kernel);
  }
  if (!kept.count) return false;
  VEC_FOR_EACH (kernel, &others) ir_erase(*kernel);
  VEC_FOR_EACH (kernel, &kept) {
    const char *name = ir_get_string(*kernel, KEY_SYM_NAME);
    ir_set_string(*kernel, KEY_SYM_NAME, arena_format(g->context->arena, "%s_subgroups", name));
    ir_set_int(*kernel, KEY_OPTIONAL, 1);
  }
  g->variants = kept;
  return true;
}

/* Where only some devices have subgroups, the variants that use them go before a full set that does not. */
static void generate(generator *g) {
  const target *baseline = g->target;
  if (baseline->optional_subgroup_size) {
    target capable = *baseline;
    capable.subgroup_size = baseline->optional_subgroup_size;
    g->target = &capable;
    run_generator(g);
    g->target = baseline;
    if (!keep_subgroup_variants(g)) return;
  }
  run_generator(g);
}

/* Returns the variants' names. */
static const ir_attr *finish_variants(generator *g) {
  const ir_attr **names = ARENA_NEW(g->context->arena, const ir_attr *, g->variants.count);
  for (size_t i = 0; i < g->variants.count; i++) {
    ir_op *kernel = g->variants.items[i];
    ir_erase(core_op_of(kernel));
    lower_reductions(kernel);
    names[i] = attr_name(g->context, ir_get_string(kernel, KEY_SYM_NAME));
  }
  return attr_array(g->context, names, (int)g->variants.count);
}

static void generate_each(ir_op *module, const target *machine, hash_map *variants_of) {
  IR_FOR_EACH_OP (kernel, module->regions[0]) {
    const ir_op *op = kernel->opcode == OP_KERNEL ? core_op_of(kernel) : NULL;
    if (!op) continue;
    generator g = {module->context, machine, kernel, op, core_space_of(op), {0}};
    generate(&g);
    map_put_string(variants_of, ir_get_string(kernel, KEY_SYM_NAME), finish_variants(&g));
    ir_erase(kernel);
  }
}

void generate_kernels(ir_op *module, const pass_options *options) {
  hash_map variants_of = {.pool = module->context->arena};
  const bool multiplies = ir_holds(module, OP_CONTRACT);
  generate_each(module, options->target, &variants_of);
  if (options->target && (options->target->tries_products || options->target->tries_plain_code)) {
    target certain = *options->target; /* every device must be able to run a trial */
    certain.optional_subgroup_size = 0;
    add_trials(module, &certain, multiplies);
    generate_each(module, &certain, &variants_of);
    add_trial_shuffles(module);
  }
  IR_WALK (op, module) {
    if (op->opcode != OP_DISPATCH) continue;
    const ir_attr *variants = map_get_string(&variants_of, ir_get_attr(op, KEY_VARIANTS)->items[0]->string);
    if (variants) ir_set_attr(op, KEY_VARIANTS, variants);
  }
  ir_advance_level(module, LEVEL_KERNEL);
}
