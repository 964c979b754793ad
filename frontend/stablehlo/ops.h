/* What the importers of StableHLO's ops share. ops.def lists them. */
#ifndef FRONTEND_STABLEHLO_OPS_H
#define FRONTEND_STABLEHLO_OPS_H

#include "frontend/dialect/node.h"
#include "frontend/dialect/reader.h"
#include "frontend/tensor/movement.h"

/* Tensors that one op reduces, sorts or scatters together. Each is an argument of its kernel. */
enum { MAX_TOGETHER = 32 };

/* A row's `detail` holds its traits, and above them a parameter for its formula. */
enum {
  FLOATS = 1 << 0,
  INTEGERS = 1 << 1,
  BOOLS = 1 << 2,
  NUMBERS = FLOATS | INTEGERS,
  BITS = INTEGERS | BOOLS,
  ANY_TYPE = NUMBERS | BOOLS,
  /* Without one of these, an elementwise op's operands and result have one type and one shape. */
  TESTS = 1 << 3,
  SELECTS = 1 << 4,
  CONVERTS = 1 << 5,
  TAKES_SCALARS = 1 << 6,
  BROADCASTS = 1 << 7,
  /* An op with neither of these works on the numbers that a quantized tensor stands for. */
  KEEPS_CODES = 1 << 8,
  MOVES = 1 << 9, /* it keeps them where they mean the same in its result */
  PARAMETER_SHIFT = 10
};

typedef enum {
  DERIVED_ACOS,
  DERIVED_ACOSH,
  DERIVED_ASIN,
  DERIVED_ASINH,
  DERIVED_ATANH,
  DERIVED_BESSEL_I1E,
  DERIVED_CBRT,
  DERIVED_COSH,
  DERIVED_DIGAMMA,
  DERIVED_ERFC,
  DERIVED_ERF_INV,
  DERIVED_LGAMMA,
  DERIVED_ROUND_AWAY,
  DERIVED_SIGMOID,
  DERIVED_SINH,
  DERIVED_TAN
} derived_function;

enum { EITHER_SIGN, NEGATIVE_SIGN, POSITIVE_SIGN };

static inline bool has_trait(const node *n, int trait) { return n->op->row->detail & trait; }
static inline int row_parameter(const op_row *row) { return row->detail >> PARAMETER_SHIFT; }

typedef ir_value *op_formula(builder *t, node *n, ir_value *const *x);

#define OP(name, fewest, most, importer, ...) value *hlo_##importer(builder *t, node *n);
#define ELEMENTWISE(name, count, formula, ...) op_formula hlo_##formula##_formula;
#define SHARED(...)
#include "frontend/stablehlo/ops.def"
op_formula hlo_bitcast_formula, hlo_compare_formula, hlo_reduce_precision_formula;

/* dialect.c */
const op_row *hlo_row_named(const char *name);
/* Runs a row's importer on the node, as if that were its op. Of `fields`, which may be NULL, it gets top_k's
 * `k`. */
value *hlo_import_as(const node *n, const op_row *row, attribute fields);
/* The type of the numbers that a quantized one stands for. Others stay. */
const source_type *expressed_type(builder *t, const source_type *type);

/* syntax.c: the pretty forms that are not the usual one. */
void hlo_read_constant(reader *r, source_op *op);
void hlo_read_mesh(reader *r, source_op *op);
void hlo_read_reduce(reader *r, source_op *op);
void hlo_read_scan(reader *r, source_op *op);
void hlo_read_while(reader *r, source_op *op);

/* lists.c: lists of axes and of sizes. */
typedef struct axis_list {
  int count, at[MAX_RANK];
  uint32_t mask;
} axis_list;

int read_axis(const node *n, attribute a, int rank);
/* They are distinct. An absent attribute lists none. */
axis_list read_axes(const node *n, attribute a, int rank);
void add_axis(builder *t, axis_list *list, int64_t axis, int rank);
/* Those that `mask` lacks, in order. */
axis_list other_axes(uint32_t mask, int rank);
dim_list dims_at(const dim_list *list, const axis_list *axes);
/* Stores the items at those axes of `list`. */
void dims_place(dim_list *list, const axis_list *axes, const dim_list *items);
/* `count` numbers of at least `least`. If the attribute is absent, each is `if_absent`, unless that is
 * UNKNOWN. */
