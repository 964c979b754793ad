/* A kernel's signature and its control flow, in OpenCL C. */
#include "backend-spirv/source_writer.h"
#include "midend/backend.h"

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

const char *c_vector_type(const source_writer *w, const char *type, int count) {
  return count == 1 ? type : FORMAT(w, "%s%d", type, count);
}

const char *c_vector(const source_writer *w, const char *type, const scalar *parts, int count) {
  if (count == 1) return parts->text;
  text out = {.pool = w->out.pool};
  text_format(&out, "(%s%d)", type, count);
  for (int i = 0; i < count; i++) text_format(&out, "%s%s", i ? ", " : "(", parts[i].text);
  text_add(&out, ")");
  return text_string(&out);
}

c_value c_component(const source_writer *w, c_value vector, int count, int i) {
  return count == 1 ? vector : FORMAT(w, "%s.s%x", vector, i);
}

/* Whether loops and branches keep it in one variable. A matrix instruction needs its sums side by side. */
static bool is_one_variable(const source_writer *w, const ir_type *type) {
  const bool may_be_sums = w->machine->product_count &&
                           (type->element == ELEMENT_F32 || type->element == ELEMENT_I32) &&
                           (type->lanes == 4 || type->lanes == 8);
  return may_be_sums || stays_whole(type) || words_holding(type->element, type->lanes);
}

/* For such a type: the value as one expression. */
static const char *source_whole(source_writer *w, const ir_value *value) {
  const char *whole = map_get(&w->values.wholes, value);
  const scalar *lanes = lanes_of(&w->values, value);
  const ir_type *type = value->type;
  if (whole) return whole;
  if (words_holding(type->element, type->lanes)) return pack_words_of(w, type->element, lanes, type->lanes);
  if (ir_defined_by(value, OP_BROADCAST))
    return FORMAT(w, "(%s%d)%s", c_type(w, type->element), type->lanes, lanes[0].text);
  return c_vector(w, c_type(w, type->element), lanes, type->lanes);
}

static void source_define_whole(source_writer *w, const ir_value *value, const char *expression) {
  const ir_element element = value->type->element;
  const int count = value->type->lanes, words = words_holding(element, count);
  c_value name = source_variable(
      w, words ? c_vector_type(w, "uint", words) : c_vector_type(w, c_type(w, element), count), expression);
  scalar *lanes = define_lanes(&w->values, value);
  map_put(&w->values.wholes, value, name);
  if (words) unpack_words(w, name, element, count, lanes);
  for (int i = 0; !words && i < count; i++) lanes[i].text = c_component(w, name, count, i);
}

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
  if (is_one_variable(w, value->type)) {
    source_define_whole(w, value, first ? source_whole(w, first) : "0");
    return;
  }
  scalar *lanes = define_lanes(&w->values, value);
  for (int i = 0; i < value->type->lanes; i++)
    lanes[i].text = source_variable(w, c_type(w, value->type->element),
                                    first ? lanes_of(&w->values, first)[i].text : "0");
}

static void assign(source_writer *w, const ir_value *to, const ir_value *from) {
  if (is_one_variable(w, to->type)) {
    source_line(w, FORMAT(w, "%s = %s;", source_whole(w, to), source_whole(w, from)));
    return;
  }
  for (int lane = 0; lane < to->type->lanes; lane++)
    source_line(
        w, FORMAT(w, "%s = %s;", lanes_of(&w->values, to)[lane].text, lanes_of(&w->values, from)[lane].text));
}

static void assign_results(source_writer *w, const ir_op *op, const ir_op *yield) {
  for (int i = 0; i < op->result_count; i++) assign(w, op->results[i], ir_operand(yield, i));
}

