/* Reads slices, pads, reshapes and casts: of tensors as linalg.generic ops, and of memrefs as views. */
#include "midend/ir/index.h"
#include "midend/ir/linalg.h"
#include "midend/ir/plain_index.h"
#include "midend/text/parser.h"

#include <string.h>

typedef struct slice {
  const char *at;
  dim_list offsets, sizes, steps;
} slice;

/* `[1, %n]` */
static dim_list read_mixed(parser *p, bool are_sizes) {
  scanner *in = &p->in;
  dim_list list = {0};
  for (scan_expect(in, '['); scan_list_continues(in, ']', (size_t)list.count); list.count++) {
    const char *at = in->at;
    if (list.count == IR_MAX_RANK) scan_fail(in, at, "this list has over %d items", IR_MAX_RANK);
    ir_value *value = *at == '%' ? parse_operand(p) : NULL;
    if (value && value->type != p->scalars[ELEMENT_INDEX]) scan_fail(in, at, "expected an index");
    list.at[list.count] = !value      ? ir_int(p->context, scan_integer(in))
                          : are_sizes ? size_of_value(p, at, value)
                                      : plain_index_expr(value);
    if (are_sizes && list.at[list.count]->max < 0) scan_fail(in, at, "this must not be negative");
  }
  return list;
}

static ir_value *read_source(parser *p, const char *name) {
  const char *at = p->in.at;
  ir_value *source = parse_operand(p);
  bool is_memref = name[0] == 'm';
  if (source->type->kind != (is_memref ? TYPE_MEMREF : TYPE_TENSOR))
    scan_fail(&p->in, at, "'%s' takes a %s", name, is_memref ? "memref" : "tensor");
  return source;
}

static void read_types(parser *p, const ir_value *source, const char *joint, written_type *out_result) {
  scan_expect(&p->in, ':');
  parse_type_of(p, source);
  scan_expect_word(&p->in, joint);
  parse_written_type(p, out_result);
}

static slice read_slice(parser *p, const ir_type *whole) {
  slice s = {.at = p->in.at};
  s.offsets = read_mixed(p, false);
  s.sizes = read_mixed(p, true);
  s.steps = read_mixed(p, true);
  if (s.offsets.count != whole->rank || s.sizes.count != whole->rank || s.steps.count != whole->rank)
    scan_fail(&p->in, s.at, "expected %d offsets, sizes and strides", whole->rank);
  for (int i = 0; i < whole->rank; i++) {
    const expr *last = expr_add(s.offsets.at[i], expr_mul(expr_add_int(s.sizes.at[i], -1), s.steps.at[i]));
    if (s.sizes.at[i]->min > 0 && (s.offsets.at[i]->max < 0 || expr_is_at_most(whole->dims[i], last)))
      scan_fail(&p->in, s.at, "this slice runs outside dimension %d", i);
  }
  return s;
}

/* The slice's axis for each of the `rank` dimensions that are left when some of size 1 are dropped. */
static void find_kept_axes(parser *p, const slice *s, const expr *const *dims, int rank, int *out_axes) {
  int kept = 0;
  for (int axis = 0; axis < s->sizes.count; axis++) {
    bool may_drop = expr_is(s->sizes.at[axis], 1) && s->sizes.count - axis > rank - kept;
    if (may_drop && (kept == rank || dims[kept] != s->sizes.at[axis])) continue;
    if (kept == rank) scan_fail(&p->in, s->at, "only dimensions of size 1 can be dropped");
    out_axes[kept++] = axis;
  }
  if (kept != rank) scan_fail(&p->in, s->at, "the sizes do not match the type of the slice");
}

static dim_list slice_element(const slice *s, const int *axes, const dim_list *point) {
  dim_list indices = s->offsets;
  for (int i = 0; i < point->count; i++)
    indices.at[axes[i]] = expr_add(indices.at[axes[i]], expr_mul(point->at[i], s->steps.at[axes[i]]));
  return indices;
}

static ir_op *build_plain_access(ir_builder *b, ir_opcode opcode, ir_value *value, ir_value *target,
                                 const dim_list *indices) {
  ir_value *operands[2 + IR_MAX_RANK] = {value, target};
  for (int i = 0; i < indices->count; i++) operands[2 + i] = build_plain_index(b, indices->at[i]);
  return build_op(b, opcode, operands + !value, indices->count + 1 + !!value);
}

