/* The ops that only a GPU has, and those for which PTX has a better instruction than LLVM would choose. */
#include "backend-llvm/helper/translate.h"

#include <stdlib.h>
#include <string.h>

#if LLVM_VERSION_MAJOR >= 21
#define BARRIER "llvm.nvvm.barrier.cta.sync.aligned.all"
#else
#define BARRIER "llvm.nvvm.bar.sync"
#endif

#if LLVM_VERSION_MAJOR >= 22
#define OF_F32 ""
#else
#define OF_F32 ".f"
#endif

enum { WARP_SIZE = 32 };

int compute_capability(const translator *t) {
  return (int)strtol(t->machine->processor + strlen("sm_"), NULL, 10);
}

void define_results(translator *t, const ir_op *op, LLVMValueRef call) {
  for (int i = 0; i < op->result_count; i++) {
    LLVMValueRef result =
        op->result_count == 1 ? call : LLVMBuildExtractValue(t->builder, call, (unsigned)i, "");
    define_value(t, op->results[i],
                 LLVMBuildBitCast(t->builder, result, value_type(t, op->results[i]->type), ""));
  }
}

/* LLVM does not know that a whole warp runs a matrix op, and would sink one into a branch. */
static LLVMValueRef convergent(const translator *t, LLVMValueRef call) {
  add_attribute(t, call, LLVMAttributeFunctionIndex, "convergent", 0);
  return call;
}

static LLVMValueRef build_assembly(const translator *t, LLVMTypeRef result, const char *code,
                                   const char *constraints, LLVMValueRef *arguments, int count,
                                   bool has_effects) {
  LLVMTypeRef *types = ARENA_NEW(t->pool, LLVMTypeRef, (size_t)count + 1);
  for (int i = 0; i < count; i++) types[i] = LLVMTypeOf(arguments[i]);
  LLVMTypeRef type =
      LLVMFunctionType(result ? result : LLVMVoidTypeInContext(t->context), types, (unsigned)count, false);
  LLVMValueRef assembly = LLVMGetInlineAsm(type, code, strlen(code), constraints, strlen(constraints),
                                           has_effects, false, LLVMInlineAsmDialectATT, false);
  return LLVMBuildCall2(t->builder, type, assembly, arguments, (unsigned)count, "");
}

LLVMValueRef call_assembly(const translator *t, LLVMTypeRef result, const char *code, const char *constraints,
                           LLVMValueRef *arguments, int count) {
  constraints = arena_format(t->pool, "%s%s~{memory}", constraints, *constraints ? "," : "");
  return convergent(t, build_assembly(t, result, code, constraints, arguments, count, true));
}

/* An integer of so many bits, by instructions that touch nothing else. */
static LLVMValueRef compute_in_assembly(const translator *t, int bits, const char *code,
                                        const char *constraints, LLVMValueRef *arguments, int count) {
  LLVMValueRef call = build_assembly(t, int_type(t, bits), code, constraints, arguments, count, false);
  add_attribute(t, call, LLVMAttributeFunctionIndex, "memory", 0);
  return call;
}

static LLVMValueRef read_index(const translator *t, const char *intrinsic, int64_t limit) {
  LLVMValueRef id = call_intrinsic(t, intrinsic, NULL, NULL, 0);
  add_metadata(t, id, "range", (LLVMValueRef[]){int_constant(t, 32, 0), int_constant(t, 32, limit)}, 2);
  return LLVMBuildZExtOrBitCast(t->builder, id, t->index_type, "");
}

/* The shuffle tells ptxas that a warp's threads agree, so it keeps what follows in uniform registers. */
static LLVMValueRef subgroup_id(const translator *t) {
  LLVMValueRef thread = call_intrinsic(t, "llvm.nvvm.read.ptx.sreg.tid.x", NULL, NULL, 0);
  LLVMValueRef arguments[] = {int_constant(t, 32, -1),
                              LLVMBuildUDiv(t->builder, thread, int_constant(t, 32, WARP_SIZE), ""),
                              int_constant(t, 32, 0), int_constant(t, 32, WARP_SIZE - 1)};
  return LLVMBuildZExtOrBitCast(
      t->builder, call_intrinsic(t, "llvm.nvvm.shfl.sync.idx.i32", NULL, arguments, 4), t->index_type, "");
}

