#include "midend/kernel/cooperative/coalescing.h"

#include "midend/tensor/region_values.h"

enum { MAX_RUN = 8, ITEM_SIZE = 32, SMALL_SIZE = 128, LARGE_SIZE = 1 << 14 };

ir_value *innermost_index(const ir_block *region, dim_group group) {
  const uint64_t indices = indices_of_group(region, group);
  return indices ? region->arguments[63 - __builtin_clzll(indices)] : NULL;
}

int64_t access_step(const ir_op *access, ir_value *index) {
  if (!access || !index) return STEP_INVARIANT;
  access_pattern pattern = access_along(access, index, 0);
  if (pattern.kind == ACCESS_INVARIANT) return STEP_INVARIANT;
  if (pattern.kind == ACCESS_ARBITRARY)
    return access_along(access, index, 2).kind == ACCESS_CONTIGUOUS ? 1 : STEP_ARBITRARY;
  int64_t stride = expr_estimate(pattern.stride);
  return stride < 0 ? -stride : stride;
}

int widest_run(const target *machine, ir_element element) {
  int run = machine->vector_bytes / element_bytes(element);
  if (element == ELEMENT_I8 && find_product(machine, OPERAND_S8)) return run; /* as its tiles are moved */
  return run > MAX_RUN ? MAX_RUN : run < 1 ? 1 : run;
}

int access_width(const target *machine, const ir_op *access, ir_value *index) {
  if (!access || !index) return 1;
  const expr *extents[IR_MAX_RANK];
  core_extents(index->block, extents);
  for (int width = widest_run(machine, access_target(access)->type->element); width > 1; width /= 2) {
    if (!expr_is_multiple(extents[index->position], width)) continue;
    access_pattern pattern = access_along(access, index, width);
    if (pattern.kind == ACCESS_CONTIGUOUS && pattern.alignment % width == 0) return width;
  }
  return 1;
}

const expr *begin_run(ir_builder *b, int width) {
  return width > 1 ? begin_lanes(b, width, NULL) : ir_int(b->context, 0);
}

ir_value *end_run(ir_builder *b, int width, ir_value *element) {
  if (width == 1) return element;
  if (element) return end_region_yielding(b, element);
  end_region(b);
  return NULL;
}

const expr *clamp_run(const expr *start, const expr *extent, int width) {
  return expr_min(start, expr_max_int(expr_add_int(extent, -width), 0));
}

static int64_t size_near(const expr *extent, int64_t wanted) {
  if (wanted < extent->divisor) wanted = extent->divisor;
  if (wanted < extent->min) wanted = extent->min;
  return wanted < extent->max ? wanted : extent->max;
}

/* A large divisor is the size of one item of a batch, such as the pixels of an image. */
int64_t small_size(const expr *extent) {
  return size_near(extent, extent->divisor >= ITEM_SIZE ? extent->divisor : SMALL_SIZE);
}

int64_t large_size(const expr *extent) { return size_near(extent, LARGE_SIZE); }