static ir_value *build_extract(ir_builder *b, ir_value *tensor, const dim_list *indices) {
  return ir_add_result(build_plain_access(b, OP_EXTRACT, NULL, tensor, indices),
                       ir_scalar_type(b->context, tensor->type->element));
}

/* A new tensor, defined point by point. Close it with end_region_yielding. */
static dim_list begin_tensor(ir_builder *b, const ir_type *type) {
  ir_value *empty = build_plain_allocation(b, type);
  begin_pointwise(b, &empty, 1);
  dim_list point = {.count = type->rank};
  for (int i = 0; i < type->rank; i++) point.at[i] = index_expr(build_linalg_index(b, i));
  return point;
}

static const ir_type *checked_tensor(parser *p, const written_type *written, const ir_value *source,
                                     const dim_list *dims) {
  const ir_type *type = ir_tensor_type(p->context, source->type->element, dims->at, dims->count);
  check_written_type(p, written, type);
  return type;
}

ir_value_list read_extract_slice(parser *p, ir_builder *b, const char *name) {
  ir_value *source = read_source(p, name);
  slice s = read_slice(p, source->type);
  written_type written;
  read_types(p, source, "to", &written);
  int axes[IR_MAX_RANK];
  find_kept_axes(p, &s, written.dims, written.rank, axes);
  dim_list dims = {.count = written.rank};
  for (int i = 0; i < dims.count; i++) dims.at[i] = s.sizes.at[axes[i]];
  dim_list point = begin_tensor(b, checked_tensor(p, &written, source, &dims)),
           indices = slice_element(&s, axes, &point);
  return one_result(p, end_region_yielding(b, build_extract(b, source, &indices)));
}

static void require_same_size(parser *p, ir_builder *b, const char *at, const expr *size, const expr *other) {
  if (size == other) return;
  if (expr_is_constant(expr_sub(size, other)))
    scan_fail(&p->in, at, "the sizes %s and %s must be equal", expr_describe(size), expr_describe(other));
  ir_builder start = builder_at_start(ir_enclosing(b->block->parent, OP_FUNC)->regions[0]);
  build_assert(&start, expr_min(expr_sub(size, other), expr_sub(other, size)),
               "the sizes of a slice or a reshape do not match");
}

/* Loops of inserts touch only the slice, and in place wherever the old tensor is not needed. */
ir_value_list read_insert_slice(parser *p, ir_builder *b, const char *name) {
  ir_value *source = read_source(p, name);
  scan_expect_word(&p->in, "into");
  ir_value *whole = read_source(p, name);
  slice s = read_slice(p, whole->type);
  written_type written;
  read_types(p, source, "into", &written);
  check_written_type(p, &written, whole->type);
  int axes[IR_MAX_RANK];
  dim_list point = {.count = source->type->rank};
  find_kept_axes(p, &s, source->type->dims, point.count, axes);
  for (int i = 0; i < point.count; i++) {
    require_same_size(p, b, s.at, source->type->dims[i], s.sizes.at[axes[i]]);
    point.at[i] = begin_loop(b, ir_int(p->context, 0), source->type->dims[i], 1, &whole, 1);
    ir_op *loop = b->block->parent;
    ir_builder before = builder_before(loop);
    if (ir_defined_by(ir_operand(loop, 1), OP_INDEX))
      ir_replace_op(ir_operand(loop, 1)->op, build_plain_index(&before, source->type->dims[i]));
  }
  dim_list indices = slice_element(&s, axes, &point);
  whole = ir_add_result(build_plain_access(b, OP_INSERT, build_extract(b, source, &point), whole, &indices),
                        whole->type);
  for (int i = 0; i < point.count; i++) end_loop(b, &whole, 1);
  return one_result(p, whole);
}

