/* Moves each core op into a kernel of its own. Ops that differ only in their buffers, and in which
 * symbols give their sizes, share one.
 *
 *   tw.map { store exp(%a[%i]), %b[%i] }          tw.dispatch %a, %b {variants = [@map_0]}
 *   tw.map { store exp(%b[%i]), %c[%i] }    =>    tw.dispatch %b, %c {variants = [@map_0]}
 *                                                 gpu.func @map_0(%x, %y) {read_only = [1, 0]} { tw.map ... }
 */
#include "midend/buffer/step_sizes.h"
#include "midend/ir/access.h"
#include "midend/ir/clone.h"
#include "midend/ir/fingerprint.h"
#include "midend/ir/work.h"
#include "midend/passes.h"

#include <string.h>

typedef struct shared_kernel {
  ir_op *function;
  const ir_attr *name;
  const expr **sizes; /* of the op that it was made from */
} shared_kernel;

typedef struct outliner {
  ir_op *module;
  ir_fingerprinter printer; /* its captures are the current op's buffers */
  hash_map kernels;         /* by fingerprint */
  hash_map taken_names;
  int kernel_count;
  step_sizes step;
} outliner;

/* Names from a model never reach generated code. */
static const char *new_kernel_name(outliner *o, const ir_op *op) {
  const char *name = NULL;
  while (!name || map_get_string(&o->taken_names, name))
    name = arena_format(op->context->arena, "%s_%d", strchr(ir_op_name(op), '.') + 1, o->kernel_count++);
  return name;
}

static ir_value *bring_inside(ir_builder *b, ir_value *value, ir_mapping *mapping) {
  if (!map_get(mapping, value)) {
    for (int i = 0; i < value->op->operand_count; i++) bring_inside(b, ir_operand(value->op, i), mapping);
    ir_clone(b, value->op, mapping);
  }
  return map_get(mapping, value);
}

static bool is_written(const ir_value *buffer) {
  IR_FOR_EACH_USE (use, buffer)
    if (ir_has_trait(use->op, TRAIT_WRITES)) return true;
  return false;
}

static ir_op *move_to_kernel(outliner *o, ir_op *op, const char *name) {
  arena *pool = op->context->arena;
  ir_value_list *buffers = &o->printer.captures;
  ir_builder b = builder_at_end(o->module->regions[0]);
  b.location = op->location;
  ir_op *kernel = begin_function(&b, OP_KERNEL, name);
  ir_block *body = b.block;
  ir_mapping mapping = {.pool = pool};
  VEC_FOR_EACH (buffer, buffers) map_put(&mapping, *buffer, ir_add_argument(body, (*buffer)->type));
  IR_WALK (nested, op)
    for (int i = 0; i < nested->operand_count; i++)
      if (!ir_is_inside(ir_operand(nested, i), op))
        ir_set_operand(nested, i, bring_inside(&b, ir_operand(nested, i), &mapping));
  ir_insert(op, body, NULL);
  if (ir_get_int(op, KEY_SEQUENTIAL, 0)) {
    while (op->regions[0]->first != op->regions[0]->last) ir_insert(op->regions[0]->first, body, op);
    ir_erase(op);
    ir_set_expr(kernel, KEY_GRID, ir_int(op->context, 1));
    ir_set_int(kernel, KEY_THREADS, 1);
  }
  end_region(&b);
  int64_t *read_only = ARENA_NEW(pool, int64_t, buffers->count);
  for (int i = 0; i < body->argument_count; i++) read_only[i] = !is_written(body->arguments[i]);
  ir_set_attr(kernel, KEY_READ_ONLY, attr_ints(op->context, read_only, body->argument_count));
  return kernel;
}

static const ir_attr *nodes_in(const ir_op *op) {
  arena *pool = op->context->arena;
  hash_map seen = {.pool = pool};
  VEC(const ir_attr *) nodes = {0};
  for (const ir_op *nested = op; nested; nested = ir_walk_next(nested, op)) {
    if (!nested->location || map_get_string(&seen, nested->location)) continue;
    map_put_string(&seen, nested->location, nested);
    VEC_PUSH(pool, &nodes, attr_string(op->context, nested->location));
  }
  return attr_array(op->context, nodes.items, (int)nodes.count);
}

