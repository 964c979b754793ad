/* A handle is the IR's own pointer. Queries cannot fail. Whatever allocates or checks its arguments runs
 * under an arena_try of its own, so that no longjmp crosses a plugin's frames. */
#include "driver/plugin/plugin_host.h"

#include "midend/ir/builder.h"
#include "midend/text/text_form.h"

#include <string.h>

#define OP(handle) ((ir_op *)(handle))
#define VALUE(handle) ((ir_value *)(handle))

typedef struct host {
  tw_ir functions; /* first, so that a plugin's `ir` leads back here */
  ir_context *context;
  tw_error error;
} host;

/* Queries */

static const char *name_of(const tw_op *op) { return op ? written_name(OP(op)) : NULL; }
static const char *location_of(const tw_op *op) { return op ? OP(op)->location : NULL; }

static unsigned effects_of(const tw_op *op) {
  if (!op) return 0;
  unsigned traits = ir_nested_traits(OP(op));
  bool is_pinned = ir_has_trait(OP(op), TRAIT_TERMINATOR | TRAIT_ISOLATED) ||
                   (traits & (TRAIT_EFFECT | TRAIT_CONVERGENT | TRAIT_ALLOCATES | TRAIT_UPDATES));
  return (traits & TRAIT_READS ? TW_EFFECT_READS : 0u) | (traits & TRAIT_WRITES ? TW_EFFECT_WRITES : 0u) |
         (traits & TRAIT_MAY_FAULT ? TW_EFFECT_MAY_FAULT : 0u) | (is_pinned ? TW_EFFECT_PINNED : 0u);
}

static bool is_below(int position, int count) { return position >= 0 && position < count; }
static int region_count_of(const tw_op *op) { return op ? OP(op)->region_count : 0; }

static const ir_block *region_of(const tw_op *op, int region) {
  return is_below(region, region_count_of(op)) ? OP(op)->regions[region] : NULL;
}

static tw_op *first_in(const tw_op *op, int region) {
  return region_of(op, region) ? (tw_op *)region_of(op, region)->first : NULL;
}

static tw_op *next_after(const tw_op *op) { return op && OP(op)->block ? (tw_op *)OP(op)->next : NULL; }
static tw_op *parent_of(const tw_op *op) { return op ? (tw_op *)ir_parent(OP(op)) : NULL; }

static tw_value *operand_of(const tw_op *op, int position) {
  return op && is_below(position, OP(op)->operand_count) ? (tw_value *)ir_operand(OP(op), position) : NULL;
}

static tw_value *result_of(const tw_op *op, int position) {
  return op && is_below(position, OP(op)->result_count) ? (tw_value *)OP(op)->results[position] : NULL;
}

static tw_value *argument_of(const tw_op *op, int region, int position) {
  const ir_block *block = region_of(op, region);
  return block && is_below(position, block->argument_count) ? (tw_value *)block->arguments[position] : NULL;
}

static tw_op *defining_op_of(const tw_value *value) { return value ? (tw_op *)VALUE(value)->op : NULL; }

static bool is_inside(const tw_value *value, const tw_op *op) {
  return value && op && ir_value_block(VALUE(value)) && ir_is_inside(VALUE(value), OP(op));
}

static bool is_used(const tw_value *value) { return value && VALUE(value)->uses; }
static const tw_type *type_of(const tw_value *value) {
  return value ? (const tw_type *)VALUE(value)->type : NULL;
}

static const ir_attr *attr_of(const tw_op *op, const char *name, ir_attr_kind kind) {
  const ir_attr *attr = op && name ? ir_get_named_attr(OP(op), name) : NULL;
  return attr && attr->kind == kind ? attr : NULL;
}

static bool get_int(const tw_op *op, const char *name, int64_t *out_value) {
  const ir_attr *attr = attr_of(op, name, ATTR_INT);
  if (attr && out_value) *out_value = attr->integer;
  return attr != NULL;
}

