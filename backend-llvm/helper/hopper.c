/* The ops of a crew, in the instructions of sm_90a: mbarrier, TMA, clusters and wgmma. LLVM 19 has intrinsics
 * for none of them, so they are inline assembly. */
#include "backend-llvm/helper/translate.h"

/* The fields of a wgmma descriptor. Addresses and strides count in units of 16 bytes. */
enum {
  DESCRIPTOR_UNIT = 16,
  ADDRESS_MASK = 0x3FFF,
  LEADING_SHIFT = 16,
  STRIDE_SHIFT = 32,
  SWIZZLE_SHIFT = 62
};

/* An instruction as it is put together. Its outputs are added first. */
typedef struct assembly {
  const translator *t;
  text code, constraints;
  VEC(LLVMValueRef) arguments;
  VEC(LLVMTypeRef) outputs;
} assembly;

static assembly begin_assembly(const translator *t) {
  return (assembly){.t = t, .code.pool = t->pool, .constraints.pool = t->pool};
}

static void add_constraint(assembly *a, const char *constraint) {
  text_format(&a->constraints, "%s%s", a->constraints.length ? "," : "", constraint);
}

/* Returns the operand's number. */
static int add_input(assembly *a, const char *constraint, LLVMValueRef value) {
  add_constraint(a, constraint);
  VEC_PUSH(a->t->pool, &a->arguments, value);
  return (int)(a->outputs.count + a->arguments.count) - 1;
}

static int add_word(assembly *a, LLVMValueRef integer) {
  return add_input(a, "r", LLVMBuildIntCast2(a->t->builder, integer, int_type(a->t, 32), false, ""));
}

static const char *add_address(assembly *a, const ir_op *op, int position) {
  const split_address address = tile_address_of(a->t, op, position);
  return arena_format(a->t->pool, "[$%d+%lld]", add_input(a, "r", address.base),
                      (long long)address.displacement);
}

static LLVMTypeRef register_type(const translator *t, const ir_type *type) {
  return type->element == ELEMENT_F32 ? value_type(t, type) : int_type(t, 32);
}

static LLVMValueRef register_of(const translator *t, const ir_op *op, int position) {
  return LLVMBuildBitCast(t->builder, operand_of(t, op, position),
                          register_type(t, ir_operand(op, position)->type), "");
}

/* Each result is a register, which starts as the operand from `first` on, if the op has those. */
static void add_results(assembly *a, const ir_op *op, int first) {
  for (int i = 0; i < op->result_count; i++) {
    add_constraint(a, op->results[i]->type->element == ELEMENT_F32 ? "=f" : "=r");
    VEC_PUSH(a->t->pool, &a->outputs, register_type(a->t, op->results[i]->type));
  }
  for (int i = first; i < op->operand_count; i++)
    add_input(a, arena_format(a->t->pool, "%d", i - first), register_of(a->t, op, i));
}

static LLVMValueRef end_assembly(assembly *a) {
  const unsigned count = (unsigned)a->outputs.count;
  LLVMTypeRef result = count > 1 ? LLVMStructTypeInContext(a->t->context, a->outputs.items, count, false)
                       : count   ? a->outputs.items[0]
                                 : NULL;
  return call_assembly(a->t, result, text_string(&a->code), text_string(&a->constraints), a->arguments.items,
                       (int)a->arguments.count);
}

/* Barriers */

static void arrive(assembly *a, const ir_op *op) {
  const char *barrier = add_address(a, op, 0);
  const long long bytes = ir_get_int(op, KEY_BYTES, 0);
  const char *arrival =
      bytes
          ? arena_format(a->t->pool, "mbarrier.arrive.expect_tx.shared::cta.b64 _, %s, %lld;", barrier, bytes)
          : arena_format(a->t->pool, "mbarrier.arrive.shared::cta.b64 _, %s;", barrier);
  int64_t condition;
  if (ir_match_int(ir_operand(op, 2), &condition) && condition)
    text_format(&a->code, "%s", arrival);
  else
    text_format(&a->code, "{\n\t.reg .pred arrives;\n\tsetp.ne.b32 arrives, $%d, 0;\n\t@arrives %s\n\t}",
                add_word(a, operand_of(a->t, op, 2)), arrival);
}

static void arrive_in_cluster(assembly *a, const ir_op *op) {
  const int barrier = add_input(a, "r", address_of(a->t, op, 0)),
            condition = add_word(a, operand_of(a->t, op, 2));
  text_format(&a->code,
              "{\n\t.reg .pred arrives;\n\t.reg .b32 theirs;\n\tsetp.ne.b32 arrives, $%d, 0;\n"
              "\tmapa.shared::cluster.u32 theirs, $%d, $%d;\n"
              "\t@arrives mbarrier.arrive.shared::cluster.b64 _, [theirs];\n\t}",
              condition, barrier, add_word(a, operand_of(a->t, op, 3)));
}

