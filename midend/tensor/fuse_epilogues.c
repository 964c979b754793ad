/* A map that reads each element of a contraction once is computed where that element is made.
 *
 *   %c = tw.contract ... (%m, %n, %sum) { write %sum into c[%m, %n] }
 *   %y = tw.map (%i, %j) { relu(c[%j, %i] + r[%i, %j]) }
 * becomes
 *   %y = tw.contract ... (%m, %n, %sum) { write relu(%sum + r[%n, %m]) into y[%n, %m] }
 *
 * The contraction keeps its own result for as long as something else reads it. */
#include "midend/tensor/fuse_epilogues.h"

#include "midend/ir/access.h"
#include "midend/passes.h"
#include "midend/tensor/region_facts.h"
#include "midend/tensor/stretch_scores.h"

enum { MAX_EPILOGUE_SIZE = 400, MAX_RESULTS = 16 /* each is an argument of the kernel */ };

/* A core op that moves takes the place of the map that it absorbs, and that map's number with it. */
static int64_t place_of(const ir_op *op) { return op->results[0]->id; }

static bool is_read_of(const ir_op *op, const ir_op *producer) {
  return op->opcode == OP_EXTRACT && access_target(op)->op == producer;
}

static ir_op *latest_heavy_input(const ir_op *map, int64_t before) {
  ir_op *latest = NULL;
  IR_WALK (op, map) {
    ir_op *input = op->opcode == OP_EXTRACT ? access_target(op)->op : NULL;
    if (!input || !ir_has_trait(input, TRAIT_CORE) || input->opcode == OP_MAP || input->block != map->block)
      continue;
    if (place_of(input) < before && (!latest || place_of(input) > place_of(latest))) latest = input;
  }
  return latest;
}

/* The map's indices at the producer's point: every read of the producer must land on what is written there.
 */
static bool find_point(const ir_op *map, const ir_op *producer, dim_list *out_point) {
  bool is_found = false;
  IR_WALK (read, map) {
    if (!is_read_of(read, producer)) continue;
    const ir_op *write = core_only_write(access_target(read));
    const expr *written[IR_MAX_RANK], *point[IR_MAX_RANK];
    if (!write || write->block != core_epilogue(producer)) return false;
    access_indices(write, written);
    if (!invert_access(read, map->regions[0], written, point)) return false;
    for (int i = 0; i < out_point->count; i++) {
      if (is_found && out_point->at[i] != point[i]) return false;
      out_point->at[i] = point[i];
    }
    is_found = true;
  }
  return is_found;
}

/* The map may use sizes that are bound after the producer, or may not be reached at all. */
static bool is_host_op_between(const ir_op *producer, const ir_op *map) {
  for (const ir_op *op = producer; op != map; op = op->next)
    if (ir_has_trait(op, TRAIT_HOST) && ir_has_trait(op, TRAIT_EFFECT)) return true;
  return false;
}

/* Products that were stretched for the same map share its place. */
static bool inputs_precede(const ir_op *map, const ir_op *producer) {
  IR_WALK (op, map)
    for (int i = 0; op != map && i < op->operand_count; i++) {
      const ir_value *input = ir_operand(op, i);
      if (!input->op || input->op->block != map->block || input->op == producer ||
          input == ir_operand(map, 0))
        continue;
      if (input->op->opcode != OP_CONSTANT && place_of(input->op) >= place_of(producer)) return false;
    }
  return true;
}

typedef struct other_readers {
  bool exist, precede_map;
} other_readers;

static other_readers find_other_readers(const ir_op *map, const ir_op *producer) {
  other_readers found = {0};
  for (int i = 0; i < producer->result_count; i++)
    IR_FOR_EACH_USE (use, producer->results[i]) {
      const ir_op *reader = ir_ancestor_in(use->op, map->block);
      if (reader == map) continue;
      found.exist = true;
      found.precede_map |=
          reader != map->block->last && (!reader->result_count || place_of(reader) < place_of(map));
    }
  return found;
}

static bool feeds_one_map(const ir_op *map) {
  const ir_op *only = NULL;
  IR_FOR_EACH_USE (use, map->results[0]) {
    const ir_op *reader = ir_ancestor_in(use->op, map->block);
    if (reader->opcode != OP_MAP || (only && reader != only)) return false;
    only = reader;
  }
  return true;
}

static void move_constants_to_top(const ir_op *map) {
  IR_WALK (op, map)
    for (int i = 0; i < op->operand_count; i++) {
      ir_op *constant = ir_defined_by(ir_operand(op, i), OP_CONSTANT);
      if (constant && constant->block == map->block) ir_insert(constant, map->block, map->block->first);
    }
}

static void absorb(ir_op *producer, ir_op *map, const dim_list *point) {
  ir_builder b = builder_before(core_epilogue(producer)->last);
  b.location = map->location;
  ir_value *element = inline_element(&b, map, point->at);
  build_store(&b, element, core_add_result(producer, map->results[0]->type), point->at);
  ir_value *result = producer->results[producer->result_count - 1];
  result->id = place_of(producer);
  ir_replace_op(map, result);

  ir_op_list nested = ir_collect(producer);
  VEC_FOR_EACH (read, &nested)
    if (is_read_of(*read, producer))
      ir_replace_op(*read, ir_operand(core_only_write(access_target(*read)), 0));
  for (int i = producer->result_count - 2; i >= 0; i--)
    if (!producer->results[i]->uses) core_remove_result(producer, i);
}

static bool try_fusing(ir_op *map, ir_op *producer) {
  dim_list point = {.count = map->regions[0]->argument_count};
  region_facts facts = region_facts_of(map->regions[0]);
  if (region_facts_of(core_epilogue(producer)).size + facts.size > MAX_EPILOGUE_SIZE) return false;
  if (producer->result_count >= MAX_RESULTS || !find_point(map, producer, &point)) return false;
  if (!facts.index_uses) facts.index_uses = 1; /* the point is where the map's result will be written */
  if (!indices_stay_small(&facts, point.at, point.count)) return false;
  other_readers others = find_other_readers(map, producer);
  /* The square in a norm is better recomputed by its reader than stored as a second result. */
  if (others.exist && feeds_one_map(map)) return false;
  if (inputs_precede(map, producer) && !is_host_op_between(producer, map)) {
    move_constants_to_top(map);
  } else {
    if (others.precede_map) return false;
    ir_insert(producer, map->block, map);
    for (int i = 0; i < producer->result_count; i++) producer->results[i]->id = place_of(map);
  }
  absorb(producer, map, &point);
  return true;
}

void fuse_into_epilogue(ir_op *map) {
  if (map->is_erased || !pointwise_write(map) || region_facts_of(map->regions[0]).has_reduction) return;
  stretch_scores(map);
  ir_op *producer = latest_heavy_input(map, INT64_MAX);
  while (producer && !try_fusing(map, producer)) producer = latest_heavy_input(map, place_of(producer));
}

void fuse_epilogues(ir_op *module, const pass_options *options) {
  (void)options;
  ir_op_list ops = ir_collect(module);
  VEC_FOR_EACH (op, &ops) fuse_into_epilogue(*op);
}
