/* Turns a region into steps. Each scalar gets a register, which is an array of lanes. Index expressions get
 * none until something other than an address needs them. */
#include "midend/interpreter/program.h"
#include "midend/ir/access.h"
#include "midend/ir/core_ops.h"
#include "midend/ir/expr_terms.h"
#include "midend/ir/fingerprint.h"
#include "midend/ir/index.h"

#include <string.h>

/* A step may use the registers that its own list and those around it have filled. */
typedef struct scope {
  step_list *steps;
  hash_map exprs;
  struct scope *outer;
} scope;

typedef struct compiler {
  interpreter *machine;
  arena *pool;
  program *program;
  const ir_op *op; /* being compiled */
  scope *scope, *outermost;
  hash_map registers, dimensions; /* by value */
} compiler;

static lane *register_of(compiler *c, ir_value *value);
static lane *register_of_expr(compiler *c, const expr *e);
static void compile_op(compiler *c, const ir_op *op);

static lane *new_register(compiler *c) { return ARENA_NEW(c->pool, lane, (size_t)c->program->lanes); }

static lane *splat(compiler *c, lane value) {
  lane *lanes = new_register(c);
  for (int i = 0; i < c->program->lanes; i++) lanes[i] = value;
  return lanes;
}

/* The steps that fill its operands must have been added already. */
static step *add_step(compiler *c, step fields) {
  step *added = arena_copy(c->pool, &fields, sizeof fields);
  added->op = c->op;
  if (!added->result) added->result = new_register(c);
  VEC_PUSH(c->pool, c->scope->steps, added);
  return added;
}

static lane *add_index_op(compiler *c, ir_opcode opcode, const lane *x, const lane *y) {
  lane_op op = {opcode, ELEMENT_INDEX, ELEMENT_INDEX, 0};
  return add_step(c, (step){.kind = STEP_COMPUTE, .compute = op, .operands = {x, y}})->result;
}

static lane *convert(compiler *c, lane *x, ir_element from, ir_element to) {
  if (from == to) return x;
  lane_op op = {element_is_float(from) ? OP_TRUNCF : OP_TRUNCI, from, to, 0}; /* either also widens */
  return add_step(c, (step){.kind = STEP_COMPUTE, .compute = op, .operands = {x}})->result;
}

static void add_dimension(compiler *c, linear_form *form, const dimension *along, uint64_t coefficient) {
  VEC_PUSH(c->pool, &form->per_block, (linear_term){coefficient, &along->first});
  if (along->tile == 1) return;
  form->least = form->most = 0;
  for (int i = 0; i < c->program->lanes; i++) {
    form->table[i] =
        (int64_t)((uint64_t)form->table[i] + coefficient * (uint64_t)(i / along->lane_stride % along->tile));
    if (form->table[i] < form->least) form->least = form->table[i];
    if (form->table[i] > form->most) form->most = form->table[i];
  }
}

static void add_term(compiler *c, linear_form *form, expr_term term) {
  uint64_t coefficient = (uint64_t)term.coefficient;
  const expr *first = NULL;
  const lane *product = NULL;
  for (int i = 0; i < expr_atom_count(term.monomial); i++) {
    const expr *atom = expr_atom_at(term.monomial, i);
    if (!expr_has_values(atom)) {
      coefficient *= (uint64_t)evaluate_expr(c->machine, c->op, atom);
    } else if (!first) {
      first = atom;
    } else {
      if (!product) product = register_of_expr(c, first);
      product = add_index_op(c, OP_MULI, product, register_of_expr(c, atom));
    }
  }
  const ir_value *variable = first && !product ? index_value_of(first) : NULL;
  const dimension *along = variable ? map_get(&c->dimensions, variable) : NULL;
  if (!first)
    form->constant += coefficient;
  else if (along)
    add_dimension(c, form, along, coefficient);
  else
    VEC_PUSH(c->pool, &form->per_lane,
             (linear_term){coefficient, product ? product : register_of_expr(c, first)});
}

