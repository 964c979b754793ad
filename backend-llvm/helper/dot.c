/* tw.dot, for each row of the CPU targets' products. Where the machine lacks the row's instruction, plain
 * arithmetic gives the same sums, so that any processor can test any variant's kernels. */
#include "backend-llvm/helper/translate.h"

#include <string.h>

typedef struct dot {
  const translator *t;
  const ir_op *op;
  LLVMValueRef left, right, sums;
  int lanes;       /* of the sums */
  bool is_swapped; /* the right operand is the unsigned one */
} dot;

static LLVMValueRef as_lanes(const dot *d, LLVMValueRef vector, unsigned bits) {
  return LLVMBuildBitCast(d->t->builder, vector, in_lanes(int_type(d->t, bits), d->lanes * 32 / (int)bits),
                          "");
}

/* The left operand, which is one word, in each lane. */
static LLVMValueRef repeated_left(const dot *d) {
  return splat(d->t, LLVMBuildBitCast(d->t->builder, d->left, int_type(d->t, 32), ""), d->lanes);
}

/* The operand that an x86 instruction for bytes takes unsigned, and the other. */
static LLVMValueRef first_operand(const dot *d) { return d->is_swapped ? d->right : repeated_left(d); }
static LLVMValueRef second_operand(const dot *d) { return d->is_swapped ? repeated_left(d) : d->right; }

static LLVMValueRef add(const dot *d, LLVMValueRef x, LLVMValueRef y) {
  return LLVMBuildAdd(d->t->builder, x, y, "");
}

/* Lane i is lane `first + i / each * step + i % each * inner` of `vector`, in `count` lanes. */
static LLVMValueRef pick(const dot *d, LLVMValueRef vector, int count, int first, int each, int step,
                         int inner) {
  LLVMValueRef *mask = ARENA_NEW(d->t->pool, LLVMValueRef, (size_t)count);
  for (int i = 0; i < count; i++)
    mask[i] = int_constant(d->t, 32, first + i / each * step + i % each * inner);
  return LLVMBuildShuffleVector(d->t->builder, vector, vector, LLVMConstVector(mask, (unsigned)count), "");
}

/* x86 */

/* The intrinsic's name for vectors of 128, 256 and 512 bits. */
static LLVMValueRef call_sized(const dot *d, const char *const *names, LLVMValueRef *arguments, int count) {
  return call_intrinsic(d->t, names[d->lanes / 8], NULL, arguments, count);
}

static LLVMValueRef multiply_words(const dot *d, LLVMValueRef x, LLVMValueRef y) {
  static const char *const names[] = {"llvm.x86.sse2.pmadd.wd", "llvm.x86.avx2.pmadd.wd",
                                      "llvm.x86.avx512.pmaddw.d.512"};
  return call_sized(d, names, (LLVMValueRef[]){x, y}, 2);
}

static LLVMValueRef word_constant(const dot *d, int64_t value) {
  return splat(d->t, int_constant(d->t, 16, value), 2 * d->lanes);
}

static LLVMValueRef lower_pmaddwd(const dot *d) {
  return add(d, d->sums, multiply_words(d, repeated_left(d), d->right));
}

static LLVMValueRef lower_widened_bytes(const dot *d) {
  LLVMBuilderRef b = d->t->builder;
  LLVMValueRef left = as_lanes(d, first_operand(d), 16), right = as_lanes(d, second_operand(d), 16),
               eight = word_constant(d, 8);
  LLVMValueRef even = multiply_words(d, LLVMBuildAnd(b, left, word_constant(d, UINT8_MAX), ""),
                                     LLVMBuildAShr(b, LLVMBuildShl(b, right, eight, ""), eight, ""));
  LLVMValueRef odd = multiply_words(d, LLVMBuildLShr(b, left, eight, ""), LLVMBuildAShr(b, right, eight, ""));
  return add(d, add(d, d->sums, even), odd);
}

static LLVMValueRef multiply_pairs(const dot *d, LLVMValueRef unsigned_bytes, LLVMValueRef signed_bytes) {
  static const char *const names[] = {"llvm.x86.ssse3.pmadd.ub.sw.128", "llvm.x86.avx2.pmadd.ub.sw",
                                      "llvm.x86.avx512.pmaddubs.w.512"};
  return call_sized(d, names, (LLVMValueRef[]){unsigned_bytes, signed_bytes}, 2);
}

static LLVMValueRef add_widened(const dot *d, LLVMValueRef sums, LLVMValueRef pairs) {
  return add(d, sums, multiply_words(d, pairs, word_constant(d, 1)));
}

/* A bound on the size of the 16-bit sums, which is small where the right operand is a field of its byte. */
static int64_t largest_pair(const ir_op *op) {
  const ir_op *field = ir_defined_by(ir_operand(op, 1), OP_ANDI);
  int64_t mask = 0;
  if (!field || !ir_match_int(ir_operand(field, 1), &mask) || mask <= 0) return INT16_MAX;
  return mask * 2 * (ir_get_attr(op, KEY_LEFT_UNSIGNED) ? UINT8_MAX : -INT8_MIN);
}

