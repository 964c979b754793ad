/* A kernel's signature and its control flow, in OpenCL C. */
#include "backend-spirv/kernel_facts.h"
#include "backend-spirv/source_writer.h"
#include "midend/backend.h"

c_value *source_define(source_writer *w, const ir_value *value) {
  c_value *lanes = ARENA_NEW(w->out.pool, c_value, (size_t)value->type->lanes);
  map_put(&w->lanes, value, lanes);
  return lanes;
}

c_value source_name(source_writer *w) { return FORMAT(w, "v%d", w->name_count++); }

void source_line(source_writer *w, const char *line) {
  for (int i = 0; i < w->depth; i++) text_add(&w->out, "  ");
  text_add(&w->out, line);
  text_add(&w->out, "\n");
}

c_value source_variable(source_writer *w, const char *type, const char *expression) {
  c_value name = source_name(w);
  source_line(w, FORMAT(w, "%s %s = %s;", type, name, expression));
  return name;
}

const char *source_whole(const source_writer *w, const ir_value *value) {
  const char *whole = map_get(&w->wholes, value);
  const c_value *lanes = source_lanes(w, value);
  if (ir_defined_by(value, OP_BROADCAST)) return FORMAT(w, "(float4)%s", lanes[0]);
  return whole ? whole : FORMAT(w, "(float4)(%s, %s, %s, %s)", lanes[0], lanes[1], lanes[2], lanes[3]);
}

void source_define_whole(source_writer *w, const ir_value *value, const char *expression) {
  c_value name = source_variable(w, "float4", expression), *lanes = source_define(w, value);
  map_put(&w->wholes, value, name);
  for (int i = 0; i < value->type->lanes; i++) lanes[i] = FORMAT(w, "%s.s%d", name, i);
}

static void source_block(source_writer *w, const ir_block *block);

static void open_brace(source_writer *w, const char *head) {
  source_line(w, FORMAT(w, "%s {", head));
  w->depth++;
}

static void close_brace(source_writer *w) {
  w->depth--;
  source_line(w, "}");
}

/* Gives `value` variables of its own, which start as copies of `first` unless that is NULL. */
static void declare_lanes(source_writer *w, const ir_value *value, const ir_value *first) {
  if (stays_whole(value->type)) {
    source_define_whole(w, value, first ? source_whole(w, first) : "0");
    return;
  }
  c_value *lanes = source_define(w, value);
  for (int i = 0; i < value->type->lanes; i++)
    lanes[i] = source_variable(w, c_type(w, value->type->element), first ? source_lanes(w, first)[i] : "0");
}

static void assign(source_writer *w, const ir_value *to, const ir_value *from) {
  if (stays_whole(to->type)) {
    source_line(w, FORMAT(w, "%s = %s;", source_whole(w, to), source_whole(w, from)));
    return;
  }
  for (int lane = 0; lane < to->type->lanes; lane++)
    source_line(w, FORMAT(w, "%s = %s;", source_lanes(w, to)[lane], source_lanes(w, from)[lane]));
}

static void assign_results(source_writer *w, const ir_op *op, const ir_op *yield) {
  for (int i = 0; i < op->result_count; i++) assign(w, op->results[i], ir_operand(yield, i));
}

static void source_if(source_writer *w, const ir_op *op) {
  for (int i = 0; i < op->result_count; i++) declare_lanes(w, op->results[i], NULL);
  bool has_else = op->result_count || op->regions[1]->first != op->regions[1]->last;
  for (int i = 0; i < 1 + has_else; i++) {
    open_brace(w, i ? "else" : FORMAT(w, "if (%s)", *source_operand(w, op, 0)));
    source_block(w, op->regions[i]);
    assign_results(w, op, op->regions[i]->last);
    close_brace(w);
  }
}