/* A product goes by its own op, whatever is fused into it, and another kernel by the first few of its ops. */
static const char *source_op_of(const ir_op *op, const ir_attr *nodes) {
  enum { MOST_OPS = 4 };
  arena *pool = op->context->arena;
  hash_map seen = {.pool = pool};
  text names = {.pool = pool};
  for (int i = 0; i < nodes->count; i++) {
    const char *name = map_get_string(&op->context->source_ops, nodes->items[i]->string);
    if (!name || map_get_string(&seen, name)) continue;
    if (op->opcode == OP_ATTENTION) return "Attention";
    if (op->opcode == OP_CONTRACT) return name;
    if (seen.count == MOST_OPS) return arena_format(pool, "%s, ...", names.data);
    text_format(&names, "%s%s", seen.count ? ", " : "", name);
    map_put_string(&seen, name, name);
  }
  return names.data;
}

/* The node of the last store to a buffer is the one whose result it holds. Dispatches share kernels, and so
 * must say this themselves. */
static void note_stores(ir_op *dispatch, const ir_op *op) {
  arena *pool = op->context->arena;
  hash_map nodes = {.pool = pool};
  IR_WALK (store, op)
    if (store->opcode == OP_STORE)
      map_put(&nodes, access_target(store), store->location ? store->location : "");
  int64_t *positions = ARENA_NEW(pool, int64_t, nodes.count);
  const ir_attr **names = ARENA_NEW(pool, const ir_attr *, nodes.count);
  int count = 0;
  for (int i = 0; i < dispatch->operand_count; i++) {
    const char *node = map_get(&nodes, ir_operand(dispatch, i));
    if (!node) continue;
    positions[count] = i;
    names[count++] = attr_string(op->context, node);
  }
  ir_set_attr(dispatch, KEY_STORED, attr_ints(op->context, positions, count));
  ir_set_attr(dispatch, KEY_STORED_BY, attr_array(op->context, names, count));
}

/* Each buffer counts once, and for no more than its accesses can touch, as when rows are gathered. */
static const expr *bytes_moved(const ir_op *op, ir_value_list *buffers) {
  const expr *zero = ir_int(op->context, 0), *total = zero;
  hash_map touched = {.pool = op->context->arena};
  IR_WALK (access, op) {
    if (!ir_has_trait(access, TRAIT_INDEXED)) continue;
    const expr *before = map_get(&touched, access_target(access));
    map_put(&touched, access_target(access),
            expr_add(before ? before : zero, region_run_count(access->block)));
  }
  VEC_FOR_EACH (buffer, buffers) {
    const expr *count = ir_type_element_count((*buffer)->type), *accesses = map_get(&touched, *buffer);
    if (accesses) count = expr_min(count, accesses);
    total = expr_add(total, expr_mul_int(count, element_bytes((*buffer)->type->element)));
  }
  return total;
}

static const ir_attr *take_attr(ir_op *op, ir_key key) {
  const ir_attr *attr = ir_get_attr(op, key);
  ir_set_attr(op, key, NULL);
  return attr;
}

/* Gives each size of the kernel the value that it has in the current op, which may fix some as `offsets`. */
static void bind_sizes(outliner *o, ir_op *dispatch, const shared_kernel *kernel, const ir_attr *offsets,
                       const ir_attr *offset_values) {
  const int count = (int)o->printer.sizes.count;
  const expr **values = o->printer.sizes.items;
  bool differs = false;
  for (int i = 0; i < count; i++) {
    for (int j = 0; offsets && j < offsets->count; j++)
      if (offsets->items[j]->expr == values[i]) values[i] = offset_values->items[j]->expr;
    differs |= values[i] != kernel->sizes[i];
  }
  if (!differs) return;
  ir_set_exprs(dispatch, KEY_OFFSETS, kernel->sizes, count);
  ir_set_exprs(dispatch, KEY_OFFSET_VALUES, values, count);
}

