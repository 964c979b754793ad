/* Prints the ops of MLIR that have a form of their own: linalg and affine ops, views, calls and scf.while. */
#include "midend/mlir/affine.h"
#include "midend/mlir/linalg.h"
#include "midend/mlir/views.h"
#include "midend/text/number.h"
#include "midend/text/printer.h"
#include "midend/text/scanner.h"

#include <stdlib.h>
#include <string.h>

/* With `op`, a variable is written as the operand that it stands for. */
static void print_map_results(printer *p, const affine_map *map, const ir_op *op) {
  text plain = {.pool = p->context->arena};
  for (int i = 0; i < map->results->count; i++) {
    if (i) text_add(&plain, ", ");
    expr_print(&plain, map->results->items[i]->expr, &p->names);
  }
  for (const char *at = text_string(&plain); *at;) {
    if (at[0] != 'd' || !scan_is_digit(at[1])) {
      text_append(p->out, at++, 1);
      continue;
    }
    char *end = NULL;
    int variable = (int)strtol(at + 1, &end, 10);
    bool is_symbol = variable >= map->dimensions;
    at = end;
    if (!op) {
      text_format(p->out, is_symbol ? "s%d" : "d%d", is_symbol ? variable - map->dimensions : variable);
      continue;
    }
    add(p, is_symbol ? "symbol(" : "");
    print_value(p, ir_operand(op, map->first_operand + variable));
    add(p, is_symbol ? ")" : "");
  }
}

static void print_map(printer *p, const affine_map *map) {
  add(p, "affine_map<(");
  for (int i = 0; i < map->dimensions; i++) text_format(p->out, "%sd%d", i ? ", " : "", i);
  add(p, ")");
  for (int i = 0; i < map->variables - map->dimensions; i++) text_format(p->out, "%ss%d", i ? ", " : "[", i);
  add(p, map->variables > map->dimensions ? "] -> (" : " -> (");
  print_map_results(p, map, NULL);
  add(p, ")>");
}

static void print_application(printer *p, const ir_op *op, const affine_map *map) {
  int symbols = map->first_operand + map->dimensions;
  print_map(p, map);
  add(p, "(");
  print_operands(p, op, map->first_operand, symbols);
  add(p, ")");
  if (map->variables == map->dimensions) return;
  add(p, "[");
  print_operands(p, op, symbols, map->first_operand + map->variables);
  add(p, "]");
}

static void print_bound(printer *p, const ir_op *loop, bool is_upper) {
  affine_map map = affine_map_of(loop, is_upper);
  const expr *only = map.results->count == 1 && !map.dimensions ? map.results->items[0]->expr : NULL;
  if (only && !map.variables) {
    number_print_integer(p->out, only->constant);
  } else if (only && map.variables == 1 && only->kind == EXPR_VARIABLE) {
    print_value(p, ir_operand(loop, map.first_operand));
  } else {
    if (map.results->count > 1) add(p, is_upper ? "min " : "max ");
    print_application(p, loop, &map);
  }
}

static void print_affine_for(printer *p, const ir_op *loop) {
  add(p, " ");
  print_value(p, loop->regions[0]->arguments[0]);
  add(p, " = ");
  print_bound(p, loop, false);
  add(p, " to ");
  print_bound(p, loop, true);
  if (ir_get_int(loop, KEY_STEP, 1) != 1)
    text_format(p->out, " step %jd", (intmax_t)ir_get_int(loop, KEY_STEP, 1));
  print_carried(p, loop, " iter_args(");
  print_result_types(p, loop, " -> (", ")");
  print_region(p, loop->regions[0]);
  print_attr_dict(p, loop, " ", (ir_key[]){KEY_LOWER_BOUND_MAP, KEY_UPPER_BOUND_MAP, KEY_STEP, KEY_NONE});
}

static void print_affine(printer *p, const ir_op *op) {
  affine_map map = affine_map_of(op, 0);
  add(p, " ");
  if (map.first_operand) {
    print_operands(p, op, 0, map.first_operand);
    add(p, "[");
    print_map_results(p, &map, op);
    add(p, "]");
  } else {
    print_application(p, op, &map);
  }
  print_attr_dict(p, op, " ", affine_map_keys(op->opcode));
  if (!map.first_operand) return;
  add(p, " : ");
  print_type(p, ir_operand(op, map.first_operand - 1)->type);
}