static LLVMValueRef shuffle(const translator *t, const ir_op *op) {
  const bool is_xor = op->opcode == OP_SHUFFLE_XOR;
  LLVMValueRef lane = is_xor ? int_constant(t, 32, ir_get_int(op, KEY_MASK, 0))
                             : LLVMBuildTruncOrBitCast(t->builder, operand_of(t, op, 1), int_type(t, 32), "");
  LLVMValueRef arguments[] = {int_constant(t, 32, -1), operand_of(t, op, 0), lane,
                              int_constant(t, 32, WARP_SIZE - 1)};
  const char *name = arena_format(t->pool, "llvm.nvvm.shfl.sync.%s.%s", is_xor ? "bfly" : "idx",
                                  ir_operand(op, 0)->type->element == ELEMENT_F32 ? "f32" : "i32");
  return call_intrinsic(t, name, NULL, arguments, 4);
}

static LLVMValueRef load_matrix(const translator *t, const ir_op *op) {
  const char *name = arena_format(t->pool, "llvm.nvvm.ldmatrix.sync.aligned.m8n8.x%d%s.b16", op->result_count,
                                  ir_get_int(op, KEY_TRANSPOSE, 0) ? ".trans" : "");
  LLVMValueRef address = address_of(t, op, 0);
  return convergent(t, call_intrinsic(t, name, (LLVMTypeRef[]){LLVMTypeOf(address), NULL}, &address, 1));
}

/* As assembly, because LLVM 19 has no intrinsic for 8-bit floats. A has twice the registers of B, or one. */
static LLVMValueRef mma_of_bytes(const translator *t, const ir_op *op) {
  const ir_attr *const *shape = ir_get_attr(op, KEY_SHAPE)->items;
  const int sums = op->result_count, inputs = op->operand_count - sums, first_b = sums + inputs * 2 / 3;
  const bool is_float = op->results[0]->type->element == ELEMENT_F32;
  const char *sum = is_float ? "f32" : "s32";
  LLVMValueRef *arguments = ARENA_NEW(t->pool, LLVMValueRef, (size_t)op->operand_count);
  LLVMTypeRef *results = ARENA_NEW(t->pool, LLVMTypeRef, (size_t)sums);
  text code = {.pool = t->pool}, constraints = {.pool = t->pool};
  text_format(&code, "mma.sync.aligned.m%dn%dk%d.row.col.%s.%s.%s ", (int)shape[0]->integer,
              (int)shape[1]->integer, (int)shape[2]->integer, sum, ir_get_string(op, KEY_TYPES), sum);
  for (int i = 0; i < sums + op->operand_count; i++) {
    const bool is_input = i >= sums && i < sums + inputs;
    text_format(&code, "%s$%d",
                !i                                                ? "{"
                : i == sums || i == first_b || i == sums + inputs ? "}, {"
                                                                  : ", ",
                i);
    text_format(&constraints, "%s%s%s", i ? "," : "", i < sums ? "=" : "", is_float && !is_input ? "f" : "r");
    LLVMTypeRef type = is_input ? int_type(t, 32) : value_type(t, op->results[0]->type);
    if (i < sums)
      results[i] = type;
    else
      arguments[i - sums] = LLVMBuildBitCast(t->builder, operand_of(t, op, i - sums), type, "");
  }
  text_format(&code, "};");
  return call_assembly(t, LLVMStructTypeInContext(t->context, results, (unsigned)sums, false),
                       text_string(&code), text_string(&constraints), arguments, op->operand_count);
}

