#include "midend/text/syntax.h"

#include "midend/ir/carried.h"
#include "midend/ir/upstream.h"

static const op_syntax formats[OP_COUNT] = {
    [OP_INDEX] = {" $n$o$a", RESULT_INDEX, KEY_VALUE},
    [OP_CONSTANT] = {"$a $k", RESULT_WRITTEN, KEY_VALUE},
    [OP_WEIGHT] = {"$a $k", RESULT_WRITTEN, KEY_VALUE},
    [OP_CMPF] = {" $p, $v, $v$a : $0", RESULT_MASK, KEY_PREDICATE},
    [OP_CMPI] = {" $p, $v, $v$a : $0", RESULT_MASK, KEY_PREDICATE},
    [OP_SELECT] = {" $v, $v, $v$a : $c$1", RESULT_SECOND, KEY_NONE},
    [OP_EMPTY] = {.format = "($*)$a : $r"},
    [OP_EXTRACT] = {" $v[$i]$a : $0", RESULT_ELEMENT, KEY_NONE},
    [OP_INSERT] = {" $v into $v[$i]$a : $1", RESULT_SECOND, KEY_NONE},
    [OP_ALLOC] = {.format = "($*)$a : $r"},
    [OP_LOAD] = {" $v[$i]$a : $0", RESULT_ELEMENT, KEY_NONE},
    [OP_STORE] = {.format = " $v, $v[$i]$a : $1"},
    [OP_PREFETCH] = {" $v[$i], read, locality<$n>, data$a : $0", RESULT_WRITTEN, KEY_LOCALITY},
    [OP_COPY] = {.format = " $v, $v$a : $0 to $1"},
    [OP_VIEW] = {.format = " $v[$v][$*]$a : $0 to $r"},
    [OP_BLOCK_ID] = {" x$a", RESULT_INDEX, KEY_NONE},
    [OP_THREAD_ID] = {" x$a", RESULT_INDEX, KEY_NONE},
    [OP_BROADCAST] = {.format = " $v$a : $0 to $r"},
    [OP_EXTRACT_LANE] = {" $v[$v : $1]$a : $0", RESULT_ELEMENT, KEY_NONE},
    [OP_INSERT_LANE] = {" $v, $v[$v : $2]$a : $1", RESULT_SECOND, KEY_NONE},
    [OP_SHUFFLE_LANES] = {" $v, $v $n$a : $0, $1", RESULT_SHUFFLED, KEY_MASK},
    [OP_VECTOR_LOAD] = {.format = " $v[$i]$a : $0, $r"},
    [OP_VECTOR_STORE] = {.format = " $v, $v[$i]$a : $1, $0"},
    [OP_MASKED_LOAD] = {.format = " $v[$i], $v, $v$a : $0, $1, $2 into $r"},
    [OP_MASKED_STORE] = {.format = " $v[$i], $v, $v$a : $0, $1, $2"},
    [OP_GATHER] = {.format = " $v[$i] [$v], $v, $v$a : $0, $1, $2, $3 into $r"},
    [OP_SCATTER] = {.format = " $v[$i] [$v], $v, $v$a : $0, $1, $2, $3"},
};

op_syntax syntax_of(ir_opcode opcode) {
  if (ir_info(opcode)->traits & TRAIT_CAST) return (op_syntax){.format = " $v$a : $0 to $r"};
  return opcode < OP_FIRST_UPSTREAM ? formats[opcode] : *upstream_syntax(opcode);
}

const char *const *syntax_predicates(ir_opcode opcode) {
  static const char *const integer[] = {"eq",  "ne",  "slt", "sle", "sgt", "sge",
                                        "ult", "ule", "ugt", "uge", NULL};
  static const char *const real[] = {"false", "oeq", "ogt", "oge", "olt", "ole", "one",  "ord", "ueq",
                                     "ugt",   "uge", "ult", "ule", "une", "uno", "true", NULL};
  return opcode == OP_CMPI ? integer : real;
}

const char *syntax_region_label(ir_opcode opcode, int region) {
  static const char *const contract[] = {"lhs", "rhs", "epilogue"};
  static const char *const attention[] = {"query", "key", "score", "value", "epilogue"};
  return opcode == OP_CONTRACT ? contract[region] : opcode == OP_ATTENTION ? attention[region] : NULL;
}

ir_opcode syntax_implicit_terminator(const ir_block *region) {
  const ir_op *op = region->parent;
  const bool is_written =
      ir_is_upstream(op) ? !is_loop(op) || is_while_loop(op) : ir_has_trait(op, TRAIT_ISOLATED);
  return is_written ? OP_COUNT : ir_terminator_of(region);
}

const char *syntax_resource_path(arena *pool, const char *folder, const char *name) {
  return arena_format(pool, "%s/constants/%s.bin", folder, name);
}