static linear_form form_of(compiler *c, const expr *e) {
  linear_form form = {.constant = (uint64_t)e->constant, .table = new_register(c)};
  for (int i = 0; i < expr_term_count(e); i++) add_term(c, &form, expr_term_at(e, i));
  return form;
}

static lane *compile_expr(compiler *c, const expr *e) {
  if (!expr_has_values(e)) return splat(c, evaluate_expr(c->machine, c->op, e));
  ir_value *value = index_value_of(e);
  if (value && !map_get(&c->dimensions, value)) return register_of(c, value);
  if (value || e->kind == EXPR_SUM || e->kind == EXPR_PRODUCT)
    return add_step(c, (step){.kind = STEP_LINEAR, .form = form_of(c, e)})->result;
  const lane *x = register_of_expr(c, e->operands[0]), *y = register_of_expr(c, e->operands[1]);
  if (e->kind == EXPR_MIN || e->kind == EXPR_MAX)
    return add_index_op(c, e->kind == EXPR_MIN ? OP_MINSI : OP_MAXSI, x, y);
  return add_step(c,
                  (step){.kind = e->kind == EXPR_DIV ? STEP_FLOOR_DIVIDE : STEP_MODULO, .operands = {x, y}})
      ->result;
}

static lane *register_of_expr(compiler *c, const expr *e) {
  lane *known = NULL;
  for (const scope *s = c->scope; s && !known; s = s->outer) known = map_get(&s->exprs, e);
  if (!known) map_put(&c->scope->exprs, e, known = compile_expr(c, e));
  return known;
}

static const void *data_of(compiler *c, const ir_value *value) {
  const void *data = interpreter_data(c->machine, value);
  if (!data) interpreter_fail(c->machine, c->op, TW_BAD_INPUT, "it uses a value that is not known");
  return data;
}

/* A scalar from outside the region. */
static lane *capture(compiler *c, ir_value *value) {
  if (!interpreter_data(c->machine, value) && ir_is_recomputable(value)) {
    scope *user = c->scope;
    c->scope = c->outermost;
    compile_op(c, value->op);
    c->scope = user;
    return map_get(&c->registers, value);
  }
  lane bits = 0;
  load_lanes(&bits, value->type->element, data_of(c, value), 0, &(int64_t){0}, 1);
  return splat(c, bits);
}

static lane *register_of(compiler *c, ir_value *value) {
  if (ir_defined_by(value, OP_INDEX) || map_get(&c->dimensions, value))
    return register_of_expr(c, index_expr(value));
  lane *known = map_get(&c->registers, value);
  if (!known) map_put(&c->registers, value, known = capture(c, value));
  return known;
}

static bool lies_in_runs(const int64_t *table, int lanes) {
  for (int i = 0; i < lanes; i++)
    if (i % WORD_RUN && (uint64_t)table[i] != (uint64_t)table[i - 1] + 1) return false;
  return true;
}

/* Loads where `stored` is NULL. */
static lane *add_access(compiler *c, const lane *stored, const void *data, ir_element element, int64_t size,
                        linear_form form) {
  return add_step(c, (step){.kind = stored ? STEP_STORE : STEP_LOAD,
                            .operands = {stored},
                            .data = (void *)data,
                            .element = element,
                            .has_word_runs =
                                element_bits(element) == 32 && lies_in_runs(form.table, c->program->lanes),
                            .size = size,
                            .form = form})
      ->result;
}

static lane *compile_access(compiler *c, const ir_op *op, const lane *stored, const ir_value *tensor) {
  int64_t size = evaluate_storage(c->machine, op, tensor->type);
  return add_access(c, stored, data_of(c, tensor), tensor->type->element, size,
                    form_of(c, access_offset(op)));
}