static void wait_for_phase(assembly *a, const ir_op *op) {
  const char *barrier = add_address(a, op, 0);
  text_format(&a->code,
              "{\n\t.reg .pred done;\nwaiting:\n\tmbarrier.try_wait.parity.shared::cta.b64 done, %s, $%d;\n"
              "\t@!done bra waiting;\n\t}",
              barrier, add_word(a, operand_of(a->t, op, 2)));
}

/* Tensor maps */

/* By its name, since LLVM would copy a parameter whose address is taken to the stack. */
static void address_map(assembly *a, int parameter) {
  add_constraint(a, "=l");
  VEC_PUSH(a->t->pool, &a->outputs, int_type(a->t, 64));
  text_format(&a->code, "mov.u64 $0, %s_param_%d;\n\tcvta.param.u64 $0, $0;\n\tprefetch.tensormap [$0];",
              ir_get_string(a->t->kernel, KEY_SYM_NAME), parameter);
}

/* The map at that operand, and the coordinates after it. */
static const char *add_box(assembly *a, const ir_op *op, int map) {
  text box = {.pool = a->t->pool};
  text_format(&box, "[$%d, {", add_input(a, "l", operand_of(a->t, op, map)));
  for (int i = map + 1; i < op->operand_count; i++)
    text_format(&box, "%s$%d", i > map + 1 ? ", " : "", add_word(a, operand_of(a->t, op, i)));
  text_format(&box, "}]");
  return text_string(&box);
}

static void copy_tensor(assembly *a, const ir_op *op) {
  enum { TILE = 0, BARRIER = 2, MAP = 4 };
  const char *tile = add_address(a, op, TILE), *barrier = add_address(a, op, BARRIER),
             *box = add_box(a, op, MAP);
  const int cluster = (int)ir_get_int(op, KEY_CLUSTER, 0);
  text_format(&a->code,
              "cp.async.bulk.tensor.%dd.shared::cluster.global.mbarrier::complete_tx::bytes%s %s, %s, %s",
              op->operand_count - MAP - 1, cluster ? ".multicast::cluster" : "", tile, box, barrier);
  if (cluster) text_format(&a->code, ", $%d", add_input(a, "h", int_constant(a->t, 16, (1 << cluster) - 1)));
  text_format(&a->code, ";");
}

static void store_tensor(assembly *a, const ir_op *op) {
  enum { TILE = 0, MAP = 2 };
  const char *tile = add_address(a, op, TILE);
  text_format(&a->code, "cp.async.bulk.tensor.%dd.global.shared::cta.bulk_group %s, %s;",
              op->operand_count - MAP - 1, add_box(a, op, MAP), tile);
}

/* Products */

/* The stride is from eight lines to the next eight. The leading offset is from panel to panel, and is read
 * only for a transposed tile: otherwise an instruction's depth lies within one panel. */
static LLVMValueRef descriptor(const translator *t, const ir_op *op, int position, int64_t panel_elements) {
  const ir_value *buffer = ir_operand(op, position);
  const split_address address = tile_address_of(t, op, position);
  const uint64_t swizzle = (uint64_t)swizzle_of(buffer), mode = swizzle == 128 ? 1 : swizzle == 64 ? 2 : 3;
  const int64_t leading = panel_elements * element_bytes(buffer->type->element) / DESCRIPTOR_UNIT;
  LLVMValueRef low = LLVMBuildPtrToInt(t->builder, address.base, int_type(t, 32), "");
  low = LLVMBuildUDiv(t->builder, low, int_constant(t, 32, DESCRIPTOR_UNIT), "");
  low = LLVMBuildAnd(t->builder, low, int_constant(t, 32, ADDRESS_MASK), "");
  const uint64_t rest = (mode << SWIZZLE_SHIFT | SWIZZLE_LINES * swizzle / DESCRIPTOR_UNIT << STRIDE_SHIFT) +
                        (uint64_t)((leading << LEADING_SHIFT) + address.displacement / DESCRIPTOR_UNIT);
  return LLVMBuildAdd(t->builder, LLVMBuildZExt(t->builder, low, int_type(t, 64), ""),
                      int_constant(t, 64, (int64_t)rest), "");
}