static LLVMValueRef mma(const translator *t, const ir_op *op) {
  if (ir_get_attr(op, KEY_TYPES)) return mma_of_bytes(t, op);
  const ir_attr *const *shape = ir_get_attr(op, KEY_SHAPE)->items;
  ir_element inputs = ir_operand(op, 0)->type->element;
  const char *types = inputs == ELEMENT_F16 ? "f32.f32" : inputs == ELEMENT_BF16 ? "bf16" : "tf32";
  const char *name = arena_format(t->pool, "llvm.nvvm.mma.m%dn%dk%d.row.col.%s", (int)shape[0]->integer,
                                  (int)shape[1]->integer, (int)shape[2]->integer, types);
  LLVMValueRef *arguments = ARENA_NEW(t->pool, LLVMValueRef, (size_t)op->operand_count);
  for (int i = 0; i < op->operand_count; i++) arguments[i] = operand_of(t, op, i);
  return convergent(t, call_intrinsic(t, name, NULL, arguments, op->operand_count));
}

/* As assembly, because LLVM 19's intrinsic cannot pair a 32-bit shared address with a 64-bit global one. */
static void async_copy(const translator *t, const ir_op *op) {
  enum { DESTINATION = 0, SOURCE = 2, CONDITION = 4 };
  int bytes = (int)ir_get_int(op, KEY_ELEMENTS, 0) * element_bytes(ir_operand(op, SOURCE)->type->element);
  split_address to = split_address_of(t, op, DESTINATION), from = split_address_of(t, op, SOURCE);
  int64_t condition;
  bool always_copies = ir_match_int(ir_operand(op, CONDITION), &condition) && condition;
  LLVMValueRef arguments[] = {to.base, from.base, NULL};
  if (!always_copies)
    arguments[2] = LLVMBuildSelect(t->builder, operand_of(t, op, CONDITION), int_constant(t, 32, bytes),
                                   int_constant(t, 32, 0), "");
  const char *code = arena_format(t->pool, "cp.async.%s.shared.global [$0+%lld], [$1+%lld], %d%s;",
                                  bytes == 16 ? "cg" : "ca", (long long)to.displacement,
                                  (long long)from.displacement, bytes, always_copies ? "" : ", $2");
  call_assembly(t, NULL, code, always_copies ? "r,l" : "r,l,r", arguments, always_copies ? 2 : 3);
}

static LLVMValueRef lane_of(const translator *t, LLVMValueRef vector, int lane) {
  return LLVMBuildExtractElement(t->builder, vector, int_constant(t, 32, lane), "");
}

/* For an intrinsic that takes one f32, and gives an f32 or its bits. */
static LLVMValueRef each_lane(const translator *t, const ir_op *op, int position, const char *intrinsic) {
  LLVMTypeRef real = LLVMFloatTypeInContext(t->context);
  bool is_overloaded = LLVMIntrinsicIsOverloaded(LLVMLookupIntrinsicID(intrinsic, strlen(intrinsic)));
  LLVMValueRef x = operand_of(t, op, position), results = x;
  int lanes = op->results[0]->type->lanes;
  for (int i = 0; i < lanes; i++) {
    LLVMValueRef argument = lanes == 1 ? x : lane_of(t, x, i);
    LLVMValueRef call =
        call_intrinsic(t, intrinsic, (LLVMTypeRef[]){is_overloaded ? real : NULL, NULL}, &argument, 1);
    LLVMValueRef result = LLVMBuildBitCast(t->builder, call, real, "");
    results =
        lanes == 1 ? result : LLVMBuildInsertElement(t->builder, results, result, int_constant(t, 32, i), "");
  }
  return results;
}

static bool narrows_pairs(const translator *t, const ir_op *op) {
  const ir_type *from = ir_operand(op, 0)->type;
  return from->element == ELEMENT_F32 && from->lanes % 2 == 0 && compute_capability(t) >= 80;
}

static LLVMValueRef narrow_pairs(const translator *t, const ir_op *op) {
  const ir_type *type = op->results[0]->type;
  const char *name = type->element == ELEMENT_F16 ? "llvm.nvvm.ff2f16x2.rn" : "llvm.nvvm.ff2bf16x2.rn";
  LLVMValueRef x = operand_of(t, op, 0),
               words = LLVMGetPoison(LLVMVectorType(int_type(t, 32), (unsigned)type->lanes / 2));
  for (int i = 0; i < type->lanes / 2; i++) {
    LLVMValueRef low = lane_of(t, x, 2 * i), high = lane_of(t, x, 2 * i + 1);
    LLVMValueRef pair = call_intrinsic(t, name, NULL, (LLVMValueRef[]){high, low}, 2);
    words = LLVMBuildInsertElement(t->builder, words, LLVMBuildBitCast(t->builder, pair, int_type(t, 32), ""),
                                   int_constant(t, 32, i), "");
  }
  return words;
}