ir_value_list read_pad(parser *p, ir_builder *b, const char *name) {
  const char *at = p->in.at;
  ir_value *source = read_source(p, name);
  scan_accept_word(&p->in, "nofold");
  scan_expect_word(&p->in, "low");
  dim_list low = read_mixed(p, true);
  scan_expect_word(&p->in, "high");
  dim_list dims = read_mixed(p, true);
  if (low.count != source->type->rank || dims.count != low.count)
    scan_fail(&p->in, at, "expected a low and a high pad per dimension");
  for (int i = 0; i < dims.count; i++)
    dims.at[i] = expr_add(expr_add(dims.at[i], low.at[i]), source->type->dims[i]);
  dim_list point = begin_tensor(b, ir_tensor_type(p->context, source->type->element, dims.at, dims.count)),
           indices = point;
  ir_value *is_inside = build_bool(b, true);
  for (int i = 0; i < dims.count; i++) {
    indices.at[i] = expr_sub(point.at[i], low.at[i]);
    if (dims.at[i] == source->type->dims[i]) continue;
    ir_value *index = build_plain_index(b, indices.at[i]);
    is_inside =
        build_and(b, is_inside, build_cmpi(b, CMPI_ULT, index, build_plain_index(b, source->type->dims[i])));
  }
  ir_block *padding = begin_if(b, is_inside)->regions[1];
  ir_value *element = build_extract(b, source, &indices);
  begin_else(b, &element, 1);
  parse_block(p, padding);
  if (padding->argument_count != dims.count)
    scan_fail(&p->in, at, "the region must take an index per dimension");
  for (int i = dims.count - 1; i >= 0; i--) {
    ir_replace_uses(padding->arguments[i], index_value_of(point.at[i]));
    ir_remove_argument(padding, i);
  }
  written_type written;
  read_types(p, source, "to", &written);
  checked_tensor(p, &written, source, &dims);
  *b = builder_after(padding->parent);
  return one_result(p, end_region_yielding(b, padding->parent->results[0]));
}

static ir_value *build_view(ir_builder *b, ir_opcode opcode, ir_value *source, const slice *s,
                            const ir_type *type) {
  ir_value *operands[1 + 3 * IR_MAX_RANK] = {source};
  int count = 1;
  const dim_list *lists[] = {&s->offsets, &s->sizes, &s->steps};
  for (size_t i = 0; i < COUNT_OF(lists); i++)
    for (int j = 0; j < lists[i]->count; j++) operands[count++] = build_plain_index(b, lists[i]->at[j]);
  return build_value(b, opcode, type, operands, count);
}

/* The same elements in the same order. */
static ir_value *build_reshape(parser *p, ir_builder *b, const written_type *written, ir_value *source,
                               const dim_list *dims) {
  const ir_type *from = source->type;
  require_same_size(p, b, written->at, dim_list_product(p->context, dims), ir_type_element_count(from));
  if (from->kind == TYPE_TENSOR) {
    dim_list point = begin_tensor(b, checked_tensor(p, written, source, dims)),
             indices = {.count = from->rank};
    expr_delinearize(expr_linearize(&p->context->exprs, point.at, dims->at, dims->count), from->dims,
                     from->rank, indices.at);
    return end_region_yielding(b, build_extract(b, source, &indices));
  }
  if (!ir_type_is_dense(from))
    scan_fail(&p->in, written->at, "only a memref with the default layout can be reshaped");
  const ir_type *type = ir_memref_type(p->context, from->element, dims->at, dims->count, from->space);
  check_written_type(p, written, type);
  slice s = {.offsets = {1, {type->offset}}, .sizes = *dims, .steps.count = dims->count};
  for (int i = 0; i < dims->count; i++) s.steps.at[i] = type->strides[i];
  return build_view(b, OP_REINTERPRET, source, &s, type);
}

ir_value_list read_reshape(parser *p, ir_builder *b, const char *name) {
  scanner *in = &p->in;
  ir_value *source = read_source(p, name);
  bool collapses = strstr(name, "collapse") != NULL;
  dim_list dims = {0};
  int next = 0;
  scan_expect(in, '[');
  for (size_t groups = 0; scan_list_continues(in, ']', groups); groups++) {
    const char *at = in->at;
    int64_t axes[IR_MAX_RANK];
    int count = parse_integers(p, axes);
    for (int i = 0; i < count; i++)
      if (axes[i] != next++ || (collapses && next > source->type->rank))
        scan_fail(in, at, "the groups must list the axes in order");
    if (collapses && count)
      dims.at[dims.count++] = expr_product(&p->context->exprs, source->type->dims + axes[0], count);
  }
  if (!collapses) {
    scan_expect_word(in, "output_shape");
    dims = read_mixed(p, true);
  }
  written_type written;
  read_types(p, source, "into", &written);
  return one_result(p, build_reshape(p, b, &written, source, &dims));
}