static bool get_float(const tw_op *op, const char *name, double *out_value) {
  const ir_attr *attr = attr_of(op, name, ATTR_FLOAT);
  if (attr && out_value) *out_value = attr->real;
  return attr != NULL;
}

static const char *get_string(const tw_op *op, const char *name) {
  const ir_attr *attr = attr_of(op, name, ATTR_STRING);
  return attr ? attr->string : NULL;
}

/* Calls that can fail */

typedef struct call {
  const char *function;
  ir_context *context;
  ir_op *op, *before;
  ir_value *value, *replacement;
  tw_value *const *operands;
  int number;
  const char *name;
  const ir_type *type;
  ir_attr attr;
  void *result;
} call;

static void *guarded(tw_ir *ir, void (*body)(void *), call arguments) {
  host *self = (host *)ir;
  arguments.context = self->context;
  if (self->error.status == TW_OK) arena_try(self->context->arena, body, &arguments, &self->error);
  return self->error.status == TW_OK ? arguments.result : NULL;
}

static void require(const call *c, bool condition, const char *otherwise) {
  if (!condition) arena_fail(c->context->arena, TW_BAD_INPUT, "%s: %s", c->function, otherwise);
}

static void require_placed(const call *c, const ir_op *op) {
  require(c, op != NULL, "an op is NULL");
  for (const ir_op *outer = op; outer; outer = ir_parent(outer))
    require(c, !outer->is_erased, "an op has been erased");
  require(c, op->block != NULL, "an op is the module itself");
}

static void do_type_name(void *argument) {
  call *c = argument;
  require(c, c->type != NULL, "the type is NULL");
  text name = {.pool = c->context->arena};
  ir_print_type(&name, c->type);
  c->result = name.data;
}

static void do_scalar_type(void *argument) {
  call *c = argument;
  for (int element = 0; c->name && element < ELEMENT_COUNT; element++)
    if (strcmp(element_name((ir_element)element), c->name) == 0)
      c->result = (void *)ir_scalar_type(c->context, (ir_element)element);
  require(c, c->result != NULL, "there is no such scalar type");
}

static void do_create(void *argument) {
  call *c = argument;
  require_placed(c, c->before);
  require(c, c->name != NULL, "the name is NULL");
  ir_opcode opcode = ir_opcode_named(c->name);
  require(c, opcode != OP_COUNT, arena_format(c->context->arena, "there is no op '%s'", c->name));
  require(c, !ir_info(opcode)->regions, "the op has regions");
  require(c, c->number == 0 || (c->number > 0 && c->operands), "the operands are missing");
  ir_value **operands = ARENA_NEW(c->context->arena, ir_value *, (size_t)c->number);
  for (int i = 0; i < c->number; i++) {
    operands[i] = VALUE(c->operands[i]);
    require(c, operands[i] != NULL, "an operand is NULL");
  }
  ir_builder b = builder_before(c->before);
  c->result = build_op(&b, opcode, operands, c->number);
  if (c->type) ir_add_result(c->result, c->type);
}

static void do_move(void *argument) {
  call *c = argument;
  require_placed(c, c->op);
  require_placed(c, c->before);
  for (const ir_op *outer = ir_parent(c->before); outer; outer = ir_parent(outer))
    require(c, outer != c->op, "an op cannot move into itself");
  ir_insert(c->op, c->before->block, c->before);
}

static void do_erase(void *argument) {
  call *c = argument;
  require_placed(c, c->op);
  ir_erase(c->op);
}

static void do_set_operand(void *argument) {
  call *c = argument;
  require_placed(c, c->op);
  require(c, is_below(c->number, c->op->operand_count), "the position is out of range");
  require(c, c->value != NULL, "the value is NULL");
  ir_set_operand(c->op, c->number, c->value);
}

static void do_replace_uses(void *argument) {
  call *c = argument;
  require(c, c->value && c->replacement, "a value is NULL");
  ir_replace_uses(c->value, c->replacement);
}

