#include "frontend/tosa/dialect.h"

#include "frontend/tensor/read_back.h"
#include "frontend/tosa/ops.h"

enum { FLOAT = 1, CODED = 2, INTEGER = 4, BOOL = 8, NUMBER = FLOAT | INTEGER, ANY = NUMBER | CODED | BOOL };

static value *import_branches(builder *t, node *n) {
  if (n->op->regions.count != 2) op_fail(t, "it has %zu regions, and needs 2", n->op->regions.count);
  const expr *chosen = expr_sub(size_of(t, 1), condition_of(t, operand_at(n, 0)));
  /* Regions without arguments use the values around them. */
  return import_chosen_region(n, chosen, n->operands + 1,
                              region_at(n, 0)->arguments.count ? n->operand_count - 1 : 0);
}

static value *import_loop(builder *t, node *n) {
  (void)t;
  return import_conditional_loop(n, NULL);
}

/* By now it has the variable's value as its operand, or as an attribute if nothing writes it. */
static value *import_variable_read(builder *t, node *n) {
  return n->operand_count ? import_operands(t, n) : import_literal(t, n);
}

static const op_row ops[] = {
#define TOSA_OP(name, min, max, takes, importer, choice)                                                     \
  {"tosa." #name, min, max, tosa_##importer, .detail = (choice)},
#define TOSA_FORMULA(name, count, takes, function, choice)                                                   \
  {"tosa." #name, count, count, tosa_elementwise, choice, .formula = tosa_##function##_formula},
#include "frontend/tosa/ops.def"
    {"tosa.const", 0, 0, .import = import_literal},
    {"tosa.const_shape", 0, 0, .import = import_literal},
    {"tosa.identity", 1, 1, .import = import_operands},
    {"tosa.cond_if", 1, MANY, import_branches, .read = read_tosa_branches},
    {"tosa.while_loop", 0, MANY, import_loop, .read = read_tosa_loop},
    {"tosa.yield", 0, MANY, .ends_block = true},
    {"tosa.variable", 0, 0, import_operands, .read = read_tosa_variable},
    {"tosa.variable_read", 0, 1, import_variable_read, .read = read_tosa_variable_access},
    {"tosa.variable_write", 0, 1, import_operands, .read = read_tosa_variable_access},
};

/* For the first rows of `ops`. */
static const unsigned char taken_types[] = {
#define TOSA_OP(name, min, max, takes, ...) takes,
#define TOSA_FORMULA(name, count, takes, ...) takes,
#include "frontend/tosa/ops.def"
};

static unsigned kind_of(data_type dtype) {
  return dtype == DTYPE_BOOL ? BOOL : dtype_is_float(dtype) ? FLOAT : dtype_is_coded(dtype) ? CODED : INTEGER;
}

static value *import_checked(builder *t, node *n) {
  for (size_t i = 0; i < COUNT_OF(taken_types); i++)
    if (n->op->row == &ops[i] && !(kind_of(operand_at(n, 0)->dtype) & taken_types[i]))
      op_fail(t, "it does not take %s", dtype_name(operand_at(n, 0)->dtype));
  return n->op->row->import(t, n);
}

/* Zero points, shifts and shapes used to be attributes. */
static const char *find_unsupported(node *n) {
  const source_op *op = n->op;
  const size_t count = op->operands.count;
  const bool is_old = (count && count < (size_t)op->row->min_operands && !op->row->formula) ||
                      (op->row->import == tosa_transpose && count == 2);
  return is_old ? arena_format(n->program->text.pool, "%s as it was before TOSA 1.0", op->name) : NULL;
}

const dialect tosa_dialect = {.marks = {"tosa."},
                              .ops = ops,
                              .op_count = COUNT_OF(ops),
                              .find_unsupported = find_unsupported,
                              .import = import_checked,
                              .read = read_tosa_form,
                              .prepare = thread_variables};
