#include "midend/tensor/pairing_weights.h"

#include "midend/ir/access.h"
#include "midend/ir/index.h"
#include "midend/tensor/winograd_exactness.h"
#include "support/file.h"

#include <math.h>
#include <string.h>

enum { LANES = 4, SAMPLED_COLUMNS = 64, STREAMED_COLUMNS = 1024 };
/* Of the columns' norms, the largest over the smallest, and over the typical one. */
enum { MAX_COLUMN_SPREAD = 64, MAX_COLUMN_LEAD = 16, MAX_NORM = 1024 };
/* Of the rows' norms, the typical one over the smallest. */
enum { MAX_ROW_SPREAD = 32 };
/* One weight of a column in TINY_SHARE may be TINY times smaller than the typical weight. */
enum { TINY = 1 << 12, TINY_SHARE = 16 };

typedef float floats __attribute__((vector_size(LANES * sizeof(float))));
typedef double doubles __attribute__((vector_size(LANES * sizeof(double))));
typedef int32_t counts __attribute__((vector_size(LANES * sizeof(int32_t))));

typedef struct matrix {
  const uint8_t *data;
  int64_t columns, depth, column_stride, depth_stride;
} matrix;

typedef struct column_sums {
  doubles excesses;
  floats squares;
  counts tiny;
} column_sums;

static bool find_matrix(const ir_op *op, matrix *out_matrix) {
  const ir_block *rhs = op->regions[CONTRACT_RHS];
  const ir_op *read = ir_defined_by(region_yield(rhs), OP_EXTRACT);
  const expr *columns = core_group_size(op, GROUP_COLUMNS), *depth = core_group_size(op, GROUP_DEPTH);
  if (!read || !ir_defined_by(access_target(read), OP_CONSTANT) ||
      !expr_is_constant(expr_mul(columns, depth)))
    return false;
  const core_space space = core_space_of(op), point = core_point_of(rhs);
  const expr *k = point.groups[GROUP_DEPTH].at[0],
             *column = expr_linearize(k->pool, point.groups[GROUP_COLUMNS].at, space.groups[GROUP_COLUMNS].at,
                                      space.groups[GROUP_COLUMNS].count);
  const expr *offset = access_offset(read),
             *column_stride =
                 expr_stride(offset, point.groups[GROUP_COLUMNS].at[point.groups[GROUP_COLUMNS].count - 1]),
             *depth_stride = expr_stride(offset, k);
  if (!column_stride || !depth_stride || !expr_is_constant(expr_mul(column_stride, depth_stride)))
    return false;
  const expr *first = expr_sub(offset, expr_add(expr_mul(column, column_stride), expr_mul(k, depth_stride)));
  const byte_span bytes = ir_get_attr(access_target(read)->op, KEY_VALUE)->blob;
  if (!expr_is_constant(first) || offset->min < 0 || (size_t)offset->max >= bytes.size / sizeof(float))
    return false;
  *out_matrix = (matrix){bytes.data + first->constant * (int64_t)sizeof(float), columns->constant,
                         depth->constant, column_stride->constant, depth_stride->constant};
  return true;
}

static const uint8_t *address_of(const matrix *m, int64_t column, int64_t k) {
  return m->data + (column * m->column_stride + k * m->depth_stride) * (int64_t)sizeof(float);
}

/* Past the last column, that one is repeated. */
static inline float weight_at(const matrix *m, int64_t column, int64_t k) {
  float weight;
  memcpy(&weight, address_of(m, column < m->columns ? column : m->columns - 1, k), sizeof weight);
  return weight;
}

static inline floats weights_at(const matrix *m, int64_t column, int64_t k) {
  floats weights;
  if (m->column_stride != 1 || column + LANES > m->columns)
    return (floats){weight_at(m, column, k), weight_at(m, column + 1, k), weight_at(m, column + 2, k),
                    weight_at(m, column + 3, k)};
  memcpy(&weights, address_of(m, column, k), sizeof weights);
  return weights;
}