static bool narrows_to_bytes(const ir_op *op) {
  const ir_type *from = ir_operand(op, 0)->type;
  return from->element == ELEMENT_I32 && from->lanes % 4 == 0 && op->results[0]->type->element == ELEMENT_I8;
}

static LLVMValueRef permute_bytes(const translator *t, LLVMValueRef low, LLVMValueRef high, int picks) {
  return call_intrinsic(t, "llvm.nvvm.prmt", NULL, (LLVMValueRef[]){low, high, int_constant(t, 32, picks)},
                        3);
}

/* Three instructions for each four. */
static LLVMValueRef gather_low_bytes(const translator *t, const ir_op *op) {
  enum { LOW_BYTES = 0x40, LOW_HALVES = 0x5410 };
  const int count = op->results[0]->type->lanes / 4;
  LLVMValueRef x = operand_of(t, op, 0),
               words = LLVMGetPoison(LLVMVectorType(int_type(t, 32), (unsigned)count));
  for (int i = 0; i < count; i++) {
    LLVMValueRef pairs[2];
    for (int j = 0; j < 2; j++) {
      LLVMValueRef low = lane_of(t, x, 4 * i + 2 * j);
      pairs[j] = permute_bytes(t, low, lane_of(t, x, 4 * i + 2 * j + 1), LOW_BYTES);
    }
    words = LLVMBuildInsertElement(t->builder, words, permute_bytes(t, pairs[0], pairs[1], LOW_HALVES),
                                   int_constant(t, 32, i), "");
  }
  return words;
}

static bool completes_bytes(const ir_op *op) {
  const ir_type *type = op->results[0]->type;
  int64_t lane = 0;
  return type->element == ELEMENT_I8 && type->lanes % 4 == 0 && ir_match_int(ir_operand(op, 2), &lane) &&
         lane == type->lanes - 1;
}

/* LLVM stores a word at a time what it knows to be made of single bytes. */
static LLVMValueRef complete_bytes(const translator *t, const ir_op *op) {
  const int count = op->results[0]->type->lanes / 4;
  LLVMValueRef words = LLVMBuildInsertElement(t->builder, operand_of(t, op, 1), operand_of(t, op, 0),
                                              operand_of(t, op, 2), "");
  words = LLVMBuildBitCast(t->builder, words, LLVMVectorType(int_type(t, 32), (unsigned)count), "");
  for (int i = 0; i < count; i++) {
    LLVMValueRef word = lane_of(t, words, i);
    word = compute_in_assembly(t, 32, "mov.b32 $0, $1;", "=r,r", &word, 1);
    words = LLVMBuildInsertElement(t->builder, words, word, int_constant(t, 32, i), "");
  }
  return words;
}

/* A vector of so many lanes, from a scalar or a vector. Its last lane is repeated if it has too few. */
static LLVMValueRef padded_lanes(const translator *t, LLVMValueRef x, int count) {
  if (LLVMGetTypeKind(LLVMTypeOf(x)) != LLVMVectorTypeKind)
    x = LLVMBuildBitCast(t->builder, x, LLVMVectorType(LLVMTypeOf(x), 1), "");
  const int last = (int)LLVMGetVectorSize(LLVMTypeOf(x)) - 1;
  LLVMValueRef *picks = ARENA_NEW(t->pool, LLVMValueRef, (size_t)count);
  for (int i = 0; i < count; i++) picks[i] = int_constant(t, 32, i < last ? i : last);
  return LLVMBuildShuffleVector(t->builder, x, x, LLVMConstVector(picks, (unsigned)count), "");
}

