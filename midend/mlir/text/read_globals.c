/* Reads the constant globals into which MLIR's bufferizer turns constant tensors.
 *
 *   memref.global constant @k : memref<2xf32> = dense<1.0>    =>    %t = arith.constant dense<1.0>
 *   %m = memref.get_global @k : memref<2xf32>                       %m = bufferization.to_memref %t read_only
 */
#include "midend/ir/builder.h"
#include "midend/mlir/text/readers.h"

#include <string.h>

static void expect_each(scanner *in, const char *marks) {
  for (; *marks; marks++) scan_expect(in, *marks);
}

typedef struct global {
  const char *name;
  const ir_type *tensor;
  const ir_attr *value;
  bool is_constant;
} global;

static void read_custom_global(parser *p, global *out) {
  scanner *in = &p->in;
  if (*in->at == '"') scan_string(in);
  out->is_constant = scan_accept_word(in, "constant");
  out->name = parse_symbol_name(p);
  scan_expect(in, ':');
  const char *at = in->at;
  const ir_type *type = parse_type(p);
  if (type->kind != TYPE_MEMREF) scan_fail(in, at, "a global must be a memref");
  out->tensor = ir_tensor_type(p->context, type->element, type->dims, type->rank);
  if (scan_accept(in, '=') && !scan_accept_word(in, "uninitialized"))
    out->value = parse_bracketed_constant(p, out->tensor);
  if (*in->at == '{') scan_skip_brackets(in);
}

static void read_generic_global(parser *p, global *out) {
  scanner *in = &p->in;
  expect_each(in, "()<{");
  for (size_t count = 0; scan_list_continues(in, '}', count); count++) {
    if (scan_accept_word(in, "constant")) {
      out->is_constant = true;
    } else if (scan_accept_word(in, "initial_value")) {
      if (scan_accept(in, '=')) out->value = parse_constant(p, &out->tensor);
    } else if (scan_accept_word(in, "sym_name")) {
      scan_expect(in, '=');
      out->name = scan_string(in);
    } else if (scan_accept_word(in, "type")) {
      scan_expect(in, '=');
      parse_type(p);
    } else {
      scan_word(in, "the name of an attribute");
      scan_expect(in, '=');
      if (*in->at == '"')
        scan_string(in);
      else
        parse_constant(p, &(const ir_type *){NULL});
    }
  }
  expect_each(in, ">:()");
  scan_expect_word(in, "->");
  expect_each(in, "()");
}

bool upstream_read_declaration(parser *p, const char *name, bool is_quoted) {
  if (strcmp(name, "memref.global") != 0) return false;
  const char *at = p->in.at;
  global *found = ARENA_NEW(p->pool, global, 1);
  (is_quoted ? read_generic_global : read_custom_global)(p, found);
  if (!found->name || !found->is_constant || !found->value || found->tensor->kind != TYPE_TENSOR)
    scan_fail(&p->in, at, "a 'memref.global' must be constant, and have a name and a value");
  if (map_get_string(&p->globals, found->name)) scan_fail(&p->in, at, "'@%s' is defined twice", found->name);
  map_put_string(&p->globals, found->name, found);
  return true;
}

void read_get_global(parser *p, ir_op *op, bool is_generic) {
  scanner *in = &p->in;
  if (is_generic) {
    expect_each(in, "()<{");
    scan_expect_word(in, "name");
    scan_expect(in, '=');
  }
  const char *at = in->at, *name = parse_symbol_name(p);
  const global *found = map_get_string(&p->globals, name);
  if (!found) scan_fail(in, at, "'@%s' is no 'memref.global' above this line", name);
  expect_each(in, is_generic ? "}>:()" : ":");
  if (is_generic) scan_expect_word(in, "->");
  ir_builder b = builder_before(op);
  ir_value *tensor = build_value(&b, OP_CONSTANT, found->tensor, NULL, 0);
  ir_set_attr(tensor->op, KEY_VALUE, found->value);
  ir_add_operand(op, tensor);
  ir_set_int(op, KEY_READ_ONLY, 1);
  ir_add_result(op, parse_type(p));
}