/* A cast that forgets sizes changes nothing, since a question mark describes any size. */
ir_value_list read_cast(parser *p, ir_builder *b, const char *name) {
  ir_value *source = read_source(p, name);
  const ir_type *from = source->type;
  written_type written;
  read_types(p, source, "to", &written);
  dim_list dims = {.count = from->rank};
  bool learns_sizes = false;
  for (int i = 0; i < from->rank && written.rank == from->rank; i++) {
    dims.at[i] = written.dims[i] && !expr_is_constant(from->dims[i]) ? written.dims[i] : from->dims[i];
    learns_sizes |= dims.at[i] != from->dims[i];
    if (from->kind == TYPE_MEMREF) require_same_size(p, b, written.at, dims.at[i], from->dims[i]);
  }
  if (learns_sizes && from->kind == TYPE_TENSOR)
    return one_result(
        p, build_pointwise_copy(b, source,
                                build_plain_allocation(b, checked_tensor(p, &written, source, &dims))));
  if (learns_sizes) return one_result(p, build_reshape(p, b, &written, source, &dims));
  check_written_type(p, &written, from);
  return one_result(p, source);
}

static dim_list read_labelled(parser *p, const char *before, const char *label, bool are_sizes) {
  scan_expect_word(&p->in, before);
  scan_expect_word(&p->in, label);
  scan_expect(&p->in, ':');
  return read_mixed(p, are_sizes);
}

static ir_value_list finish_view(parser *p, ir_builder *b, bool is_subview, ir_value *source, const slice *s,
                                 const written_type *written) {
  ir_type type = *source->type;
  if (type.kind != TYPE_MEMREF || s->steps.count != s->sizes.count ||
      s->offsets.count != (is_subview ? type.rank : 1) || (is_subview && s->sizes.count != type.rank))
    scan_fail(&p->in, s->at, "the offsets, sizes and strides do not fit the memref");
  if (!is_subview) type.offset = s->offsets.at[0];
  int axes[IR_MAX_RANK];
  type.rank = is_subview ? written->rank : s->sizes.count;
  find_kept_axes(p, s, is_subview ? written->dims : s->sizes.at, type.rank, axes);
  const expr *dims[IR_MAX_RANK], *strides[IR_MAX_RANK];
  for (int i = 0; i < type.rank; i++) {
    dims[i] = s->sizes.at[axes[i]];
    strides[i] = is_subview ? expr_mul(s->steps.at[axes[i]], type.strides[axes[i]]) : s->steps.at[i];
  }
  for (int i = 0; is_subview && i < s->offsets.count; i++)
    type.offset = expr_add(type.offset, expr_mul(s->offsets.at[i], type.strides[i]));
  /* A type cannot name a value, so such an offset is a symbol that only the op's operands explain. */
  if (expr_has_values(type.offset)) type.offset = ir_new_symbol(p->context, "", 0, INT64_MAX, 1);
  type.dims = dims;
  type.strides = strides;
  const ir_type *result = ir_intern_type(p->context, type);
  check_written_type(p, written, result);
  return one_result(p, build_view(b, is_subview ? OP_SUBVIEW : OP_REINTERPRET, source, s, result));
}

ir_value_list read_view(parser *p, ir_builder *b, const char *name) {
  bool is_subview = strcmp(name, "memref.subview") == 0;
  ir_value *source = read_source(p, name);
  slice s = is_subview ? read_slice(p, source->type) : (slice){.at = p->in.at};
  if (!is_subview) {
    s.offsets = read_labelled(p, "to", "offset", false);
    s.sizes = read_labelled(p, ",", "sizes", true);
    s.steps = read_labelled(p, ",", "strides", true);
  }
  written_type written;
  read_types(p, source, "to", &written);
  return finish_view(p, b, is_subview, source, &s, &written);
}