dim_list read_sizes(const node *n, const char *name, int count, int64_t least, int64_t if_absent);
/* The same from an operand, or as many as it has if `count` is UNKNOWN. They are read back if only the run
 * knows. */
dim_list operand_sizes(const node *n, int position, int count, int64_t least);
/* The items of `pairs` at even and at odd positions. */
void split_pairs(const dim_list *pairs, dim_list *out_firsts, dim_list *out_seconds);

/* elementwise.c */
/* From the widened elements of the node's operands to its result's. It checks their types. */
ir_value *apply_formula(builder *t, node *n, ir_value *const *x);
/* The element of `v`, as a constant, if all its elements are known to be that one. Otherwise NULL. */
ir_value *uniform_element(builder *t, const value *v);

/* size_idioms.c: the result of an elementwise op, or the plain size that it stands for. */
value *as_size_idiom(builder *t, const node *n, value *result);

/* formulas.c: an integer as wide as the f32 or f64, that is ordered as IEEE 754's totalOrder orders floats.
 */
ir_value *total_order_key(builder *t, ir_value *x);

/* products.c: the type that the node's first two operands are multiplied and summed in. */
data_type product_dtype(const node *n);
/* Whether it is an exponential over something, as an attention's probabilities are. */
bool is_softmax(const value *x);

/* control.c: the op that defines a slot, if that is a comparison in this direction. */
const source_op *comparison_behind(const node *n, int slot, const char *direction);

/* windows.c: how many windows of this span fit an axis. */
const expr *window_count(builder *t, const expr *size, const expr *span, const expr *stride);

/* views.c */
/* The size of an axis that has `step - 1` holes between each two elements. */
const expr *dilated_size(const expr *size, const expr *step);
/* Where position `spread` of such an axis reads. It narrows `*is_inside`, which may be NULL, to where that is
 * no hole and, if it `may_overhang`, within the axis. */
const expr *undilated_index(builder *t, const expr *spread, const expr *size, const expr *step,
                            bool may_overhang, ir_value **is_inside);
value *value_with_holes(builder *t, value *x, value *fill, const dim_list *before, const dim_list *after,
                        const dim_list *steps);
value *value_reversed(builder *t, value *x, uint32_t axes);

/* bodies.c: a region or a function that computes on single elements, inside a kernel. */
typedef struct scalar_body {
  const node *n;
  const source_function *function;
  const source_block *block;
} scalar_body;

/* The node's region there, or else the function that a custom call names. It must take and give so many
 * values. */
scalar_body body_of(const node *n, int position, int argument_count, int result_count);
data_type body_argument_dtype(const scalar_body *body, int position);
/* These fail unless it takes or gives elements of this type there. */
void expect_body_argument(const scalar_body *body, int position, data_type dtype);
void expect_body_result(const scalar_body *body, int position, data_type dtype);
/* Elements are widened. */
ir_value **apply_body(builder *t, const scalar_body *body, ir_value *const *arguments);
/* The op of a tw.reduce that does the same, or OP_COUNT. */
ir_opcode body_combiner(const scalar_body *body);

/* reductions.c: combines terms with a body, starting from initial values. */
typedef struct reducer {
  scalar_body body;
  int count;
  value *initial[MAX_TOGETHER];
} reducer;

/* Loads the terms for one step of one result. Returns whether they count, or NULL if they always do. */
typedef ir_value *term_loader(builder *t, const dim_list *point, const dim_list *step, void *state,
                              ir_value **out_terms);

/* For a node whose operands start with `count` inputs and as many initial values. `out_inputs` gets the
 * inputs, with one shape and the types that the body takes. */
reducer reducer_of(const node *n, int count, value **out_inputs);
/* Whether the one initial value leaves the result as it is, however often it is combined. */
bool starts_from_identity(builder *t, const reducer *r);
void reduce_terms(builder *t, const reducer *r, const dim_list *shape, const dim_list *steps,
                  term_loader *load, void *state, value **out_results);
/* The shape that these operands must share. */
dim_list common_shape(const node *n, int first, int count);

/* Custom calls that stand for ops with sizes as operands. */
value *hlo_dynamic_reduce_window(builder *t, node *n);
value *hlo_approximate_top_k(builder *t, node *n);
const char *hlo_find_unsupported_call(node *n);

#endif