static void source_if(source_writer *w, const ir_op *op) {
  for (int i = 0; i < op->result_count; i++) declare_lanes(w, op->results[i], NULL);
  bool has_else = op->result_count || op->regions[1]->first != op->regions[1]->last;
  for (int i = 0; i < 1 + has_else; i++) {
    open_brace(w, i ? "else" : FORMAT(w, "if (%s)", operand_lanes(&w->values, op, 0)->text));
    scalarize_block(&w->values, op->regions[i]);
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
  if (is_unrolled_already(op) || ir_holds(op, OP_MMA)) source_line(w, "#pragma unroll 1");
  ir_element element = body->arguments[0]->type->element;
  c_value counter = define_lanes(&w->values, body->arguments[0])->text = source_name(w);
  const char *goes_on = FORMAT(w, "%s < %s", c_signed(w, counter, element),
                               c_signed(w, operand_lanes(&w->values, op, UPPER)->text, element));
  if (ir_get_attr(op, KEY_STOPS))
    goes_on = FORMAT(w, "%s && %s", goes_on, lanes_of(&w->values, op->results[0])->text);
  open_brace(w, FORMAT(w, "for (%s %s = %s; %s; %s += %s)", c_type(w, element), counter,
                       operand_lanes(&w->values, op, LOWER)->text, goes_on, counter,
                       operand_lanes(&w->values, op, STEP)->text));
  for (int i = 0; i < op->result_count; i++) declare_lanes(w, body->arguments[i + 1], op->results[i]);
  scalarize_block(&w->values, body);
  assign_results(w, op, body->last);
  close_brace(w);
}

static void source_index(source_writer *w, const ir_value *value, const char *expression) {
  define_lanes(&w->values, value)->text = source_variable(w, c_type(w, ELEMENT_INDEX), expression);
}

static void source_op(void *writer, const ir_op *op) {
  source_writer *w = writer;
  switch (op->opcode) {
  case OP_IF: source_if(w, op); break;
  case OP_FOR: source_for(w, op); break;
  case OP_BLOCK_ID: source_index(w, op->results[0], "get_group_id(0)"); break;
  case OP_THREAD_ID: source_index(w, op->results[0], "get_local_id(0)"); break;
  case OP_BARRIER: source_line(w, "barrier(CLK_LOCAL_MEM_FENCE);"); break;
  case OP_SHUFFLE_XOR: source_shuffle(w, op); break;
  case OP_MMA: source_product(w, op); break;
  case OP_LOAD_MATRIX: source_block_read(w, op); break;
  default:
    if (op->opcode != OP_FMA) ir_fail(op, TW_UNSUPPORTED, "'%s' has no OpenCL C form", ir_op_name(op));
    source_define_whole(w, op->results[0],
                        FORMAT(w, "fma(%s, %s, %s)", source_whole(w, ir_operand(op, 0)),
                               source_whole(w, ir_operand(op, 1)), source_whole(w, ir_operand(op, 2))));
  }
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

byte_span write_source(const ir_op *kernel, const char *name, unsigned needs, const target *machine) {
  static const scalar_form form = {source_constant,   source_elementwise, source_choice,
                                   source_load,       source_store,       source_op,
                                   source_split_word, source_join_word,   source_word_or_zero};
  const ir_block *body = kernel->regions[0];
  arena *pool = kernel->context->arena;
  source_writer w = {.values = start_scalarizer(&form, kernel), .machine = machine, .out.pool = pool};
  source_line(&w, "#pragma OPENCL FP_CONTRACT OFF");
  if (needs & NEEDS_F64) source_line(&w, "#pragma OPENCL EXTENSION cl_khr_fp64 : enable");
  if (has_half_type(&w)) source_line(&w, "#pragma OPENCL EXTENSION cl_khr_fp16 : enable");
  if (ir_holds(kernel, OP_SHUFFLE_XOR)) source_line(&w, shuffle_definition);
  source_product_definitions(&w, kernel, needs);
  source_signature(&w, kernel, name);
  IR_WALK (op, kernel)
    if (op->opcode == OP_ALLOC) source_allocation(&w, op->results[0]);
  for (int i = 0; i < body->argument_count; i++)
    if (is_buffer(body->arguments[i]))
      source_buffer(&w, body->arguments[i], FORMAT(&w, "buffer%d", i), FORMAT(&w, "offset%d", i));
    else
      source_index(&w, body->arguments[i], FORMAT(&w, "scalar%d", i));
  scalarize_block(&w.values, body);
  close_brace(&w);
  return (byte_span){(const uint8_t *)w.out.data, w.out.length};
}
