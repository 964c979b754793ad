/* Reads the custom forms of the ops that make tensors, and of slices, pads and reshapes. */
#include "midend/mlir/text/readers.h"
#include "midend/mlir/views.h"

/* `[1, %n]` */
static mixed_list read_mixed(parser *p) {
  scanner *in = &p->in;
  mixed_list list = {0};
  for (scan_expect(in, '['); scan_list_continues(in, ']', (size_t)list.count); list.count++) {
    if (list.count == IR_MAX_RANK) scan_fail(in, in->at, "this list has over %d items", IR_MAX_RANK);
    if (*in->at == '%')
      list.values[list.count] = parse_operand(p);
    else
      list.numbers[list.count] = scan_integer(in);
    if (list.numbers[list.count] == MIXED_OPERAND) scan_fail(in, in->token_end, "this number is too low");
  }
  return list;
}

static void read_list(parser *p, ir_op *op, int list) {
  mixed_list items = read_mixed(p);
  add_mixed_list(op, list, &items);
}

static void read_types(parser *p, ir_op *op, const char *joint) {
  parse_attr_dict(p, op);
  scan_expect(&p->in, ':');
  parse_type_of(p, ir_operand(op, 0));
  scan_expect_word(&p->in, joint);
  parse_generic_result(p, op);
}

void read_slice(parser *p, ir_op *op) {
  static const char *const labels[] = {"offset", "sizes", "strides"};
  ir_add_operand(op, parse_operand(p));
  if (op->opcode == OP_INSERT_SLICE) {
    scan_expect_word(&p->in, "into");
    ir_add_operand(op, parse_operand(p));
  }
  for (int list = LIST_OFFSETS; list <= LIST_STRIDES; list++) {
    if (op->opcode == OP_REINTERPRET) {
      scan_expect_word(&p->in, list == LIST_OFFSETS ? "to" : ",");
      scan_expect_word(&p->in, labels[list]);
      scan_expect(&p->in, ':');
    }
    read_list(p, op, list);
  }
  read_types(p, op, op->opcode == OP_INSERT_SLICE ? "into" : "to");
}

void read_pad(parser *p, ir_op *op) {
  ir_add_operand(op, parse_operand(p));
  if (scan_accept_word(&p->in, "nofold")) ir_set_int(op, KEY_NOFOLD, 1);
  scan_expect_word(&p->in, "low");
  read_list(p, op, LIST_LOW);
  scan_expect_word(&p->in, "high");
  read_list(p, op, LIST_HIGH);
  parse_block(p, op->regions[0]);
  read_types(p, op, "to");
}

void read_reshape(parser *p, ir_op *op) {
  ir_add_operand(op, parse_operand(p));
  parse_attr(p, op, "reassociation");
  if (is_expansion(op)) {
    scan_expect_word(&p->in, "output_shape");
    read_list(p, op, LIST_OUTPUT_SHAPE);
  }
  read_types(p, op, "into");
}

void read_init_tensor(parser *p, ir_op *op) {
  const char *at = p->in.at;
  mixed_list sizes = read_mixed(p);
  for (int i = 0; i < sizes.count; i++)
    if (sizes.values[i]) ir_add_operand(op, sizes.values[i]);
  scan_expect(&p->in, ':');
  parse_generic_result(p, op);
  const ir_type *type = op->results[0]->type;
  bool matches = type->rank == sizes.count;
  for (int i = 0; matches && i < sizes.count; i++)
    matches = sizes.values[i] || expr_is(type->dims[i], sizes.numbers[i]);
  if (!matches) scan_fail(&p->in, at, "these are not the sizes of the result");
}

void read_alloc_tensor(parser *p, ir_op *op) {
  parse_operand_list(p, op, '(', ')');
  if (scan_accept_word(&p->in, "copy")) parse_operand_list(p, op, '(', ')');
  parse_attr_dict(p, op);
  scan_expect(&p->in, ':');
  parse_generic_result(p, op);
}

void read_materialize(parser *p, ir_op *op) {
  ir_add_operand(op, parse_operand(p));
  scan_expect_word(&p->in, "in");
  parse_flags(p, op);
  ir_add_operand(op, parse_operand(p));
  parse_generic_operand_types(p, op);
  parse_generic_results(p, op);
}
