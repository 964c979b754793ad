/* The pretty forms that are not the usual one. */
#include "frontend/stablehlo/ops.h"

/* A constant of a quantized type is written as `() <{value = ...}> : () -> type`. */
void hlo_read_constant(reader *r, source_op *op) {
  if (scan_accept(&r->in, '(')) scan_expect(&r->in, ')');
  read_usual_form(r, op);
}

/* `@mesh = <["x"=1]> {...}` */
void hlo_read_mesh(reader *r, source_op *op) {
  scan_expect(&r->in, '@');
  scan_identifier(&r->in, "a name");
  scan_expect(&r->in, '=');
  scan_skip_brackets(&r->in);
  read_attributes(r, op);
}

static void read_keyed_attribute(reader *r, source_op *op, const char *key) {
  scan_expect_word(&r->in, key);
  scan_expect(&r->in, '=');
  add_attribute(r, op, key, r->in.at);
  if (*r->in.at == '[')
    scan_skip_brackets(&r->in);
  else
    scan_integer(&r->in);
}

/* `(%a: type, %b: type) (%c: type, %d: type) {...}`, which takes a, c, b, d. */
static void read_reducer(reader *r, source_op *op) {
  parameter_list firsts = {0}, seconds = {0};
  while (scan_accept(&r->in, '(')) {
    VEC_PUSH(r->pool, &firsts, read_parameter(r));
    scan_expect(&r->in, ',');
    VEC_PUSH(r->pool, &seconds, read_parameter(r));
    scan_expect(&r->in, ')');
  }
  VEC_FOR_EACH (second, &seconds) VEC_PUSH(r->pool, &firsts, *second);
  read_region(r, op, firsts);
}

/* `(%x init: %a), (%y init: %b) applies OP across dimensions = [0] : types`, with a reducer if it applies
 * nothing. */
void hlo_read_reduce(reader *r, source_op *op) {
  scanner *in = &r->in;
  source_op initial = {0};
  do {
    scan_expect(in, '(');
    read_operand(r, op);
    scan_expect_word(in, "init");
    scan_expect(in, ':');
    read_operand(r, &initial);
    scan_expect(in, ')');
  } while (scan_accept(in, ','));
  VEC_FOR_EACH (slot, &initial.operands) VEC_PUSH(r->pool, &op->operands, *slot);
  VEC_FOR_EACH (type, &initial.written_operands) VEC_PUSH(r->pool, &op->written_operands, *type);
  const token applied = scan_accept_word(in, "applies") ? scan_word(in, "an op") : (token){0};
  if (applied.length) add_binary_region(r, op, applied, initial.written_operands.items[0]);
  scan_expect_word(in, "across");
  read_keyed_attribute(r, op, "dimensions");
  read_attributes(r, op);
  read_op_types(r, op);
  if (applied.length) return;
  scan_expect_word(in, "reducer");
  read_reducer(r, op);
}

/* `(%x) inits (%a) dimension = 0 attributes {...} {...} : types` */
void hlo_read_scan(reader *r, source_op *op) {
  scanner *in = &r->in;
  for (scan_expect(in, '('); scan_list_continues(in, ')', op->written_operands.count);) read_operand(r, op);
  scan_expect_word(in, "inits");
  scan_expect(in, '(');
  for (size_t count = 0; scan_list_continues(in, ')', count); count++) read_operand(r, op);
  read_keyed_attribute(r, op, "dimension");
  if (scan_accept_word(in, "attributes")) read_attributes(r, op);
  read_region(r, op, (parameter_list){0});
  read_op_types(r, op);
}

/* `(%a = %x) : type attributes {...} cond {...} do {...}` */
void hlo_read_while(reader *r, source_op *op) {
  const parameter_list carried = read_carried(r, op);
  if (*r->in.at == ':') read_op_types(r, op);
  op->written_results = op->written_operands;
  if (scan_accept_word(&r->in, "attributes")) read_attributes(r, op);
  scan_expect_word(&r->in, "cond");
  read_region(r, op, carried);
  scan_expect_word(&r->in, "do");
  read_region(r, op, carried);
}
