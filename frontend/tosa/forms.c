/* The pretty forms. Releases of MLIR write an op's attributes in either of these ways:
 *
 *   tosa.maximum %a, %b {nan_mode = IGNORE} : ...        tosa.argmax %a {axis = 1 : i32} : ...
 *   tosa.maximum %a, %b nan_mode<IGNORE> : ...           tosa.argmax %a axis(1) : ...
 */
#include "frontend/tosa/ops.h"

static void read_keyed_attributes(reader *r, source_op *op) {
  scanner *in = &r->in;
  for (size_t length;
       (length = scan_word_length(in->at)) && (in->at[length] == '(' || in->at[length] == '<');) {
    const char *name = arena_string(r->pool, in->at, length);
    scanner ahead = *in;
    if (scan_accept_word(&ahead, "loc")) return;
    scan_advance(in, length);
    ahead = *in;
    scan_accept(&ahead, '(');
    add_attribute(r, op, name, ahead.at);
    scan_skip_brackets(in);
  }
}

void read_tosa_form(reader *r, source_op *op) {
  read_items(r, op);
  read_keyed_attributes(r, op);
  read_usual_form(r, op);
}

/* tosa.cond_if %c (%a = %x) : tensor<i1> (tensor<f32>) -> tensor<f32> { ... } else { ... } */
void read_tosa_branches(reader *r, source_op *op) {
  scanner *in = &r->in;
  read_operand(r, op);
  const parameter_list parameters = *in->at == '(' ? read_carried(r, op) : (parameter_list){0};
  if (scan_accept(in, ':')) scan_type(r->program, in);
  if (*in->at == '(') read_types(r);
  if (scan_accept_word(in, "->")) op->written_results = read_types(r);
  read_region(r, op, parameters);
  if (scan_accept_word(in, "else"))
    read_region(r, op, parameters);
  else
    VEC_PUSH(r->pool, &op->regions, ARENA_NEW(r->pool, source_block, 1));
  read_attributes(r, op);
}

/* tosa.while_loop (%a = %x) : (tensor<f32>) -> tensor<f32> { ... } do { ... } */
void read_tosa_loop(reader *r, source_op *op) {
  const parameter_list parameters = *r->in.at == '(' ? read_carried(r, op) : (parameter_list){0};
  read_op_types(r, op);
  read_region(r, op, parameters);
  scan_expect_word(&r->in, "do");
  read_region(r, op, (parameter_list){0});
  if (scan_accept_word(&r->in, "attributes")) read_attributes(r, op);
}

static void read_symbol(reader *r, source_op *op, const char *key) {
  add_attribute(r, op, key, r->in.at);
  scan_expect(&r->in, '@');
  scan_identifier(&r->in, "a name");
}

/* tosa.variable @v = dense<1.0> : tensor<2xf32>, where the value may be missing */
void read_tosa_variable(reader *r, source_op *op) {
  scanner *in = &r->in;
  read_symbol(r, op, "sym_name");
  read_attributes(r, op);
  if (scan_accept(in, '=')) {
    add_attribute(r, op, "initial_value", in->at);
    scan_word(in, "a constant");
    scan_skip_brackets(in);
  }
  scan_expect(in, ':');
  scan_type(r->program, in);
}

/* tosa.variable_read @v : tensor<2xf32>, and tosa.variable_write @v, %x : tensor<2xf32> */
void read_tosa_variable_access(reader *r, source_op *op) {
  read_symbol(r, op, "name");
  if (scan_accept(&r->in, ',')) read_operand(r, op);
  read_attributes(r, op);
  read_op_types(r, op);
}
