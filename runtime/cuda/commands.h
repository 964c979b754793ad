/* A command list on a card: one command after another on a stream, or all of them as a graph.
 * All but the first two are called within the card's context. */
#ifndef RUNTIME_CUDA_COMMANDS_H
#define RUNTIME_CUDA_COMMANDS_H

#include "runtime/cuda/scalar_table.h"

/* Room for the parameters of any one launch of a program. A zeroed one is empty. */
typedef struct cuda_parameters {
  uint64_t *arguments;
  CUtensorMap *tensor_maps;
  void **addresses;   /* of each argument, and then of each tensor map */
  scalar_table table; /* its owner fills it before each list, and releases it */
} cuda_parameters;

tw_status parameters_reserve(cuda_parameters *room, const cuda_program *program, tw_error *out_error);
void parameters_release(cuda_parameters *room);

tw_status enqueue_device_copy(CUstream stream, device_buffer to, device_buffer from, uint64_t size,
                              tw_error *out_error);
tw_status enqueue_commands(cuda_parameters *room, const cuda_program *program, const command_list *list,
                           CUstream stream, tw_error *out_error);
/* NULL on any failure. It gives the graph, if any, for the caller to destroy, and a node for each command
 * unless `out_nodes` is NULL. */
CUgraphExec build_executable_graph(cuda_parameters *room, const cuda_program *program,
                                   const command_list *list, CUgraph *out_graph, CUgraphNode *out_nodes);
/* Makes the node do this command, which is of the node's kind, in all later launches. */
bool update_graph_node(cuda_parameters *room, const cuda_program *program, const device_command *command,
                       CUgraphExec executable, CUgraphNode node);

#endif
