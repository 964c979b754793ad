/* ONNX Runtime asks which nodes we take, in each subgraph and then in the main graph. It makes one node of
 * each part that we name, and asks for its program. */
#include "provider/provider.h"

#include "provider/compiled_parts.h"
#include "provider/context.h"

typedef struct provider {
  OrtEp base;
  arena *pool; /* holds this, and the settings */
  settings settings;
  compiled_parts compiled;
  bool has_programs;
} provider;

typedef struct capability_call {
  provider *p;
  const OrtGraph *graph;
  OrtEpGraphSupportInfo *support;
} capability_call;

static void claim(const graph *g, OrtEpGraphSupportInfo *support, const node_list *nodes, bool has_weights) {
  ort_nodes claimed = {0};
  VEC_FOR_EACH (node, nodes) VEC_PUSH(g->in.pool, &claimed, (*node)->node);
  /* ONNX Runtime then frees its own copy of the weights that only the part reads. */
  const OrtNodeFusionOptions options = {OLDEST_API, .drop_constant_initializers = has_weights};
  ORT_CHECK(&g->in, EpGraphSupportInfo_AddNodesToFuse, support, claimed.items, claimed.count, &options);
}

/* Whether the graph is precompiled, so that its other nodes have been left to ONNX Runtime. */
static bool claim_contexts(const graph *g, OrtEpGraphSupportInfo *support) {
  bool has_any = false;
  VEC_FOR_EACH (node, &g->nodes) {
    if ((*node)->is_assigned || !is_own_context(&g->in, (*node)->node)) continue;
    claim(g, support, &(node_list){node, 1, 1}, false);
    has_any = true;
  }
  return has_any;
}

static bool reads_captures(const graph *g) {
  VEC_FOR_EACH (node, &g->nodes)
    VEC_FOR_EACH (value, &(*node)->reads)
      if ((*value)->is_captured) return true;
  return false;
}

/* Whether the graph is a branch or a loop's body that should be left whole, to be compiled with its parent.
 * Once a part of it is taken, the parent can only be ONNX Runtime's. And no EPContext node can be written
 * into one. */
static bool waits_for_parent(graph *g) {
  if (!g->parent && !reads_captures(g)) return false;
  if (g->settings->writes_context || g->settings->forbids_compiling ||
      g->in.ort->version < ORT_WITH_UNIQUE_PART_NAMES)
    return true;
  VEC_FOR_EACH (node, &g->nodes)
    if ((*node)->problem && !(*node)->lacks_context) return false;
  return !g->parent || !outside_problem(g, g->parent);
}

static bool may_take_parts(const provider *p, graph *g) {
  const int version = g->in.ort->version;
  if (waits_for_parent(g)) return false;
  /* It asks again after inlining a function, and keeps only the EPContext nodes of the last answer. */
  if (p->has_programs && (p->settings.writes_context || version < ORT_WITH_UNIQUE_PART_NAMES)) return false;
  VEC_FOR_EACH (node, &g->nodes) {
    if (version >= ORT_THAT_SHARES_A_GRAPH || !(*node)->problem) continue;
    log_line(
        g->settings, ORT_LOGGING_LEVEL_WARNING,
        arena_format(
            g->in.pool,
            "takes no node, since ONNX Runtime 1.23.0 cannot share a graph, and it must run '%s' (%s): %s",
            (*node)->name, (*node)->op_type, (*node)->problem));
    return false;
  }
  return true;
}

static void log_division(const graph *g, const part_list *parts) {
  size_t taken = 0;
  VEC_FOR_EACH (node, &g->nodes) {
    taken += !(*node)->problem;
    if (!(*node)->problem || (*node)->is_assigned) continue;
    log_line(g->settings, ORT_LOGGING_LEVEL_INFO,
             arena_format(g->in.pool, "leaves '%s' (%s) to ONNX Runtime: %s", (*node)->name, (*node)->op_type,
                          (*node)->problem));
  }
  if (taken)
    log_line(g->settings, ORT_LOGGING_LEVEL_INFO,
             arena_format(g->in.pool, "takes %zu of %zu nodes, in %zu part%s", taken, g->nodes.count,
                          parts->count, parts->count == 1 ? "" : "s"));
}

