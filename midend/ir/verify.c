/* What holds between ops: nesting, terminators, dominance, use lists and references to kernels. One walk
 * does it, with a mark on each value in place of a table. */
#include "midend/ir/verify.h"

#include "midend/ir/core_ops.h"
#include "midend/ir/upstream.h"

typedef struct verifier {
  ir_context *context;
  const ir_op *at_fault, *misfit;
  ir_level level;
  uint32_t scope;
  size_t listed_uses, operands;
  hash_map functions;
} verifier;

static const char *define(verifier *v, ir_value *value) {
  value->scope = v->scope;
  for (const ir_use *use = value->uses; use; use = use->next) {
    if (use->value != value) return "a use list holds a use of another value";
    v->listed_uses++;
  }
  return NULL;
}

static const char *verify_operands(verifier *v, const ir_op *op) {
  for (int i = 0; i < op->operand_count; i++) {
    const ir_use *use = &op->operands[i];
    if (use->op != op || !use->link || *use->link != use) return "an operand is missing from its use list";
    if (use->value->scope == v->scope) continue;
    bool is_erased = use->value->op && use->value->op->is_erased;
    return arena_format(v->context->arena, "operand %d %s", i,
                        is_erased ? "comes from an erased op" : "is not defined before this use");
  }
  v->operands += (size_t)op->operand_count;
  return NULL;
}

static const char *verify_variant(verifier *v, const ir_op *dispatch, const ir_op *kernel) {
  const ir_block *body = kernel->regions[0];
  const ir_attr *scalars = ir_get_attr(kernel, KEY_SCALARS);
  int given = dispatch->operand_count + (scalars && scalars->kind == ATTR_ARRAY ? scalars->count : 0);
  if (body->argument_count != given)
    return arena_format(v->context->arena, "takes %d arguments, but gets %d", body->argument_count, given);
  for (int i = 0; i < given; i++) {
    const ir_type *type = body->arguments[i]->type;
    bool matches = i < dispatch->operand_count
                       ? type->kind == TYPE_MEMREF && type->element == ir_operand(dispatch, i)->type->element
                       : type->kind == TYPE_SCALAR && type->element == ELEMENT_INDEX;
    if (!matches) return arena_format(v->context->arena, "takes another type as argument %d", i);
  }
  return NULL;
}

static const char *verify_dispatch(verifier *v, const ir_op *dispatch) {
  const ir_attr *variants = ir_get_attr(dispatch, KEY_VARIANTS);
  if (!variants->count) return "it needs at least one variant";
  for (int i = 0; i < variants->count; i++) {
    const char *name = variants->items[i]->string;
    const ir_op *kernel = map_get_string(&v->functions, name);
    const char *problem =
        kernel && kernel->opcode == OP_KERNEL ? verify_variant(v, dispatch, kernel) : "does not exist";
    if (!problem && i == variants->count - 1 && ir_get_attr(kernel, KEY_GUARD))
      problem = "is the last variant, so it cannot have a guard";
    if (problem) return arena_format(v->context->arena, "kernel @%s %s", name, problem);
  }
  return NULL;
}

/* `core_region` is the region of a core op that holds `op` at any depth, or NULL. */
static const char *verify_place(const ir_op *op, const ir_block *core_region) {
  bool is_function = op->opcode == OP_FUNC || op->opcode == OP_KERNEL;
  if (op->opcode == OP_MODULE) return "modules do not nest";
  if (is_function != (ir_parent(op)->opcode == OP_MODULE))
    return is_function ? "functions do not nest" : "it must stand in a function";
  if (ir_has_trait(op, TRAIT_TERMINATOR) && op->next) return "it must end its block";
  if (core_region && (ir_has_trait(op, TRAIT_CORE) || op->opcode == OP_DISPATCH))
    return "it cannot stand in a core op";
  if (op->opcode == OP_DISPATCH && ir_enclosing(op, OP_KERNEL)) return "it cannot stand in a kernel";
  if (op->opcode != OP_WRITE && op->opcode != OP_READ) return NULL;
  const ir_op *core = core_region ? core_region->parent : NULL;
  if (!core || core->regions[core->region_count - 1] != core_region)
    return "it must stand in the last region of a core op";
  if (op->opcode == OP_READ && !core_updates(core)) return "it must stand in a tw.map with `updates`";
  if (core_result_of(op)) return NULL;
  return op->opcode == OP_READ ? "it must read a destination of its core op"
                               : "it must write to a destination of its core op";
}