static void compile_block(compiler *c, const ir_block *block, step_region *out_region) {
  scope inner = {&out_region->steps, {.pool = c->pool}, c->scope};
  c->scope = &inner;
  for (const ir_op *op = block->first; op != block->last; op = op->next) compile_op(c, op);
  for (int i = 0; i < block->last->operand_count; i++)
    VEC_PUSH(c->pool, &out_region->yields, register_of(c, ir_operand(block->last, i)));
  out_region->mask = new_register(c);
  c->scope = inner.outer;
}

static void compile_control_flow(compiler *c, const ir_op *op) {
  bool is_loop = op->opcode == OP_FOR;
  step fields = {.kind = is_loop ? STEP_FOR : STEP_IF, .result = new_register(c)};
  for (int i = 0; i < op->operand_count; i++) {
    lane *operand = register_of(c, ir_operand(op, i));
    if (i < (int)COUNT_OF(fields.operands))
      fields.operands[i] = operand;
    else
      VEC_PUSH(c->pool, &fields.initial, operand);
  }
  if (is_loop) map_put(&c->registers, op->regions[0]->arguments[0], fields.result);
  for (int i = 0; i < op->result_count; i++) {
    VEC_PUSH(c->pool, &fields.results, new_register(c));
    map_put(&c->registers, op->results[i], fields.results.items[i]);
    if (is_loop) map_put(&c->registers, op->regions[0]->arguments[1 + i], fields.results.items[i]);
  }
  for (int r = 0; r < op->region_count; r++) compile_block(c, op->regions[r], &fields.regions[r]);
  /* One carried value may become another, so each is set aside before any is replaced. */
  for (int i = 0; is_loop && i < op->result_count; i++)
    VEC_PUSH(c->pool, &fields.regions[1].yields, new_register(c));
  add_step(c, fields);
}

static lane identity_of(const ir_op *reduce, ir_element element) {
  ir_block detached = {.parent = (ir_op *)reduce};
  ir_builder b = builder_at_end(&detached);
  return lane_of_constant(
      build_identity(&b, reduce_combiner(reduce), ir_scalar_type(b.context, element))->op);
}

static lane *compile_reduce(compiler *c, const ir_op *op) {
  const ir_block *region = op->regions[0];
  const expr *extents[IR_MAX_RANK];
  ir_element element = op->results[0]->type->element,
             wide = element_is_float(element) ? ELEMENT_F64 : element;
  step fields = {.kind = STEP_REDUCE,
                 .result = new_register(c),
                 .operands = {splat(c, identity_of(op, wide))},
                 .rank = core_extents(region, extents),
                 .is_once_per_row = ir_parent(op)->opcode == OP_MAP};
  fields.dimensions = ARENA_NEW(c->pool, dimension, (size_t)fields.rank);
  for (int i = 0; i < fields.rank; i++) {
    fields.dimensions[i] = (dimension){evaluate_expr(c->machine, op, extents[i]), 0, 1, 1};
    map_put(&c->dimensions, region->arguments[i], &fields.dimensions[i]);
  }
  compile_block(c, region, &fields.regions[0]);
  scope tail = {&fields.regions[0].steps, {.pool = c->pool}, c->scope};
  c->scope = &tail;
  const lane *next = convert(c, fields.regions[0].yields.items[0], element, wide);
  add_step(c, (step){.kind = STEP_COMPUTE,
                     .compute = {reduce_combiner(op), wide, wide, 0},
                     .result = fields.result,
                     .operands = {fields.result, next}});
  c->scope = tail.outer;
  return convert(c, add_step(c, fields)->result, wide, element);
}

static lane *compile_elementwise(compiler *c, const ir_op *op) {
  step fields = {.kind = STEP_COMPUTE,
                 .compute = {op->opcode, ir_operand(op, 0)->type->element, op->results[0]->type->element,
                             (int)ir_get_int(op, KEY_PREDICATE, 0)}};
  for (int i = 0; i < op->operand_count; i++) fields.operands[i] = register_of(c, ir_operand(op, i));
  return add_step(c, fields)->result;
}

