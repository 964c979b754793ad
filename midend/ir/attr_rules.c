#include "midend/ir/attr_rules.h"

#include "midend/ir/upstream.h"

enum { OPTIONAL = false, REQUIRED = true };

#define ONE(key, presence, kind)                                                                             \
  { key, presence, false, kind, INT64_MIN, INT64_MAX }
#define LIST(key, presence, kind)                                                                            \
  { key, presence, true, kind, INT64_MIN, INT64_MAX }
#define INT(key, presence, min, max)                                                                         \
  { key, presence, false, ATTR_INT, min, max }
#define INTS(key, presence, min, max)                                                                        \
  { key, presence, true, ATTR_INT, min, max }
#define GROUP(key) LIST(key, REQUIRED, ATTR_EXPR)
#define OFFSETS LIST(KEY_OFFSETS, OPTIONAL, ATTR_EXPR), LIST(KEY_OFFSET_VALUES, OPTIONAL, ATTR_INT)
#define RULES(...)                                                                                           \
  (const attr_rule[]) {                                                                                      \
    __VA_ARGS__, { 0 }                                                                                       \
  }

static const attr_rule *const rules[OP_COUNT] = {
    [OP_MODULE] =
        RULES(ONE(KEY_LEVEL, OPTIONAL, ATTR_STRING), ONE(KEY_TARGET, OPTIONAL, ATTR_STRING),
              ONE(KEY_TARGETS, OPTIONAL, ATTR_STRING), ONE(KEY_NEXT_PASS, OPTIONAL, ATTR_STRING),
              ONE(KEY_PERMITTED_PRECISION, OPTIONAL, ATTR_STRING), LIST(KEY_KEEP_F32, OPTIONAL, ATTR_STRING),
              LIST(KEY_DISABLED_PASSES, OPTIONAL, ATTR_STRING)),
    [OP_FUNC] =
        RULES(ONE(KEY_SYM_NAME, REQUIRED, ATTR_STRING), LIST(KEY_INPUT_NAMES, OPTIONAL, ATTR_STRING),
              LIST(KEY_INPUT_DTYPES, OPTIONAL, ATTR_INT), LIST(KEY_OUTPUT_NAMES, OPTIONAL, ATTR_STRING),
              LIST(KEY_OUTPUT_DTYPES, OPTIONAL, ATTR_INT), INT(KEY_TAKES_RUN_KEY, OPTIONAL, 1, 1)),
    [OP_FOR] = RULES(INT(KEY_STOPS, OPTIONAL, 1, 1)),
    [OP_INDEX] = RULES(ONE(KEY_VALUE, REQUIRED, ATTR_EXPR)),
    [OP_CHECKED_INDEX] = RULES(ONE(KEY_LIMIT, REQUIRED, ATTR_EXPR)),
    [OP_ASSERT] = RULES(ONE(KEY_CONDITION, REQUIRED, ATTR_EXPR), ONE(KEY_MESSAGE, REQUIRED, ATTR_STRING)),
    [OP_CMPF] =
        RULES(INT(KEY_PREDICATE, REQUIRED, CMPF_FALSE, CMPF_TRUE), INT(KEY_CONTINUOUS, OPTIONAL, 1, 1)),
    [OP_CMPI] = RULES(INT(KEY_PREDICATE, REQUIRED, CMPI_EQ, CMPI_UGE)),
    [OP_DIVF] = RULES(INT(KEY_APPROXIMATE, OPTIONAL, 0, 1)),
    [OP_EXP2] = RULES(INT(KEY_FLUSHES, OPTIONAL, 0, 1)),
    [OP_TRUNCF] = RULES(INT(KEY_STORAGE, OPTIONAL, 0, 1), INT(KEY_FLUSHES, OPTIONAL, 0, 1)),
    [OP_MAP] = RULES(GROUP(KEY_EXTENTS), INT(KEY_UPDATES, OPTIONAL, 1, 1), OFFSETS),
    [OP_CONTRACT] =
        RULES(GROUP(KEY_BATCH), GROUP(KEY_ROWS), GROUP(KEY_COLUMNS), GROUP(KEY_DEPTH),
              ONE(KEY_PRECISION, OPTIONAL, ATTR_STRING), ONE(KEY_PRODUCT, OPTIONAL, ATTR_STRING),
              INT(KEY_APPROXIMATE, OPTIONAL, 1, 1), INT(KEY_SCALED_RUNS, OPTIONAL, 1, 1), OFFSETS),
    [OP_ATTENTION] =
        RULES(GROUP(KEY_BATCH), GROUP(KEY_ROWS), GROUP(KEY_COLUMNS), GROUP(KEY_DEPTH), GROUP(KEY_KEYS),
              ONE(KEY_PRECISION, OPTIONAL, ATTR_STRING), ONE(KEY_PRODUCT, OPTIONAL, ATTR_STRING),
              INT(KEY_ZERO_MASKED_ROWS, OPTIONAL, 0, 2), OFFSETS),
    [OP_REDUCE] = RULES(GROUP(KEY_EXTENTS), ONE(KEY_COMBINER, REQUIRED, ATTR_STRING)),
    [OP_ALLOC] = RULES(INT(KEY_PER_THREAD, OPTIONAL, 0, 1), INT(KEY_SWIZZLE, OPTIONAL, 32, 512)),
    [OP_PREFETCH] = RULES(INT(KEY_LOCALITY, REQUIRED, 0, 3)),
    [OP_ARENA] = RULES(ONE(KEY_PEAK_LIVE, OPTIONAL, ATTR_EXPR)),
    [OP_STATUS] = RULES(LIST(KEY_MESSAGES, OPTIONAL, ATTR_STRING)),
    [OP_DISPATCH] = RULES(LIST(KEY_VARIANTS, REQUIRED, ATTR_NAME), LIST(KEY_NODES, OPTIONAL, ATTR_STRING),
                          ONE(KEY_FLOPS, OPTIONAL, ATTR_EXPR), ONE(KEY_BYTES, OPTIONAL, ATTR_EXPR), OFFSETS),
    [OP_READ_SIZES] = RULES(LIST(KEY_SYMBOLS, REQUIRED, ATTR_EXPR)),
    [OP_BRANCH] = RULES(ONE(KEY_CONDITION, REQUIRED, ATTR_EXPR)),
    [OP_LOOP] = RULES(ONE(KEY_COUNT, OPTIONAL, ATTR_EXPR), LIST(KEY_SYMBOLS, OPTIONAL, ATTR_EXPR)),
    [OP_LEAVE] = RULES(ONE(KEY_CONDITION, REQUIRED, ATTR_EXPR)),
    [OP_KEEP] = RULES(INT(KEY_APPENDS, OPTIONAL, 0, 1)),
    [OP_SLOT_SIZES] =
        RULES(LIST(KEY_SYMBOLS, REQUIRED, ATTR_EXPR), INTS(KEY_AXES, REQUIRED, 0, IR_MAX_RANK - 1)),
    [OP_KERNEL] = RULES(ONE(KEY_SYM_NAME, REQUIRED, ATTR_STRING), ONE(KEY_GRID, OPTIONAL, ATTR_EXPR),
                        INT(KEY_THREADS, OPTIONAL, 1, 1 << 16), ONE(KEY_GUARD, OPTIONAL, ATTR_EXPR),
                        INT(KEY_INDEX_BITS, OPTIONAL, 32, 64), LIST(KEY_SCALARS, OPTIONAL, ATTR_EXPR),
                        INTS(KEY_READ_ONLY, OPTIONAL, 0, 1), INT(KEY_OPTIONAL, OPTIONAL, 0, 1),
                        INT(KEY_PERSISTENT, OPTIONAL, 0, 1), INTS(KEY_CONSTANT, OPTIONAL, 0, 1)),
    [OP_LANES] = RULES(INT(KEY_WIDTH, REQUIRED, 1, IR_MAX_LANES)),
    [OP_SHUFFLE_LANES] = RULES(INTS(KEY_MASK, REQUIRED, 0, 2 * IR_MAX_LANES)),
    [OP_VECTOR_LOAD] = RULES(INT(KEY_ALIGNMENT, OPTIONAL, 1, 1 << 16)),
    [OP_VECTOR_STORE] = RULES(INT(KEY_ALIGNMENT, OPTIONAL, 1, 1 << 16)),
    [OP_DOT] = RULES(ONE(KEY_INSTRUCTION, REQUIRED, ATTR_STRING), INT(KEY_ROWS, REQUIRED, 1, 2),
                     INT(KEY_LEFT_UNSIGNED, OPTIONAL, 1, 1)),
    [OP_SHUFFLE_XOR] = RULES(INT(KEY_MASK, REQUIRED, 0, 127)),
    [OP_LOAD_MATRIX] = RULES(INT(KEY_TRANSPOSE, OPTIONAL, 0, 1)),
    [OP_MMA] = RULES(INTS(KEY_SHAPE, REQUIRED, 1, 256)),
    [OP_ASYNC_COPY] = RULES(INT(KEY_ELEMENTS, REQUIRED, 1, 16)),
    [OP_ASYNC_WAIT] = RULES(INT(KEY_PENDING, REQUIRED, 0, 64)),
    [OP_SUBGROUP_ID] = RULES(INT(KEY_UPPER_BOUND, REQUIRED, 1, 1 << 16)),
    [OP_SET_REGISTERS] = RULES(INT(KEY_FROM, REQUIRED, 24, 256), INT(KEY_TO, REQUIRED, 24, 256)),
    [OP_BARRIER_INIT] = RULES(INT(KEY_ARRIVALS, REQUIRED, 1, (1 << 20) - 1)),
    [OP_BARRIER_ARRIVE] = RULES(INT(KEY_BYTES, OPTIONAL, 1, (1 << 20) - 1)),
    [OP_TENSOR_MAP] = RULES(INT(KEY_ARGUMENT, REQUIRED, 0, INT32_MAX), ONE(KEY_OFFSET, REQUIRED, ATTR_EXPR),
                            LIST(KEY_EXTENTS, REQUIRED, ATTR_EXPR), LIST(KEY_STRIDES, REQUIRED, ATTR_EXPR),
                            INTS(KEY_BOX, REQUIRED, 1, 256), INT(KEY_SWIZZLE, REQUIRED, 32, 128)),
    [OP_GROUP_MMA] = RULES(INTS(KEY_SHAPE, REQUIRED, 1, 256), INTS(KEY_PANELS, REQUIRED, 0, 1 << 16)),
    [OP_GROUP_WAIT] = RULES(INT(KEY_PENDING, REQUIRED, 0, 64)),
};

const attr_rule *attr_rules_of(ir_opcode opcode) {
  static const attr_rule none = {0};
  const attr_rule *found = opcode < OP_FIRST_UPSTREAM ? rules[opcode] : upstream_attr_rules(opcode);
  return found ? found : &none;
}

const attr_rule *attr_rule_for(ir_opcode opcode, ir_key key) {
  for (const attr_rule *rule = attr_rules_of(opcode); rule->key; rule++)
    if (rule->key == key) return rule;
  return NULL;
}