static void print_ins_and_outs(printer *p, const ir_op *op) {
  int inputs = linalg_input_count(op);
  add(p, inputs ? " ins(" : "");
  print_typed_range(p, op, 0, inputs);
  add(p, inputs ? ") outs(" : " outs(");
  print_typed_range(p, op, inputs, op->operand_count);
  add(p, ")");
}

static void print_generic_linalg(printer *p, const ir_op *op) {
  add(p, " {indexing_maps = [");
  for (int i = 0; i < op->operand_count; i++) {
    if (i) add(p, ", ");
    print_map(p, &(affine_map){linalg_rank(op), linalg_rank(op), linalg_map(op, i), 0});
  }
  add(p, "], iterator_types = ");
  print_attr(p, ir_get_attr(op, KEY_ITERATOR_TYPES), false);
  add(p, "}");
  print_ins_and_outs(p, op);
  print_labelled_region(p, op->regions[0]);
  print_result_types(p, op, " -> (", ")");
}

/* The one op that the short form of a map or a reduction can name, or NULL. A reduction's output is first. */
static const ir_op *payload_of(const ir_block *body, bool reduces) {
  const ir_op *op = body->first;
  bool fits = op->next == body->last && ir_has_trait(op, TRAIT_ELEMENTWISE) && !op->attr_count &&
              body->last->operand_count == 1 && ir_operand(body->last, 0) == op->results[0] &&
              op->operand_count == body->argument_count;
  for (int i = 0; fits && i < op->operand_count; i++)
    fits = ir_operand(op, i) == body->arguments[reduces ? op->operand_count - 1 - i : i];
  return fits ? op : NULL;
}

static void print_named_linalg(printer *p, const ir_op *op) {
  static const ir_key window_keys[] = {KEY_DILATIONS, KEY_STRIDES},
                      axis_keys[] = {KEY_DIMENSIONS, KEY_PERMUTATION};
  const char *name = written_name(op);
  bool reduces = strcmp(name, "linalg.reduce") == 0, has_body = reduces || strcmp(name, "linalg.map") == 0;
  ir_block body = *op->regions[0];
  body.argument_count -= !reduces;
  const ir_op *payload = has_body ? payload_of(&body, reduces) : NULL;
  if (payload) text_format(p->out, " { %s }", ir_op_name(payload));
  for (int i = 0; i < 2 && ir_get_attr(op, window_keys[i]); i++) {
    text_format(p->out, "%s%s = dense<", i ? ", " : " {", ir_key_names[window_keys[i]]);
    print_attr(p, ir_get_attr(op, window_keys[i]), false);
    add(p, i ? "> : tensor<2xi64>}" : "> : tensor<2xi64>");
  }
  print_ins_and_outs(p, op);
  bool writes_results = !has_body;
  for (int i = 0; i < 2; i++) {
    if (!ir_get_attr(op, axis_keys[i])) continue;
    text_format(p->out, " %s = ", ir_key_names[axis_keys[i]]);
    print_attr(p, ir_get_attr(op, axis_keys[i]), false);
    writes_results = false;
  }
  if (writes_results) print_result_types(p, op, " -> ", "");
  if (!has_body || payload) return;
  add(p, " ");
  print_arguments(p, &body, false);
  print_region(p, op->regions[0]);
}

static void print_mixed(printer *p, const ir_op *op, const char *lead, int list) {
  mixed_list items = mixed_list_of(op, list);
  add(p, lead);
  for (int i = 0; i < items.count; i++) {
    if (i) add(p, ", ");
    if (items.values[i])
      print_value(p, items.values[i]);
    else
      number_print_integer(p->out, items.numbers[i]);
  }
  add(p, "]");
}