/* Returns the register of the op's result, if it has one and has not recorded that itself. */
static lane *compile_by_opcode(compiler *c, const ir_op *op) {
  bool is_scalar = op->result_count && op->results[0]->type->kind == TYPE_SCALAR;
  if (is_scalar && ir_has_trait(op, TRAIT_ELEMENTWISE)) return compile_elementwise(c, op);
  switch (op->opcode) {
  case OP_INDEX: return NULL;
  case OP_CONSTANT: return ir_type_is_shaped(op->results[0]->type) ? NULL : splat(c, lane_of_constant(op));
  case OP_STORE: compile_access(c, op, register_of(c, ir_operand(op, 0)), access_target(op)); return NULL;
  case OP_LOAD:
  case OP_EXTRACT: return compile_access(c, op, NULL, access_target(op));
  case OP_READ: return compile_access(c, op, NULL, core_result_of(op));
  case OP_WRITE: compile_access(c, op, register_of(c, ir_operand(op, 0)), core_result_of(op)); return NULL;
  case OP_INSERT: compile_access(c, op, register_of(c, ir_operand(op, 0)), op->results[0]); return NULL;
  case OP_REDUCE: return compile_reduce(c, op);
  case OP_IF:
  case OP_FOR: compile_control_flow(c, op); return NULL;
  case OP_CHECKED_INDEX: {
    int64_t limit = evaluate_expr(c->machine, op, ir_get_expr(op, KEY_LIMIT));
    return add_step(
               c, (step){.kind = STEP_CHECK, .operands = {register_of(c, ir_operand(op, 0))}, .size = limit})
        ->result;
  }
  default:
    interpreter_fail(c->machine, op, TW_UNSUPPORTED,
                     arena_format(c->pool, "'%s' cannot be interpreted", ir_op_name(op)));
  }
}

static void compile_op(compiler *c, const ir_op *op) {
  const ir_op *outer = c->op;
  c->op = op;
  lane *result = compile_by_opcode(c, op);
  if (result) map_put(&c->registers, op->results[0], result);
  c->op = outer;
}

static compiler *begin_program(interpreter *machine, const ir_op *op) {
  arena *pool = machine->scratch;
  program *p = ARENA_NEW(pool, program, 1);
  *p = (program){.machine = machine, .lanes = 1};
  scope *outermost = arena_copy(pool, &(scope){&p->steps, {.pool = pool}, NULL}, sizeof(scope));
  compiler c = {machine, pool, p, op, outermost, outermost, {.pool = pool}, {.pool = pool}};
  return arena_copy(pool, &c, sizeof c);
}

static bool is_row_index(const ir_block *region, const ir_value *index) {
  bool has_reductions = false;
  IR_FOR_EACH_OP (op, region) {
    if (op->opcode != OP_REDUCE || region->parent->opcode != OP_MAP) continue;
    if (value_depends_on(op->results[0], index)) return true;
    has_reductions = true;
  }
  return !has_reductions;
}

/* Lanes run along rows, and the other dimensions are counted inside them, so that a row's reductions stay
 * in their registers for as long as they are needed. */
static void choose_blocks(compiler *c, const ir_block *region, const expr *const *extents, int rank) {
  program *p = c->program;
  for (int wanted = 1; wanted >= 0; wanted--) {
    p->row_rank = p->rank;
    for (int i = 0; i < rank; i++) {
      if (is_row_index(region, region->arguments[i]) != wanted) continue;
      p->dimensions[p->rank] = (dimension){evaluate_expr(c->machine, c->op, extents[i]), 0, 1, 1};
      map_put(&c->dimensions, region->arguments[i], &p->dimensions[p->rank++]);
    }
  }
  for (int i = p->row_rank - 1; i >= 0 && p->dimensions[i].extent > 0; i--) {
    dimension *d = &p->dimensions[i];
    d->lane_stride = p->lanes;
    d->tile = d->extent < MAX_LANES / p->lanes ? (int)d->extent : MAX_LANES / p->lanes;
    p->lanes *= d->tile;
    if (d->tile < d->extent) break;
  }
}