/* 8-bit floats are converted in pairs. An odd one is paired with itself. */
static LLVMValueRef convert_codes(const translator *t, const ir_op *op) {
  const ir_type *type = op->results[0]->type;
  const char *format = op->opcode == OP_FROM_E4M3 || op->opcode == OP_TO_E4M3 ? "e4m3" : "e5m2";
  const bool encodes = type->element == ELEMENT_I8;
  const char *code = arena_format(
      t->pool, encodes ? "cvt.rn.satfinite.%sx2.f32 $0, $1, $2;" : "cvt.rn.f16x2.%sx2 $0, $1;", format);
  const int pairs = (type->lanes + 1) / 2;
  LLVMValueRef x = operand_of(t, op, 0);
  LLVMValueRef words = LLVMGetPoison(LLVMVectorType(int_type(t, encodes ? 16 : 32), (unsigned)pairs));
  x = padded_lanes(t, x, 2 * pairs);
  if (!encodes) x = LLVMBuildBitCast(t->builder, x, LLVMVectorType(int_type(t, 16), (unsigned)pairs), "");
  for (int i = 0; i < pairs; i++) {
    LLVMValueRef sources[] = {lane_of(t, x, encodes ? 2 * i + 1 : i), encodes ? lane_of(t, x, 2 * i) : NULL};
    LLVMValueRef pair =
        compute_in_assembly(t, encodes ? 16 : 32, code, encodes ? "=h,f,f" : "=r,h", sources, 1 + encodes);
    words = LLVMBuildInsertElement(t->builder, words, pair, int_constant(t, 32, i), "");
  }
  LLVMTypeRef element = encodes ? int_type(t, 8) : LLVMHalfTypeInContext(t->context);
  x = padded_lanes(t, LLVMBuildBitCast(t->builder, words, LLVMVectorType(element, 2 * (unsigned)pairs), ""),
                   type->lanes);
  if (type->lanes == 1) x = lane_of(t, x, 0);
  return type->element == ELEMENT_F32 ? LLVMBuildFPExt(t->builder, x, value_type(t, type), "") : x;
}

static bool saturates_to_bytes(const ir_op *op) {
  return ir_operand(op, 0)->type->element == ELEMENT_F32 && op->results[0]->type->element == ELEMENT_I8;
}

/* From sm_86 on, ptxas makes one instruction of each two conversions and their packing. */
static LLVMValueRef saturate_to_bytes(const translator *t, const ir_op *op) {
  const ir_op *rounding = ir_defined_by(ir_operand(op, 0), OP_ROUNDEVEN);
  const int lanes = op->results[0]->type->lanes, count = (lanes + 3) / 4;
  const char *conversion = rounding ? "cvt.rni.s32.f32 $0, $1;" : "cvt.rzi.s32.f32 $0, $1;";
  const char *packing = op->opcode == OP_FPTOSI ? "cvt.pack.sat.s8.s32.b32 $0, $1, $2, $3;"
                                                : "cvt.pack.sat.u8.s32.b32 $0, $1, $2, $3;";
  LLVMValueRef x = padded_lanes(t, operand_of(t, rounding ? rounding : op, 0), 4 * count);
  LLVMValueRef words = LLVMGetPoison(LLVMVectorType(int_type(t, 32), (unsigned)count));
  for (int i = 0; i < count; i++) {
    LLVMValueRef word = int_constant(t, 32, 0);
    for (int pair = 4 * i + (lanes - 4 * i > 2 ? 2 : 0); pair >= 4 * i; pair -= 2) {
      LLVMValueRef sources[] = {lane_of(t, x, pair + 1), lane_of(t, x, pair), word};
      for (int j = 0; j < 2; j++) sources[j] = compute_in_assembly(t, 32, conversion, "=r,f", &sources[j], 1);
      word = compute_in_assembly(t, 32, packing, "=r,r,r,r", sources, 3);
    }
    words = LLVMBuildInsertElement(t->builder, words, word, int_constant(t, 32, i), "");
  }
  x = LLVMBuildBitCast(t->builder, words, LLVMVectorType(int_type(t, 8), 4 * (unsigned)count), "");
  return padded_lanes(t, x, lanes);
}

static LLVMValueRef divide_roughly(const translator *t, const ir_op *op) {
  LLVMValueRef reciprocal = each_lane(t, op, 1, "llvm.nvvm.rcp.approx.ftz.f");
  return LLVMBuildFMul(t->builder, operand_of(t, op, 0), reciprocal, "");
}