static void print_view(printer *p, const ir_op *op) {
  static const ir_key hidden[] = {KEY_STATIC_OFFSETS, KEY_STATIC_SIZES, KEY_STATIC_STRIDES,
                                  KEY_STATIC_LOW,     KEY_STATIC_HIGH,  KEY_STATIC_OUTPUT_SHAPE,
                                  KEY_REASSOCIATION,  KEY_NOFOLD,       KEY_NONE};
  static const char *const cut[] = {"[", " [", " ["}, *const pad[] = {" low[", " high["},
                           *const reinterpretation[] = {" to offset: [", ", sizes: [", ", strides: ["},
                           *const expansion[] = {" output_shape ["};
  bool reshapes = is_expansion(op) || is_collapse(op);
  const char *const *leads = reshapes                       ? expansion
                             : op->opcode == OP_PAD         ? pad
                             : op->opcode == OP_REINTERPRET ? reinterpretation
                                                            : cut;
  for (int i = 0; i < mixed_first_operand(op); i++) {
    add(p, i ? " into " : " ");
    print_value(p, ir_operand(op, i));
  }
  print_flags(p, op);
  if (reshapes) {
    add(p, " ");
    print_attr(p, ir_get_attr(op, KEY_REASSOCIATION), false);
  }
  for (int list = 0; mixed_list_keys(op->opcode)[list]; list++) print_mixed(p, op, leads[list], list);
  if (op->region_count) print_labelled_region(p, op->regions[0]);
  print_attr_dict(p, op, " ", hidden);
  add(p, " : ");
  print_type(p, ir_operand(op, 0)->type);
  print_result_types(p, op, reshapes || op->opcode == OP_INSERT_SLICE ? " into " : " to ", "");
}

static void print_while(printer *p, const ir_op *loop) {
  print_carried(p, loop, " (");
  print_signature(p, loop);
  print_region(p, loop->regions[0]);
  add(p, " do");
  print_labelled_region(p, loop->regions[1]);
  print_attr_dict(p, loop, " attributes ", NULL);
}

static void print_condition(printer *p, const ir_op *op) {
  add(p, "(");
  print_value(p, ir_operand(op, 0));
  add(p, op->operand_count > 1 ? ") " : ")");
  print_typed_range(p, op, 1, op->operand_count);
}

static void print_call(printer *p, const ir_op *call) {
  add(p, " ");
  print_symbol_name(p, ir_get_string(call, KEY_CALLEE));
  add(p, "(");
  print_operands(p, call, 0, call->operand_count);
  add(p, ")");
  print_attr_dict(p, call, " ", (ir_key[]){KEY_CALLEE, KEY_NONE});
  print_signature(p, call);
}

static void print_alloc_tensor(printer *p, const ir_op *op) {
  add(p, op->operand_count && ir_type_is_shaped(ir_operand(op, 0)->type) ? "() copy(" : "(");
  print_operands(p, op, 0, op->operand_count);
  add(p, ")");
  print_attr_dict(p, op, " ", NULL);
  print_result_types(p, op, " : ", "");
}

static void print_materialize(printer *p, const ir_op *op) {
  add(p, " ");
  print_value(p, ir_operand(op, 0));
  add(p, " in");
  print_flags(p, op);
  add(p, " ");
  print_value(p, ir_operand(op, 1));
  print_signature(p, op);
}

typedef void op_printer(printer *p, const ir_op *op);

static op_printer *printer_of(const ir_op *op) {
  switch (op->opcode) {
  case OP_GENERIC: return ir_get_string(op, KEY_NAME) ? print_named_linalg : print_generic_linalg;
  case OP_AFFINE_FOR: return print_affine_for;
  case OP_WHILE: return print_while;
  case OP_CONDITION: return print_condition;
  case OP_CALL: return print_call;
  case OP_ALLOC_TENSOR: return print_alloc_tensor;
  case OP_MATERIALIZE: return print_materialize;
  default:
    if (*affine_map_keys(op->opcode)) return print_affine;
    return *mixed_list_keys(op->opcode) || is_collapse(op) ? print_view : NULL;
  }
}

bool upstream_print_op(printer *p, const ir_op *op) {
  op_printer *print = printer_of(op);
  if (print) print(p, op);
  return print;
}