static void multiply(assembly *a, const ir_op *op) {
  enum { COLUMNS = 0, ROWS = 2, FRAGMENT_REGISTERS = 4 };
  const ir_attr *const *shape = ir_get_attr(op, KEY_SHAPE)->items, *const *panels =
                                                                       ir_get_attr(op, KEY_PANELS)->items;
  const bool has_row_tile = ir_operand(op, ROWS)->type->kind == TYPE_MEMREF;
  const int sums = ROWS + (has_row_tile ? 2 : FRAGMENT_REGISTERS);
  const char *inputs = element_name(ir_operand(op, COLUMNS)->type->element),
             *bytes = ir_get_string(op, KEY_TYPES);
  const bool is_float = op->results[0]->type->element == ELEMENT_F32;
  add_results(a, op, sums);
  text_format(&a->code, "wgmma.mma_async.sync.aligned.m%dn%dk%d.%s.%s ", (int)shape[0]->integer,
              (int)shape[1]->integer, (int)shape[2]->integer, is_float ? "f32" : "s32",
              bytes ? bytes : arena_format(a->t->pool, "%s.%s", inputs, inputs));
  for (int i = 0; i < op->result_count; i++) text_format(&a->code, "%s$%d", i ? ", " : "{", i);
  if (has_row_tile) {
    text_format(&a->code, "}, $%d", add_input(a, "l", descriptor(a->t, op, ROWS, panels[0]->integer)));
  } else {
    for (int i = ROWS; i < sums; i++)
      text_format(&a->code, "%s$%d", i > ROWS ? ", " : "}, {", add_input(a, "r", register_of(a->t, op, i)));
    text_format(&a->code, "}");
  }
  text_format(&a->code, ", $%d, %d%s", add_input(a, "l", descriptor(a->t, op, COLUMNS, panels[1]->integer)),
              op->operand_count > sums, is_float ? ", 1, 1" : "");
  for (int side = !has_row_tile; !bytes && side < 2; side++)
    text_format(&a->code, ", %d", panels[side]->integer != 0);
  text_format(&a->code, ";");
}

bool translate_hopper(translator *t, const ir_op *op) {
  assembly a = begin_assembly(t);
  switch (op->opcode) {
  case OP_SET_REGISTERS:
    text_format(&a.code, "setmaxnreg.%s.sync.aligned.u32 %d;",
                ir_get_int(op, KEY_TO, 0) < ir_get_int(op, KEY_FROM, 0) ? "dec" : "inc",
                (int)ir_get_int(op, KEY_TO, 0));
    break;
  case OP_BARRIER_INIT:
    text_format(&a.code, "mbarrier.init.shared::cta.b64 %s, %d;", add_address(&a, op, 0),
                (int)ir_get_int(op, KEY_ARRIVALS, 1));
    break;
  case OP_BARRIER_ARRIVE: (op->operand_count > 3 ? arrive_in_cluster : arrive)(&a, op); break;
  case OP_BARRIER_WAIT: wait_for_phase(&a, op); break;
  case OP_ASYNC_ARRIVE:
    text_format(&a.code, "cp.async.mbarrier.arrive.noinc.shared::cta.b64 %s;", add_address(&a, op, 0));
    break;
  case OP_ASYNC_FENCE: text_format(&a.code, "fence.proxy.async.shared::cta;"); break;
  case OP_TENSOR_MAP: address_map(&a, t->kernel->regions[0]->argument_count + t->tensor_maps++); break;
  case OP_TENSOR_COPY: copy_tensor(&a, op); break;
  case OP_TENSOR_STORE: store_tensor(&a, op); break;
  case OP_STORE_WAIT:
    text_format(&a.code, "cp.async.bulk.commit_group;\n\tcp.async.bulk.wait_group.read %d;",
                (int)ir_get_int(op, KEY_PENDING, 0));
    break;
  case OP_SUBGROUP_BARRIER: text_format(&a.code, "bar.warp.sync -1;"); break;
  case OP_CLUSTER_BARRIER:
    text_format(&a.code, "fence.mbarrier_init.release.cluster;\n\tbarrier.cluster.arrive.relaxed.aligned;\n"
                         "\tbarrier.cluster.wait.aligned;");
    break;
  case OP_GROUP_FENCE:
    add_results(&a, op, 0);
    text_format(&a.code, "wgmma.fence.sync.aligned;");
    break;
  case OP_GROUP_MMA: multiply(&a, op); break;
  case OP_GROUP_COMMIT: text_format(&a.code, "wgmma.commit_group.sync.aligned;"); break;
  case OP_GROUP_WAIT:
    add_results(&a, op, 0);
    text_format(&a.code, "wgmma.wait_group.sync.aligned %d;", (int)ir_get_int(op, KEY_PENDING, 0));
    break;
  default: return false;
  }
  define_results(t, op, end_assembly(&a));
  return true;
}