static void claim_parts(arena *pool, void *state) {
  const capability_call *call = state;
  graph *g = read_graph(pool, &call->p->settings, call->graph);
  if (claim_contexts(g, call->support)) return;
  part_list parts;
  do {
    parts = partition_graph(g);
    if (!may_take_parts(call->p, g)) return;
    /* Where compiling is forbidden, ONNX Runtime fails the session on seeing a claim. */
  } while (!g->settings->forbids_compiling && !compile_parts(&call->p->compiled, g, call->graph, &parts));
  VEC_FOR_EACH (part, &parts) claim(g, call->support, &part->nodes, true);
  log_division(g, &parts);
}

static OrtStatus *get_capability(OrtEp *ep, const OrtGraph *source, OrtEpGraphSupportInfo *support) {
  provider *p = (provider *)ep;
  return ort_try(p->settings.ort, claim_parts, &(capability_call){p, source, support});
}

typedef struct compile_call {
  provider *p;
  const OrtGraph *graph;
  const OrtNode *fused;
  OrtNodeComputeInfo **out_program;
  OrtNode **out_context;
} compile_call;

static void load_part(const ort_reader *in, const compile_call *call) {
  const settings *s = &call->p->settings;
  const compiled_part part = take_part(&call->p->compiled, in, call->fused);
  create_program(in, s, part.source, call->fused, &part.inputs, &part.outputs, call->out_program);
  if (s->writes_context)
    *call->out_context = write_context(in, s, part.source, call->fused, &part.inputs, &part.outputs);
}

static void load_context(const ort_reader *in, const compile_call *call, const OrtNode *node) {
  const settings *s = &call->p->settings;
  if (s->writes_context)
    arena_fail(in->pool, TW_BAD_INPUT,
               "the model is compiled already; compile the one that it was made from");
  ort_values infos = {0};
  ORT_LIST(in, &infos, Node, Inputs, node);
  const name_list inputs = ort_value_names(in, &infos);
  ORT_LIST(in, &infos, Node, Outputs, node);
  const name_list outputs = ort_value_names(in, &infos);
  create_program(in, s, read_context(in, s, call->graph, node), call->fused, &inputs, &outputs,
                 call->out_program);
}

static void make_program(arena *pool, void *state) {
  const compile_call *call = state;
  const ort_reader in = {call->p->settings.ort, pool};
  ort_nodes nodes = {0};
  ORT_LIST(&in, &nodes, Graph, Nodes, call->graph);
  if (nodes.count == 1 && is_own_context(&in, nodes.items[0]))
    load_context(&in, call, nodes.items[0]);
  else
    load_part(&in, call);
}

static OrtStatus *compile(OrtEp *ep, const OrtGraph **graphs, const OrtNode **fused, size_t count,
                          OrtNodeComputeInfo **out_programs, OrtNode **out_contexts) {
  provider *p = (provider *)ep;
  OrtStatus *status = NULL;
  p->has_programs = true;
  for (size_t i = 0; i < count && !status; i++)
    status = ort_try(p->settings.ort, make_program,
                     &(compile_call){p, graphs[i], fused[i], &out_programs[i], &out_contexts[i]});
  return status;
}

static void release_programs(OrtEp *ep, OrtNodeComputeInfo **programs, size_t count) {
  (void)ep;
  for (size_t i = 0; i < count; i++) release_program(programs[i]);
}

static const char *get_name(const OrtEp *ep) {
  (void)ep;
  return PROVIDER_NAME;
}

typedef struct creation {
  const ort_api *ort;
  const OrtSessionOptions *options;
  const OrtLogger *logger;
  arena *pool;
  OrtEp **out_provider;
} creation;

static void set_up(void *state) {
  const creation *c = state;
  provider *p = ARENA_NEW(c->pool, provider, 1);
  p->base = (OrtEp){OLDEST_API, .GetName = get_name, .GetCapability = get_capability, .Compile = compile,
                    .ReleaseNodeComputeInfos = release_programs};
  p->pool = p->compiled.pool = c->pool;
  p->settings = read_settings(c->ort, c->pool, c->options, c->logger);
  *c->out_provider = &p->base;
}

OrtStatus *create_provider(const ort_api *ort, const OrtSessionOptions *options, const OrtLogger *logger,
                           OrtEp **out_provider) {
  creation c = {ort, options, logger, arena_create(), out_provider};
  tw_error error = {TW_OUT_OF_MEMORY, "out of memory"};
  if (c.pool && arena_try(c.pool, set_up, &c, &error) == TW_OK) return NULL;
  arena_destroy(c.pool);
  return ort_status_of(ort, &error);
}

void release_provider(OrtEp *ep) {
  provider *p = (provider *)ep;
  discard_parts(&p->compiled);
  arena_destroy(p->pool);
}
