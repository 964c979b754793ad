/* How a map's dimensions are dealt to workgroups, vectors and loops. */
#ifndef MIDEND_KERNEL_BLOCKED_MAP_SCHEDULE_H
#define MIDEND_KERNEL_BLOCKED_MAP_SCHEDULE_H

#include "midend/kernel/generator.h"

/* Some of a region's dimensions, run as one. */
typedef struct dim_run {
  dim_list extents;
  int positions[IR_MAX_RANK];
} dim_run;

enum { MAX_SEAMS = 4 };

enum { MAX_ROWS_TOGETHER = 4 };

/* The stretch of a padded or repeated row that reads its source in order. */
typedef struct row_interior {
  int64_t before, after; /* the points on either side of it */
  const expr *length;    /* NULL if there is none */
  const expr *repeats;   /* NULL, or the last extent of `outer` */
} row_interior;

typedef struct map_schedule {
  map_rows rows;
  bool is_along_rows;
  dim_run outer;        /* shared out among workgroups */
  dim_run vector;       /* swept with vectors */
  dim_run inner;        /* looped over after the reductions */
  dim_run line;         /* the one that a window slides along */
  bool is_planar;       /* the line runs down a plane, and the vectors along its rows */
  int sliding;          /* the window's dimension that lies along it */
  int64_t band;         /* lines that a vector goes down before the next one starts, or 0 */
  const expr *lines;    /* all of those; the last extent of `outer` then counts bands */
  int points_together;  /* consecutive points of the line */
  bool overlaps_points; /* the last of those move back over the ones before */
  int width;            /* lanes, when sweeping across points */
  int strip;            /* more lanes, for as far as they go, as for a walk down long columns; or 0 */
  int64_t piece;        /* points of `vector` in a workgroup */
  /* Where a concatenation changes its source in the middle of a vector, and last the end of `vector`. */
  int64_t seams[MAX_SEAMS + 1];
  int seam_count;
  row_interior interior;
  int rows_together; /* along rows, where they are so short that their reductions would be mostly waiting */
} map_schedule;

map_schedule choose_map_schedule(const generator *g);

/* A plain map of bytes fills a vector with more lanes than one of floats does. */
int lanes_of_widest_value(const generator *g);

void append_dim(dim_run *run, int position, const expr *extent);
/* Maps the run's indices of `region` to the point whose number is `linear`. */
void map_run(ir_builder *b, const ir_block *region, const dim_run *run, const expr *linear,
             hash_map *mapping);
/* The dimensions of a map or a reduction whose flag is as wanted, or all with no flags; never those of
 * size 1. */
dim_run dims_where(const ir_op *op, const bool *flags, bool wanted);
/* Whether every access moves along `outer` by a whole run of `inner`, so that the two are one dimension. */
bool can_merge(const ir_op *op, ir_value *outer, ir_value *inner, const expr *inner_extent);
/* Moves the last dimension of `from`, with those before it that merge with it, into a run of their own. */
dim_run split_last(const ir_op *op, dim_run *from);

#endif