/* The lowest integer stands for the next operand. */
static dim_list take_mixed(parser *p, const char *at, const ir_op *op, const char *key, int *next) {
  const ir_attr *numbers = ir_get_attr(op, key);
  if (!numbers || numbers->kind != ATTR_ARRAY || numbers->count > IR_MAX_RANK)
    scan_fail(&p->in, at, "it needs the property '%s'", key);
  bool are_sizes = strcmp(key, "static_offsets") != 0;
  dim_list list = {.count = numbers->count};
  for (int i = 0; i < list.count; i++) {
    int64_t number = numbers->items[i]->kind == ATTR_INT ? numbers->items[i]->integer : -1;
    ir_value *value = number == INT64_MIN && *next < op->operand_count ? ir_operand(op, (*next)++) : NULL;
    if (value ? value->type != p->scalars[ELEMENT_INDEX] : number < 0)
      scan_fail(&p->in, at, "'%s' does not fit the operands", key);
    list.at[i] = !value      ? ir_int(p->context, number)
                 : are_sizes ? size_of_value(p, at, value)
                             : plain_index_expr(value);
  }
  return list;
}

ir_value_list read_quoted_view(parser *p, ir_builder *b, const char *name) {
  slice s = {.at = p->in.at};
  ir_op *head = parse_generic_head(p, b, OP_SUBVIEW);
  if (!head->operand_count) scan_fail(&p->in, s.at, "'%s' takes a memref", name);
  int next = 1;
  s.offsets = take_mixed(p, s.at, head, "static_offsets", &next);
  s.sizes = take_mixed(p, s.at, head, "static_sizes", &next);
  s.steps = take_mixed(p, s.at, head, "static_strides", &next);
  skip_generic_operand_types(p, head);
  written_type written;
  parse_written_type(p, &written);
  ir_erase(head);
  return finish_view(p, b, strcmp(name, "memref.subview") == 0, ir_operand(head, 0), &s, &written);
}

ir_value_list read_init_tensor(parser *p, ir_builder *b, const char *name) {
  (void)name;
  dim_list dims = read_mixed(p, true);
  written_type written;
  scan_expect(&p->in, ':');
  parse_written_type(p, &written);
  const ir_type *type = ir_tensor_type(p->context, written.element, dims.at, dims.count);
  check_written_type(p, &written, type);
  return one_result(p, build_plain_allocation(b, type));
}

ir_value_list read_alloc_tensor(parser *p, ir_builder *b, const char *name) {
  ir_value_list sizes = {0}, copied = {0};
  parse_operand_list(p, '(', ')', &sizes);
  if (scan_accept_word(&p->in, "copy")) parse_operand_list(p, '(', ')', &copied);
  if (*p->in.at == '{') scan_skip_brackets(&p->in);
  scan_expect(&p->in, ':');
  written_type written;
  parse_written_type(p, &written);
  if (written.kind != TYPE_TENSOR) scan_fail(&p->in, written.at, "'%s' gives a tensor", name);
  if (copied.count) {
    check_written_type(p, &written, copied.items[0]->type);
    return one_result(
        p, build_pointwise_copy(b, copied.items[0], build_plain_allocation(b, copied.items[0]->type)));
  }
  for (size_t i = 0, next = 0; i < (size_t)written.rank && next < sizes.count; i++)
    if (!written.dims[i]) written.dims[i] = size_of_value(p, written.at, sizes.items[next++]);
  return one_result(p, build_plain_allocation(b, resolve_type(p, &written)));
}

ir_value_list read_materialize(parser *p, ir_builder *b, const char *name) {
  ir_value *source = read_source(p, name);
  scan_expect_word(&p->in, "in");
  scan_accept_word(&p->in, "restrict");
  scan_accept_word(&p->in, "writable");
  ir_value *destination = parse_operand(p);
  scan_expect(&p->in, ':');
  scan_skip_brackets(&p->in);
  scan_expect_word(&p->in, "->");
  if (destination->type->kind == TYPE_TENSOR)
    parse_type_of(p, destination);
  else
    scan_skip_brackets(&p->in);
  const ir_type *type = source->type;
  if (destination->type->kind == TYPE_MEMREF)
    source = build_value(b, OP_TO_MEMREF,
                         ir_memref_type(p->context, type->element, type->dims, type->rank, SPACE_UNASSIGNED),
                         &source, 1);
  return one_result(p, build_pointwise_copy(b, source, destination));
}