/* The dot before this one in a chain of the same instruction, or NULL. */
static const ir_op *earlier_dot(const ir_op *op) {
  const ir_op *earlier = ir_defined_by(ir_operand(op, 2), OP_DOT);
  return earlier && earlier->block == op->block &&
                 strcmp(ir_get_string(earlier, KEY_INSTRUCTION), ir_get_string(op, KEY_INSTRUCTION)) == 0
             ? earlier
             : NULL;
}

/* Whether the op's pairs and those of the whole chain before it add up within 16 bits. */
static bool joins_earlier_pairs(const ir_op *op) {
  int64_t total = 0;
  for (const ir_op *link = op; link && total <= INT16_MAX; link = earlier_dot(link))
    total += largest_pair(link);
  return earlier_dot(op) && total <= INT16_MAX;
}

/* A block of 4-bit weights is summed in 16 bits and widened once. The sums that come in are then what
 * add_widened made, and are taken apart again. */
static LLVMValueRef lower_pmaddubsw(const dot *d) {
  LLVMValueRef pairs = multiply_pairs(d, first_operand(d), second_operand(d));
  if (!joins_earlier_pairs(d->op)) return add_widened(d, d->sums, pairs);
  LLVMValueRef earlier_pairs = LLVMGetOperand(LLVMGetOperand(d->sums, 1), 0);
  return add_widened(d, LLVMGetOperand(d->sums, 0), add(d, earlier_pairs, pairs));
}

static LLVMValueRef lower_psignb(const dot *d) {
  static const char *const names[] = {"llvm.x86.ssse3.psign.b.128", "llvm.x86.avx2.psign.b"};
  LLVMValueRef left = as_lanes(d, repeated_left(d), 8);
  LLVMValueRef size = call_intrinsic(d->t, "llvm.abs", (LLVMTypeRef[]){LLVMTypeOf(left), NULL},
                                     (LLVMValueRef[]){left, int_constant(d->t, 1, 0)}, 2);
  return add_widened(d, d->sums,
                     multiply_pairs(d, size, call_sized(d, names, (LLVMValueRef[]){d->right, left}, 2)));
}

static LLVMValueRef accumulate(const dot *d, const char *family) {
  return call_intrinsic(d->t, arena_format(d->t->pool, "llvm.x86.%s.%d", family, 32 * d->lanes), NULL,
                        (LLVMValueRef[]){d->sums, first_operand(d), second_operand(d)}, 3);
}

static LLVMValueRef lower_vpdpbusd(const dot *d) { return accumulate(d, "avx512.vpdpbusd"); }
static LLVMValueRef lower_vpdpwssd(const dot *d) { return accumulate(d, "avx512.vpdpwssd"); }
static LLVMValueRef lower_vdpbf16ps(const dot *d) { return accumulate(d, "avx512bf16.dpbf16ps"); }

/* AArch64 */

static LLVMValueRef call_neon(const dot *d, const char *name, LLVMTypeRef result, LLVMTypeRef operand,
                              LLVMValueRef *arguments, int count) {
  return call_intrinsic(d->t, arena_format(d->t->pool, "llvm.aarch64.neon.%s", name),
                        (LLVMTypeRef[]){result, operand, NULL}, arguments, count);
}

/* The 16-bit products of the low or the high eight bytes. */
static LLVMValueRef multiply_half(const dot *d, int half) {
  LLVMValueRef left = as_lanes(d, repeated_left(d), 8);
  LLVMValueRef factors[] = {pick(d, left, 8, 8 * half, 1, 1, 0), pick(d, d->right, 8, 8 * half, 1, 1, 0)};
  return call_neon(d, "smull", in_lanes(int_type(d->t, 16), 8), NULL, factors, 2);
}

static LLVMValueRef add_pairs(const dot *d, LLVMValueRef low, LLVMValueRef high) {
  return call_neon(d, "addp", LLVMTypeOf(low), NULL, (LLVMValueRef[]){low, high}, 2);
}

static LLVMValueRef widen_pairs(const dot *d, LLVMValueRef words) {
  return call_neon(d, "saddlp", LLVMTypeOf(d->sums), LLVMTypeOf(words), &words, 1);
}

static LLVMValueRef lower_smull(const dot *d) {
  LLVMValueRef low = widen_pairs(d, multiply_half(d, 0));
  return add(d, d->sums, add_pairs(d, low, widen_pairs(d, multiply_half(d, 1))));
}

static LLVMValueRef lower_smull_pairs(const dot *d) {
  LLVMValueRef low = multiply_half(d, 0);
  return add(d, d->sums, widen_pairs(d, add_pairs(d, low, multiply_half(d, 1))));
}