/* The body reads copies of what the loop carries, so that assigning one cannot disturb another. */
static void source_for(source_writer *w, const ir_op *op) {
  enum { LOWER, UPPER, STEP, FIRST_CARRIED };
  const ir_block *body = op->regions[0];
  for (int i = 0; i < op->result_count; i++)
    declare_lanes(w, op->results[i], ir_operand(op, FIRST_CARRIED + i));
  if (is_unrolled_already(op)) source_line(w, "#pragma unroll 1");
  ir_element element = body->arguments[0]->type->element;
  c_value counter = *source_define(w, body->arguments[0]) = source_name(w);
  const char *goes_on = FORMAT(w, "%s < %s", c_signed(w, counter, element),
                               c_signed(w, *source_operand(w, op, UPPER), element));
  if (ir_get_attr(op, KEY_STOPS)) goes_on = FORMAT(w, "%s && %s", goes_on, *source_lanes(w, op->results[0]));
  open_brace(w, FORMAT(w, "for (%s %s = %s; %s; %s += %s)", c_type(w, element), counter,
                       *source_operand(w, op, LOWER), goes_on, counter, *source_operand(w, op, STEP)));
  for (int i = 0; i < op->result_count; i++) declare_lanes(w, body->arguments[i + 1], op->results[i]);
  source_block(w, body);
  assign_results(w, op, body->last);
  close_brace(w);
}

static void source_index(source_writer *w, const ir_value *value, const char *expression) {
  *source_define(w, value) = source_variable(w, c_type(w, ELEMENT_INDEX), expression);
}

static void source_op(source_writer *w, const ir_op *op) {
  switch (op->opcode) {
  case OP_CONSTANT: source_constant(w, op); break;
  case OP_IF: source_if(w, op); break;
  case OP_FOR: source_for(w, op); break;
  case OP_BLOCK_ID: source_index(w, op->results[0], "get_group_id(0)"); break;
  case OP_THREAD_ID: source_index(w, op->results[0], "get_local_id(0)"); break;
  case OP_BARRIER: source_line(w, "barrier(CLK_LOCAL_MEM_FENCE);"); break;
  case OP_SHUFFLE_XOR: source_shuffle(w, op); break;
  case OP_LOAD:
  case OP_VECTOR_LOAD: source_load(w, op); break;
  case OP_STORE:
  case OP_VECTOR_STORE: source_store(w, op); break;
  case OP_BROADCAST:
  case OP_STEP:
  case OP_EXTRACT_LANE:
  case OP_INSERT_LANE:
  case OP_SHUFFLE_LANES: source_lane_op(w, op); break;
  case OP_ALLOC: /* made on entry */
  case OP_PREFETCH:
  case OP_SCF_YIELD:
  case OP_KERNEL_RETURN: break;
  default: source_elementwise(w, op);
  }
}

static void source_block(source_writer *w, const ir_block *block) {
  IR_FOR_EACH_OP (op, block) source_op(w, op);
}

static void source_signature(source_writer *w, const ir_op *kernel, const char *name) {
  const ir_block *body = kernel->regions[0];
  text_format(&w->out, "__kernel __attribute__((reqd_work_group_size(%d, 1, 1)))\nvoid %s(",
              (int)ir_get_int(kernel, KEY_THREADS, 1), name);
  for (int i = 0; i < body->argument_count; i++) {
    text_add(&w->out, i ? ",\n    " : "\n    ");
    if (is_buffer(body->arguments[i]))
      text_format(&w->out, "__global %suchar *restrict buffer%d, ulong offset%d",
                  is_read_only_argument(body->arguments[i]) ? "const " : "", i, i);
    else
      text_format(&w->out, "ulong scalar%d", i);
  }
  open_brace(w, ")");
}

byte_span write_source(const ir_op *kernel, const char *name, unsigned needs) {
  arena *pool = kernel->context->arena;
  const ir_block *body = kernel->regions[0];
  source_writer w = {.out.pool = pool,
                     .lanes.pool = pool,
                     .wholes.pool = pool,
                     .index_bits = (int)ir_get_int(kernel, KEY_INDEX_BITS, 64)};
  source_line(&w, "#pragma OPENCL FP_CONTRACT OFF");
  if (needs & NEEDS_F64) source_line(&w, "#pragma OPENCL EXTENSION cl_khr_fp64 : enable");
  if (needs & NEEDS_SUBGROUPS) source_line(&w, shuffle_definition);
  source_signature(&w, kernel, name);
  IR_WALK (op, kernel)
    if (op->opcode == OP_ALLOC) source_allocation(&w, op->results[0]);
  for (int i = 0; i < body->argument_count; i++)
    if (is_buffer(body->arguments[i]))
      source_buffer(&w, body->arguments[i], FORMAT(&w, "buffer%d", i), FORMAT(&w, "offset%d", i));
    else
      source_index(&w, body->arguments[i], FORMAT(&w, "scalar%d", i));
  source_block(&w, body);
  close_brace(&w);
  return (byte_span){(const uint8_t *)w.out.data, w.out.length};
}