static const char *verify_block(verifier *v, const ir_block *block, const ir_block *core_region);

static const char *verify_regions(verifier *v, const ir_op *op, const ir_block *core_region) {
  bool is_isolated = ir_has_trait(op, TRAIT_ISOLATED);
  if (is_isolated) v->scope = ++v->context->last_scope;
  for (int r = 0; r < op->region_count; r++) {
    const ir_block *region = op->regions[r];
    if (region->parent != op) return "a region belongs to another op";
    const char *problem = verify_block(v, region, ir_has_trait(op, TRAIT_CORE) ? region : core_region);
    if (problem) return problem;
    v->at_fault = op;
    if (is_isolated) continue;
    for (int i = 0; i < region->argument_count; i++) region->arguments[i]->scope = 0;
    IR_FOR_EACH_OP (nested, region)
      for (int i = 0; i < nested->result_count; i++) nested->results[i]->scope = 0;
  }
  return is_isolated && v->listed_uses != v->operands ? "one of its values is used from outside it" : NULL;
}

static const char *verify_block(verifier *v, const ir_block *block, const ir_block *core_region) {
  const char *problem = NULL;
  for (int i = 0; i < block->argument_count && !problem; i++) {
    ir_value *argument = block->arguments[i];
    problem = argument->block == block && argument->position == i ? define(v, argument)
                                                                  : "an argument belongs to another block";
  }
  for (const ir_op *op = block->first, *previous = NULL; op && !problem; previous = op, op = op->next) {
    v->at_fault = op;
    if (op->is_erased || op->block != block || op->previous != previous) return "its links are broken";
    problem = verify_operands(v, op);
    if (!problem) problem = ir_verify_op(op);
    if (!problem) problem = verify_place(op, core_region);
    if (!problem && !v->misfit && !ir_fits_level(op, v->level)) v->misfit = op;
    if (!problem && op->opcode == OP_DISPATCH) problem = verify_dispatch(v, op);
    if (!problem && ir_has_trait(op, TRAIT_CALLS))
      problem = upstream_verify_call(op, map_get_string(&v->functions, ir_get_string(op, KEY_CALLEE)));
    if (!problem && op->region_count) problem = verify_regions(v, op, core_region);
    for (int i = 0; i < op->result_count && !problem; i++) {
      ir_value *result = op->results[i];
      problem =
          result->op == op && result->position == i ? define(v, result) : "a result belongs to another op";
    }
  }
  return problem;
}

static const char *list_functions(verifier *v, const ir_op *module) {
  IR_FOR_EACH_OP (function, module->regions[0]) {
    const char *name = ir_get_string(function, KEY_SYM_NAME);
    if (!name) continue;
    v->at_fault = function;
    if (map_get_string(&v->functions, name))
      return arena_format(v->context->arena, "@%s is defined twice", name);
    map_put_string(&v->functions, name, function);
  }
  return NULL;
}

static const char *verify_module(verifier *v, const ir_op *module, const ir_op *rest) {
  if (module->opcode != OP_MODULE) return "it is not a module";
  const char *problem = ir_verify_op(module);
  if (problem) return problem;
  v->level = ir_level_of(module);
  if (!v->level) return "'tw.level' must be upstream, mixed, tensor, buffer or kernel";
  if (!ir_fits_level(module, v->level)) v->misfit = module;
  problem = list_functions(v, module);
  if (!problem && rest) problem = list_functions(v, rest);
  if (!problem) problem = verify_regions(v, module, NULL);
  if (problem || !(v->at_fault = v->misfit)) return problem;
  return arena_format(v->context->arena, "a module at the %s level cannot hold it", ir_level_name(v->level));
}

const char *ir_verify_part(const ir_op *module, const ir_op *rest, const ir_op **out_op) {
  verifier v = {.context = module->context, .at_fault = module, .functions.pool = module->context->arena};
  const char *problem = verify_module(&v, module, rest);
  if (problem) *out_op = v.at_fault;
  return problem;
}

const char *ir_verify(const ir_op *module, const ir_op **out_op) {
  return ir_verify_part(module, NULL, out_op);
}