/* A backend may give such a kernel its sizes through memory, where they cost registers. So a kernel that has
 * none to spare, and that a step of generation does not use, is left out. */
static bool is_stepped(outliner *o, const ir_op *op) {
  const bool is_map = op->opcode == OP_MAP || (op->opcode == OP_JOINED && !ir_holds(op, OP_CONTRACT));
  if (!is_map && !ir_get_attr(op, KEY_PARTIAL)) return false;
  VEC_FOR_EACH (size, &o->printer.sizes)
    if (follows_length(&o->step, *size)) return true;
  return false;
}

static void outline(outliner *o, ir_op *op) {
  arena *pool = op->context->arena;
  const ir_attr *tuned_as = take_attr(op, KEY_TUNED_AS), *offsets = take_attr(op, KEY_OFFSETS),
                *offset_values = take_attr(op, KEY_OFFSET_VALUES);
  byte_span key = ir_fingerprint(&o->printer, op);
  ir_value_list *buffers = &o->printer.captures;
  if (op->result_count)
    ir_fail(op, TW_BAD_INPUT, "'%s' must be bufferized before it is outlined", ir_op_name(op));
  VEC_FOR_EACH (buffer, buffers)
    if ((*buffer)->type->kind != TYPE_MEMREF)
      ir_fail(op, TW_UNSUPPORTED,
              "'%s' uses a value that is neither a buffer nor computed from constants and dimensions",
              ir_op_name(op));
  ir_builder b = builder_before(op);
  ir_op *dispatch = build_op(&b, OP_DISPATCH, buffers->items, (int)buffers->count);
  ir_set_attr(dispatch, KEY_TUNED_AS, tuned_as);
  ir_set_attr(dispatch, KEY_NODES, nodes_in(op));
  const char *source_op = source_op_of(op, ir_get_attr(dispatch, KEY_NODES));
  if (source_op) ir_set_string(dispatch, KEY_FROM, source_op);
  note_stores(dispatch, op);
  ir_set_expr(dispatch, KEY_FLOPS, core_op_work(op, TRAIT_FLOAT));
  ir_set_expr(dispatch, KEY_BYTES, bytes_moved(op, buffers));
  const bool follows = is_stepped(o, op);
  shared_kernel *kernel = map_get_bytes(&o->kernels, key.data, key.size);
  if (kernel) {
    ir_erase(op);
  } else {
    kernel = ARENA_NEW(pool, shared_kernel, 1);
    kernel->name = attr_name(op->context, new_kernel_name(o, op));
    kernel->sizes = arena_copy(pool, o->printer.sizes.items, o->printer.sizes.count * sizeof(const expr *));
    map_put_bytes(&o->kernels, key.data, key.size, kernel);
    kernel->function = move_to_kernel(o, op, kernel->name->string);
  }
  if (follows) ir_set_int(kernel->function, KEY_FOLLOWS_LENGTH, 1);
  bind_sizes(o, dispatch, kernel, offsets, offset_values);
  ir_set_attr(dispatch, KEY_VARIANTS, attr_array(dispatch->context, &kernel->name, 1));
}

void outline_kernels(ir_op *module, const pass_options *options) {
  arena *pool = module->context->arena;
  outliner o = {module,
                {.rule = CAPTURE_BY_POSITION, .renames_sizes = true},
                {.pool = pool},
                {.pool = pool},
                0,
                find_step_sizes(module, options)};
  ir_op_list core_ops = {0};
  IR_FOR_EACH_OP (function, module->regions[0]) {
    const char *name = ir_get_string(function, KEY_SYM_NAME);
    if (name) map_put_string(&o.taken_names, name, function);
    if (function->opcode != OP_FUNC) continue;
    IR_WALK (op, function)
      if (op->opcode == OP_JOINED || (ir_has_trait(op, TRAIT_CORE) && !ir_enclosing(op, OP_JOINED)))
        VEC_PUSH(pool, &core_ops, op);
  }
  VEC_FOR_EACH (op, &core_ops) outline(&o, *op);
}
