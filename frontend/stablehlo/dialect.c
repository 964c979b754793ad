#include "frontend/stablehlo/dialect.h"

#include "frontend/dialect/node.h"

static const op_row ops[] = {
    {"stablehlo.constant", 0, 0, import_literal, .keys = "=value"},
    {"stablehlo.return", 0, MANY, .ends_block = true},
};

const dialect stablehlo_dialect = {.marks = {"stablehlo.", "chlo."}, .ops = ops, .op_count = COUNT_OF(ops)};