/* From the first columns: the square of the typical weight, or 0 if the matrix is ruled out. */
static float sample_rows(arena *pool, const matrix *m) {
  float total = 0, least = INFINITY, *first_column = ARENA_NEW(pool, float, (size_t)m->depth);
  for (int64_t k = 0; k < m->depth; k++) {
    floats squares = {0};
    for (int column = 0; column < SAMPLED_COLUMNS; column += LANES)
      squares += weights_at(m, column, k) * weights_at(m, column, k);
    const float row = (squares[0] + squares[1] + squares[2] + squares[3]) / SAMPLED_COLUMNS;
    total += row;
    least = fminf(least, row);
    first_column[k] = weight_at(m, 0, k);
  }
  const float typical = total / (float)m->depth;
  return least * MAX_ROW_SPREAD * MAX_ROW_SPREAD >= typical && !are_whole_weights(first_column, m->depth)
             ? typical
             : 0;
}

static inline floats add_weights(floats weights, float tiny, column_sums *sums) {
  const floats squares = weights * weights;
  sums->squares += squares;
  sums->tiny -= squares < tiny;
  return weights;
}

static inline void add_run(const matrix *m, int64_t column, int64_t k, float tiny, column_sums *out_sums) {
  column_sums sums = *out_sums;
  floats w[PAIRED_RUN];
#pragma GCC unroll 6
  for (int i = 0; i < PAIRED_RUN; i++) w[i] = add_weights(weights_at(m, column, k + i), tiny, &sums);
  sums.excesses += __builtin_convertvector(w[0] * w[1] - w[PAIRED_STEP] * w[PAIRED_STEP + 1], doubles);
  *out_sums = sums;
}

static void sum_columns(const matrix m, int64_t first, int64_t end, float tiny, column_sums *all_sums) {
  const int64_t paired = m.depth - m.depth % PAIRED_RUN;
  for (int64_t k = 0; k < paired; k += PAIRED_RUN)
    for (int64_t column = first; column < end; column += LANES)
      add_run(&m, column, k, tiny, &all_sums[(column - first) / LANES]);
  for (int64_t k = paired; k < m.depth; k++)
    for (int64_t column = first; column < end; column += LANES)
      add_weights(weights_at(&m, column, k), tiny, &all_sums[(column - first) / LANES]);
}

static bool measure(arena *pool, const matrix *m, pairing_weights *out_weights) {
  const float tiny = sample_rows(pool, m) / TINY / TINY;
  if (!(tiny > 0)) return false;
  const int64_t width = m->column_stride == 1 ? STREAMED_COLUMNS : LANES;
  float least = INFINITY, most = 0;
  double logarithms = 0;
  out_weights->excesses = ARENA_NEW(pool, float, (size_t)m->columns);
  for (int64_t first = 0; first < m->columns; first += width) {
    const int64_t count = m->columns - first < width ? m->columns - first : width;
    column_sums sums[STREAMED_COLUMNS / LANES];
    memset(sums, 0, (size_t)width / LANES * sizeof *sums);
    sum_columns(*m, first, first + count, tiny, sums);
    for (int64_t i = 0; i < count; i++) {
      const float squares = sums[i / LANES].squares[i % LANES];
      least = fminf(least, squares);
      most = fmaxf(most, squares);
      if (!isfinite(squares) || most > least * MAX_COLUMN_SPREAD * MAX_COLUMN_SPREAD ||
          sums[i / LANES].tiny[i % LANES] > m->depth / TINY_SHARE)
        return false;
      out_weights->excesses[first + i] = (float)sums[i / LANES].excesses[i % LANES];
      logarithms += logf(squares);
    }
  }
  /* Rounded, so that layers of the same shape tend to share their kernels. */
  const double typical = exp(logarithms / (double)m->columns / 2), norm = exp2(round(log2(typical)));
  out_weights->norm = (float)norm;
  return sqrtf(most) <= MAX_COLUMN_LEAD * typical && norm * MAX_NORM >= 1 && norm <= MAX_NORM;
}

bool measure_for_pairing(const ir_op *op, pairing_weights *out_weights) {
  matrix m;
  if (!find_matrix(op, &m)) return false;
  const bool suits = measure(op->context->lasting, &m, out_weights);
  file_drop_pages(op->context->arena);
  return suits;
}