static LLVMValueRef lower_sdot(const dot *d) {
  return call_neon(d, "sdot", LLVMTypeOf(d->sums), LLVMTypeOf(d->right),
                   (LLVMValueRef[]){d->sums, d->right, repeated_left(d)}, 3);
}

static LLVMValueRef lower_smmla(const dot *d) {
  return call_neon(d, "smmla", LLVMTypeOf(d->sums), LLVMTypeOf(d->right),
                   (LLVMValueRef[]){d->sums, d->left, d->right}, 3);
}

static LLVMValueRef lower_bfdot(const dot *d) {
  return call_neon(d, "bfdot", LLVMTypeOf(d->sums), in_lanes(LLVMBFloatTypeInContext(d->t->context), 8),
                   (LLVMValueRef[]){d->sums, d->right, repeated_left(d)}, 3);
}

static LLVMValueRef lower_bfmmla(const dot *d) {
  return call_neon(d, "bfmmla", NULL, NULL, (LLVMValueRef[]){d->sums, d->left, d->right}, 3);
}

/* Anywhere */

static LLVMValueRef widen(const dot *d, LLVMValueRef operand, bool is_signed) {
  LLVMBuilderRef b = d->t->builder;
  LLVMValueRef wide = LLVMBuildIntCast2(b, operand, in_lanes(int_type(d->t, 32), d->lanes), is_signed, "");
  if (d->op->results[0]->type->element == ELEMENT_I32) return wide;
  wide = LLVMBuildShl(b, wide, splat(d->t, int_constant(d->t, 32, 16), d->lanes), "");
  return LLVMBuildBitCast(b, wide, LLVMTypeOf(d->sums), "");
}

static LLVMValueRef emulate(const dot *d) {
  LLVMBuilderRef b = d->t->builder;
  const int rows = (int)ir_get_int(d->op, KEY_ROWS, 1), columns = d->lanes / rows;
  const int depth = ir_operand(d->op, 0)->type->lanes / rows;
  LLVMValueRef sums = d->sums;
  for (int k = 0; k < depth; k++) {
    LLVMValueRef x =
        widen(d, pick(d, d->left, d->lanes, k, columns, depth, 0), !ir_get_attr(d->op, KEY_LEFT_UNSIGNED));
    LLVMValueRef y = widen(d, pick(d, d->right, d->lanes, k, columns, 0, depth), !d->is_swapped);
    sums = d->op->results[0]->type->element == ELEMENT_I32
               ? add(d, sums, LLVMBuildMul(b, x, y, ""))
               : LLVMBuildFAdd(b, sums, LLVMBuildFMul(b, x, y, ""), "");
  }
  return sums;
}

/* A lowering needs a feature whose name holds that text, and vectors no wider than the machine's. */
static const struct {
  const char *instruction, *feature;
  LLVMValueRef (*lower)(const dot *d);
} lowerings[] = {{"pmaddwd", "sse2", lower_pmaddwd},
                 {"pmaddwd", "avx2", lower_pmaddwd},
                 {"pmaddwd.bytes", "sse2", lower_widened_bytes},
                 {"pmaddwd.bytes", "avx2", lower_widened_bytes},
                 {"pmaddubsw", "avx2", lower_pmaddubsw},
                 {"psignb", "avx2", lower_psignb},
                 {"vpdpbusd", "vnni", lower_vpdpbusd},
                 {"vpdpwssd", "vnni", lower_vpdpwssd},
                 {"vdpbf16ps", "avx512bf16", lower_vdpbf16ps},
                 {"smull", "neon", lower_smull},
                 {"smull.pairs", "neon", lower_smull_pairs},
                 {"sdot", "dotprod", lower_sdot},
                 {"smmla", "i8mm", lower_smmla},
                 {"bfdot", "+bf16", lower_bfdot},
                 {"bfmmla", "+bf16", lower_bfmmla}};

bool translate_dot(translator *t, const ir_op *op) {
  if (op->opcode != OP_DOT) return false;
  const char *name = ir_get_string(op, KEY_INSTRUCTION), *swapped = strstr(name, ".swapped");
  if (swapped) name = arena_string(t->pool, name, (size_t)(swapped - name));
  const dot d = {t,
                 op,
                 operand_of(t, op, 0),
                 operand_of(t, op, 1),
                 operand_of(t, op, 2),
                 op->results[0]->type->lanes,
                 swapped != NULL};
  const char *features = t->machine->features;
  const int most_lanes = strstr(features, "avx512") ? 16 : strstr(features, "avx2") ? 8 : 4;
  LLVMValueRef (*lower)(const dot *) = emulate;
  for (size_t i = 0; i < COUNT_OF(lowerings) && d.lanes <= most_lanes; i++)
    if (strcmp(lowerings[i].instruction, name) == 0 && strstr(features, lowerings[i].feature))
      lower = lowerings[i].lower;
  define_value(t, op->results[0], lower(&d));
  return true;
}