/* Before sm_90 it is a comment, which the runtime takes the mark off on a card that has the instruction. */
static void control_launches(const translator *t, const char *action) {
  const char *mark = compute_capability(t) < 90 ? "//sm_90 " : "";
  call_assembly(t, NULL, arena_format(t->pool, "%sgriddepcontrol.%s;", mark, action), "", NULL, 0);
}

static void call_with_constant(const translator *t, const char *intrinsic, int64_t value) {
  call_intrinsic(t, intrinsic, NULL, (LLVMValueRef[]){int_constant(t, 32, value)}, 1);
}

bool translate_nvptx(translator *t, const ir_op *op) {
  LLVMValueRef results = NULL;
  switch (op->opcode) {
  case OP_BLOCK_ID: results = read_index(t, "llvm.nvvm.read.ptx.sreg.ctaid.x", INT32_MAX); break;
  case OP_THREAD_ID:
    results = read_index(t, "llvm.nvvm.read.ptx.sreg.tid.x", ir_get_int(t->kernel, KEY_THREADS, 1));
    break;
  case OP_GRID_DIM: results = read_index(t, "llvm.nvvm.read.ptx.sreg.nctaid.x", INT32_MAX); break;
  case OP_SUBGROUP_ID: results = subgroup_id(t); break;
  case OP_BARRIER: call_with_constant(t, BARRIER, 0); break;
  case OP_SHUFFLE_FROM:
  case OP_SHUFFLE_XOR: results = shuffle(t, op); break;
  case OP_LOAD_MATRIX: results = load_matrix(t, op); break;
  case OP_MMA: results = mma(t, op); break;
  case OP_ROUND_TF32: results = each_lane(t, op, 0, "llvm.nvvm.f2tf32.rna"); break;
  case OP_ASYNC_COPY: async_copy(t, op); break;
  case OP_ASYNC_COMMIT: call_intrinsic(t, "llvm.nvvm.cp.async.commit.group", NULL, NULL, 0); break;
  case OP_ASYNC_WAIT:
    call_with_constant(t, "llvm.nvvm.cp.async.wait.group", ir_get_int(op, KEY_PENDING, 0));
    break;
  case OP_AWAIT_PREVIOUS: control_launches(t, "wait"); break;
  case OP_RELEASE_NEXT: control_launches(t, "launch_dependents"); break;
  case OP_PREFETCH:
    call_assembly(t, NULL, "prefetch.global.L2 [$0];", "l", (LLVMValueRef[]){address_of(t, op, 0)}, 1);
    break;
  case OP_DIVF:
    if (op->results[0]->type->element != ELEMENT_F32 || !ir_get_int(op, KEY_APPROXIMATE, 0)) return false;
    results = divide_roughly(t, op);
    break;
  case OP_EXP2:
    if (op->results[0]->type->element != ELEMENT_F32) return false;
    results = each_lane(t, op, 0,
                        ir_get_int(op, KEY_FLUSHES, 0) ? "llvm.nvvm.ex2.approx.ftz" OF_F32
                                                       : "llvm.nvvm.ex2.approx" OF_F32);
    break;
  case OP_FROM_E4M3:
  case OP_FROM_E5M2:
  case OP_TO_E4M3:
  case OP_TO_E5M2: results = convert_codes(t, op); break;
  case OP_FPTOSI:
  case OP_FPTOUI:
    if (!saturates_to_bytes(op)) return false;
    results = saturate_to_bytes(t, op);
    break;
  case OP_TRUNCI:
    if (!narrows_to_bytes(op)) return false;
    results = gather_low_bytes(t, op);
    break;
  case OP_INSERT_LANE:
    if (!completes_bytes(op)) return false;
    results = complete_bytes(t, op);
    break;
  case OP_TRUNCF:
    if (!narrows_pairs(t, op)) return false;
    results = narrow_pairs(t, op);
    break;
  default: return compute_capability(t) == 90 && translate_hopper(t, op);
  }
  define_results(t, op, results);
  return true;
}