static linear_form point_number(compiler *c, const ir_block *region) {
  linear_form form = {.table = new_register(c)};
  uint64_t stride = 1;
  for (int i = c->program->rank - 1; i >= 0; i--) {
    const dimension *d = map_get(&c->dimensions, region->arguments[i]);
    add_dimension(c, &form, d, stride);
    stride *= (uint64_t)d->extent;
  }
  return form;
}

static void start_from_destinations(compiler *c, const ir_op *map) {
  for (int i = 0; i < map->result_count; i++) {
    const ir_type *type = map->results[i]->type;
    size_t count = (size_t)evaluate_product(c->machine, map, type->dims, type->rank);
    if (count && !ir_defined_by(ir_operand(map, i), OP_EMPTY))
      memcpy((void *)data_of(c, map->results[i]), data_of(c, ir_operand(map, i)),
             count * (size_t)element_bytes(type->element));
  }
}

/* Packing a weight would otherwise read a line from each of its rows, and wait for memory each time. Finds
 * the dimension along which the next block reads nearest to this one, in the largest tensor. */
static dimension *find_swept_dimension(program *p) {
  const step *largest = NULL;
  VEC_FOR_EACH (s, &p->steps)
    if ((*s)->kind == STEP_LOAD && (!largest || (*s)->size > largest->size)) largest = *s;
  dimension *nearest = NULL;
  uint64_t least = UINT64_MAX;
  for (dimension *d = p->dimensions; largest && d < p->dimensions + p->rank; d++)
    VEC_FOR_EACH (term, &largest->form.per_block) {
      const uint64_t distance = term->coefficient * (uint64_t)d->tile;
      if (term->source == &d->first && d->tile < d->extent && distance < least) least = distance, nearest = d;
    }
  return nearest;
}

program *compile_region(interpreter *machine, const ir_block *region, const void *sums, void *out_yields) {
  compiler *c = begin_program(machine, region->parent);
  const expr *extents[IR_MAX_RANK];
  int rank = core_extents(region, extents);
  int64_t points = evaluate_product(machine, c->op, extents, rank);
  if (core_updates(region->parent)) start_from_destinations(c, region->parent);
  choose_blocks(c, region, extents, rank);
  if (sums) {
    ir_element element = region->arguments[rank]->type->element, wide = widest_element(element);
    lane *sum = add_access(c, NULL, sums, wide, points, point_number(c, region));
    map_put(&c->registers, region->arguments[rank], convert(c, sum, wide, element));
  }
  for (const ir_op *op = region->first; op != region->last; op = op->next) compile_op(c, op);
  if (out_yields) {
    ir_value *yielded = ir_operand(region->last, 0);
    ir_element element = yielded->type->element, wide = widest_element(element);
    const lane *widened = convert(c, register_of(c, yielded), element, wide);
    add_access(c, widened, out_yields, wide, points, point_number(c, region));
  }
  /* The order of the points must not matter. */
  if (c->program->row_rank == rank && !core_updates(region->parent) &&
      !ir_holds(region->parent, OP_CHECKED_INDEX))
    c->program->swept = find_swept_dimension(c->program);
  return c->program;
}

program *compile_single_op(interpreter *machine, const ir_op *op) {
  compiler *c = begin_program(machine, op);
  compile_op(c, op);
  ir_value *result = op->result_count ? op->results[0] : NULL;
  if (!result || ir_type_is_shaped(result->type)) return c->program;
  const lane *computed = register_of(c, result);
  add_access(c, computed, data_of(c, result), result->type->element, 1,
             (linear_form){.table = new_register(c)});
  return c->program;
}
