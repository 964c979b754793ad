#include "driver/compile/explain.h"

#include "midend/ir/index.h"

#include <inttypes.h>
#include <string.h>

static const char *for_target(const ir_op *module) {
  const char *name = ir_get_string(module, KEY_TARGET);
  return name ? arena_format(module->context->arena, " for %s", name) : "";
}

const char *describe_type(arena *pool, const ir_type *type) {
  text out = {.pool = pool};
  text_format(&out, "%s[", element_name(type->element));
  for (int i = 0; i < type->rank; i++) text_format(&out, "%s%s", i ? ", " : "", expr_describe(type->dims[i]));
  text_add(&out, "]");
  return out.data;
}

const char *reason_for_copy(const ir_op *op, const ir_value **out_buffer) {
  const ir_attr *reason = ir_get_attr(op, KEY_REASON);
  bool is_copy = op->opcode == OP_COPY, has_reason = reason && reason->kind == ATTR_STRING;
  if (!is_copy && !(has_reason && op->result_count)) return NULL;
  *out_buffer = is_copy ? ir_operand(op, 1) : op->results[0];
  return has_reason ? reason->string : "the program asks for it";
}

static const char *list_copies(const ir_op *module) {
  arena *pool = module->context->arena;
  text lines = {.pool = pool};
  int copies = 0, buffers = 0;
  IR_WALK (op, module) {
    const ir_value *buffer = NULL;
    const char *reason = reason_for_copy(op, &buffer);
    if (!reason) continue;
    const bool is_copy = op->opcode == OP_COPY;
    ++*(is_copy ? &copies : &buffers);
    text_format(&lines, "  %s of %s: %s\n", is_copy ? "copy" : "new buffer",
                describe_type(pool, buffer->type), reason);
  }
  return arena_format(pool, "Bufferization%s: %d %s, and %d other new %s forced by a conflict\n%s",
                      for_target(module), copies, copies == 1 ? "copy" : "copies", buffers,
                      buffers == 1 ? "buffer" : "buffers", text_string(&lines));
}

static void note_copies(void *notes, const char *pass, const ir_op *module) {
  if (strcmp(pass, "one-shot-bufferize") == 0 || strcmp(pass, "buffer-results-to-out-params") == 0)
    ((copy_notes *)notes)->text = list_copies(module);
}

void watch_copies(pass_manager *manager, copy_notes *notes) {
  manager->observe = note_copies;
  manager->observer = notes;
}

const char *explain_copies(copy_notes *notes, const ir_op *module) {
  const char *noted = notes->text;
  notes->text = NULL;
  return noted ? noted : list_copies(module);
}

static const char *space_name(const ir_op *op) {
  switch (op->results[0]->type->space) {
  case SPACE_SHARED: return "shared";
  case SPACE_PRIVATE: return "private";
  case SPACE_GLOBAL: return "global";
  default: return ir_enclosing(op, OP_KERNEL) ? "unset" : "global";
  }
}

/* NULL unless `op` is a buffer that the planner has placed. */
static const char *live_range_of(const ir_op *op) {
  const ir_attr *range = op->opcode == OP_VIEW ? ir_get_attr(op, KEY_LIVE_RANGE) : NULL;
  if (!range || range->kind != ATTR_ARRAY || range->count != 2) return NULL;
  return arena_format(op->context->arena, "[%" PRId64 ", %" PRId64 ")", range->items[0]->integer,
                      range->items[1]->integer);
}

static void add_row(text *out, const char *live, const char *offset, const char *bytes, const char *space,
                    const char *buffer) {
  text_format(out, "  %-10s %12s %12s  %-7s  %s\n", live, offset, bytes, space, buffer);
}

static void add_buffer(text *out, const ir_op *op) {
  const char *live = live_range_of(op);
  if (!live && op->opcode != OP_ALLOC) return;
  const ir_type *type = op->results[0]->type;
  const ir_op *kernel = ir_enclosing(op, OP_KERNEL);
  text buffer = {.pool = out->pool};
  text_add(&buffer, describe_type(out->pool, type));
  if (kernel)
    text_format(&buffer, " in @%s", ir_get_string(kernel, KEY_SYM_NAME));
  else if (op->location)
    text_format(&buffer, " of '%s'", op->location);
  add_row(out,
          live     ? live
          : kernel ? "kernel"
                   : "unplanned",
          live ? expr_describe(index_expr(ir_operand(op, 1))) : "-", expr_describe(ir_type_bytes(type)),
          space_name(op), buffer.data);
}

static void add_totals(text *out, const ir_op *scratch) {
  const expr *size = ir_type_bytes(scratch->results[0]->type), *peak = ir_get_expr(scratch, KEY_PEAK_LIVE);
  text_format(out, "  arena: %s bytes", expr_describe(size));
  if (peak) text_format(out, "; peak of live bytes: %s", expr_describe(peak));
  if (peak && expr_is_constant(size) && expr_is_constant(peak) && peak->constant > 0)
    text_format(out, " (the arena is %.1f%% larger)",
                100.0 * ((double)size->constant - (double)peak->constant) / (double)peak->constant);
  text_add(out, "\n");
}

const char *explain_memory(const ir_op *module) {
  text out = {.pool = module->context->arena};
  text_format(&out, "Memory plan%s:\n", for_target(module));
  add_row(&out, "live", "offset", "bytes", "space", "buffer");
  IR_WALK (op, module) add_buffer(&out, op);
  const size_t length = out.length;
  IR_WALK (op, module)
    if (op->opcode == OP_ARENA) add_totals(&out, op);
  if (out.length == length) text_add(&out, "  arena: none\n");
  return out.data;
}