static void do_set_attr(void *argument) {
  call *c = argument;
  require_placed(c, c->op);
  require(c, c->name && (c->attr.kind != ATTR_STRING || c->attr.string), "a string is NULL");
  const ir_attr *value = c->attr.kind == ATTR_INT     ? attr_int(c->context, c->attr.integer)
                         : c->attr.kind == ATTR_FLOAT ? attr_float(c->context, c->attr.real)
                                                      : attr_string(c->context, c->attr.string);
  ir_set_named_attr(c->op, arena_format(c->context->arena, "%s", c->name), value);
}

static const char *type_name(tw_ir *ir, const tw_type *type) {
  return guarded(ir, do_type_name, (call){.function = "type_name", .type = (const ir_type *)type});
}

static const tw_type *scalar_type(tw_ir *ir, const char *name) {
  return guarded(ir, do_scalar_type, (call){.function = "scalar_type", .name = name});
}

static tw_op *create(tw_ir *ir, tw_op *before, const char *name, tw_value *const *operands, int operand_count,
                     const tw_type *type) {
  return guarded(ir, do_create,
                 (call){.function = "create",
                        .before = OP(before),
                        .name = name,
                        .operands = operands,
                        .number = operand_count,
                        .type = (const ir_type *)type});
}

static void move_before(tw_ir *ir, tw_op *op, tw_op *before) {
  guarded(ir, do_move, (call){.function = "move_before", .op = OP(op), .before = OP(before)});
}

static void erase(tw_ir *ir, tw_op *op) { guarded(ir, do_erase, (call){.function = "erase", .op = OP(op)}); }

static void set_operand(tw_ir *ir, tw_op *op, int position, tw_value *value) {
  guarded(ir, do_set_operand,
          (call){.function = "set_operand", .op = OP(op), .number = position, .value = VALUE(value)});
}

static void replace_uses(tw_ir *ir, tw_value *value, tw_value *replacement) {
  guarded(ir, do_replace_uses,
          (call){.function = "replace_uses", .value = VALUE(value), .replacement = VALUE(replacement)});
}

static void set_attr(tw_ir *ir, const char *function, tw_op *op, const char *name, ir_attr value) {
  guarded(ir, do_set_attr, (call){.function = function, .op = OP(op), .name = name, .attr = value});
}

static void set_int(tw_ir *ir, tw_op *op, const char *name, int64_t value) {
  set_attr(ir, "set_int", op, name, (ir_attr){.kind = ATTR_INT, .integer = value});
}

static void set_float(tw_ir *ir, tw_op *op, const char *name, double value) {
  set_attr(ir, "set_float", op, name, (ir_attr){.kind = ATTR_FLOAT, .real = value});
}

static void set_string(tw_ir *ir, tw_op *op, const char *name, const char *value) {
  set_attr(ir, "set_string", op, name, (ir_attr){.kind = ATTR_STRING, .string = value});
}

static const tw_ir functions = {.name = name_of,
                                .location = location_of,
                                .effects = effects_of,
                                .region_count = region_count_of,
                                .first = first_in,
                                .next = next_after,
                                .parent = parent_of,
                                .operand = operand_of,
                                .result = result_of,
                                .argument = argument_of,
                                .defining_op = defining_op_of,
                                .is_inside = is_inside,
                                .is_used = is_used,
                                .type = type_of,
                                .get_int = get_int,
                                .get_float = get_float,
                                .get_string = get_string,
                                .type_name = type_name,
                                .scalar_type = scalar_type,
                                .create = create,
                                .move_before = move_before,
                                .erase = erase,
                                .set_operand = set_operand,
                                .replace_uses = replace_uses,
                                .set_int = set_int,
                                .set_float = set_float,
                                .set_string = set_string};

void run_plugin_pass(const tw_pass *pass, ir_op *module) {
  host self = {.functions = functions, .context = module->context};
  const char *problem = pass->run(&self.functions, (tw_op *)module);
  bool call_failed = self.error.status != TW_OK;
  if (call_failed || problem)
    arena_fail(module->context->arena, call_failed ? self.error.status : TW_BAD_INPUT,
               "the pass '%s' failed: %s", pass->name, call_failed ? self.error.message : problem);
}
