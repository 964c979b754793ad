#include "runtime/cuda/commands.h"

#include "runtime/host_memory.h"

#include <inttypes.h>

tw_status parameters_reserve(cuda_parameters *room, const cuda_program *program, tw_error *out_error) {
  if (room->addresses) return TW_OK;
  const size_t count = program->max_arguments, maps = program->max_tensor_maps;
  if (maps && !room->tensor_maps &&
      !(room->tensor_maps = aligned_alloc(_Alignof(CUtensorMap), maps * sizeof(CUtensorMap))))
    return error_out_of_memory(out_error);
  if ((!room->arguments && !NEW_ARRAY(room->arguments, count)) || !NEW_ARRAY(room->addresses, count + maps))
    return error_out_of_memory(out_error);
  return TW_OK;
}

void parameters_release(cuda_parameters *room) {
  free(room->arguments);
  free(room->tensor_maps);
  free(room->addresses);
}

static tw_status encode_tensor_map(const module_tensor_map *map, const device_command *command,
                                   CUtensorMap *out_map, tw_error *out_error) {
  static const uint32_t every_element[MAX_TENSOR_MAP_RANK] = {1, 1, 1, 1, 1};
  const uint64_t *offset = (const uint64_t *)command->scalars + map->first_scalar, *extents = offset + 1;
  void *start = (void *)(uintptr_t)(cuda_address(command->buffers[map->buffer]) + *offset);
  const CUtensorMapSwizzle swizzle = map->swizzle_bytes == 128  ? CU_TENSOR_MAP_SWIZZLE_128B
                                     : map->swizzle_bytes == 64 ? CU_TENSOR_MAP_SWIZZLE_64B
                                                                : CU_TENSOR_MAP_SWIZZLE_32B;
  return cuda_check(
      cuda.encode_tensor_map(
          out_map, map->element_bytes == 1 ? CU_TENSOR_MAP_DATA_TYPE_UINT8 : CU_TENSOR_MAP_DATA_TYPE_UINT16,
          map->rank, start, extents, extents + map->rank, map->box, every_element,
          CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle, CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
          CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE),
      "describe a tensor to the card", out_error);
}

/* A launch copies its tensor maps, into a graph too. They follow from its buffers and scalars, by which
 * graphs are looked up, so a graph never replays a stale one. */
static tw_status set_parameters(cuda_parameters *room, const module_kernel *kernel,
                                const device_command *command, tw_error *out_error) {
  const uint32_t scalars =
      kernel->tensor_map_count ? kernel->tensor_maps->first_scalar : kernel->scalar_count;
  uint64_t *argument = room->arguments;
  void **parameter = room->addresses;
  for (uint32_t i = 0; i < kernel->buffer_count; i++) *argument++ = cuda_address(command->buffers[i]);
  if (kernel->reads_scalar_table)
    *argument++ = scalar_table_place(&room->table, command);
  else
    for (uint32_t i = 0; i < scalars; i++) *argument++ = (uint64_t)command->scalars[i];
  for (uint64_t *each = room->arguments; each < argument; each++) *parameter++ = each;
  for (uint32_t i = 0; i < kernel->tensor_map_count; i++) {
    RETURN_IF_FAILED(encode_tensor_map(&kernel->tensor_maps[i], command, &room->tensor_maps[i], out_error));
    *parameter++ = &room->tensor_maps[i];
  }
  return TW_OK;
}

/* Shared memory is carved out of L1, which also holds every load in flight. A multiprocessor changes the
 * division only when idle, and in a chain of overlapping kernels it never is. The driver would give a step's
 * attention all that it can, and the products after it would then read at half of memory's speed. So such a
 * kernel asks for what its grid needs, within a limit. That is only a hint, which other sessions may change.
 */
static void leave_room_for_loads(const cuda_program *program, const device_command *command) {
  enum { PERCENT_BYTES = 2334, SMALL_BYTES = 8 << 10, NEIGHBOUR_BYTES = 16 << 10, MOST_PERCENT = 70 };
  const module_kernel *kernel = &program->code->kernels[command->kernel];
  if (!program->overlaps_launches || !kernel->reads_scalar_table || kernel->shared_bytes <= SMALL_BYTES)
    return;
  const uint64_t resident = (command->count - 1) / (uint64_t)program->multiprocessors + 1;
  const uint64_t percent = (resident * kernel->shared_bytes + NEIGHBOUR_BYTES) / PERCENT_BYTES;
  cuda.function_set_attribute(program->functions[command->kernel],
                              CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT,
                              percent < MOST_PERCENT ? (int)percent : MOST_PERCENT);
}

static tw_status describe_launch(cuda_parameters *room, const cuda_program *program,
                                 const device_command *command, CUDA_KERNEL_NODE_PARAMS *out_launch,
                                 tw_error *out_error) {
  const module_kernel *kernel = &program->code->kernels[command->kernel];
  const unsigned clusters = (unsigned)program->multiprocessors / kernel->cluster;
  const unsigned resident = (clusters ? clusters : 1) * kernel->cluster;
  const bool is_capped = kernel->is_persistent && command->count > resident;
  *out_launch = (CUDA_KERNEL_NODE_PARAMS){.func = program->functions[command->kernel],
                                          .gridDimX = is_capped ? resident : (unsigned)command->count,
                                          .gridDimY = 1,
                                          .gridDimZ = 1,
                                          .blockDimX = kernel->threads,
                                          .blockDimY = 1,
                                          .blockDimZ = 1,
                                          .sharedMemBytes = (unsigned)kernel->shared_bytes,
                                          .kernelParams = room->addresses};
  if (command->count > INT32_MAX)
    return error_set(out_error, TW_BAD_INPUT,
                     "the inputs are too large: %s would need %" PRIu64 " workgroups", kernel->name,
                     command->count);
  leave_room_for_loads(program, command);
  return error_add_context(out_error, set_parameters(room, kernel, command, out_error), "%s", kernel->name);
}

static bool starts_early(const cuda_program *program, const command_list *list,
                         const device_command *launch) {
  return program->overlaps_launches && program->code->kernels[launch->kernel].may_start_early &&
         launch > list->commands && launch[-1].kind == COMMAND_LAUNCH;
}

tw_status enqueue_device_copy(CUstream stream, device_buffer to, device_buffer from, uint64_t size,
                              tw_error *out_error) {
  return cuda_check(cuda.copy(cuda_address(to), cuda_address(from), size, stream), "copy on the card",
                    out_error);
}

static CUresult enqueue_launch(const CUDA_KERNEL_NODE_PARAMS *launch, bool is_early, CUstream stream) {
  if (!is_early)
    return cuda.launch(launch->func, launch->gridDimX, 1, 1, launch->blockDimX, 1, 1, launch->sharedMemBytes,
                       stream, launch->kernelParams, NULL);
  CUlaunchAttribute early = {.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION};
  early.value.programmaticStreamSerializationAllowed = 1;
  const CUlaunchConfig config = {launch->gridDimX, 1,      1, launch->blockDimX, 1, 1, launch->sharedMemBytes,
                                 stream,           &early, 1};
  return cuda.launch_with(&config, launch->func, launch->kernelParams, NULL);
}

tw_status enqueue_commands(cuda_parameters *room, const cuda_program *program, const command_list *list,
                           CUstream stream, tw_error *out_error) {
  for (const device_command *command = list->commands; command < list->commands + list->count; command++) {
    if (command->kind == COMMAND_COPY) {
      RETURN_IF_FAILED(
          enqueue_device_copy(stream, command->buffers[1], command->buffers[0], command->count, out_error));
      continue;
    }
    CUDA_KERNEL_NODE_PARAMS launch;
    RETURN_IF_FAILED(describe_launch(room, program, command, &launch, out_error));
    const CUresult result = enqueue_launch(&launch, starts_early(program, list, command), stream);
    RETURN_IF_FAILED(error_add_context(out_error, cuda_check(result, "launch", out_error), "%s",
                                       program->code->kernels[command->kernel].name));
  }
  return TW_OK;
}

static CUDA_MEMCPY3D describe_copy(const device_command *command) {
  return (CUDA_MEMCPY3D){.srcMemoryType = CU_MEMORYTYPE_DEVICE,
                         .srcDevice = cuda_address(command->buffers[0]),
                         .dstMemoryType = CU_MEMORYTYPE_DEVICE,
                         .dstDevice = cuda_address(command->buffers[1]),
                         .WidthInBytes = command->count,
                         .Height = 1,
                         .Depth = 1};
}

/* Each of these two puts a node after `*last`, if there is one, and makes it the last. */
static bool add_copy_node(CUgraph graph, CUgraphNode *last, const device_command *command,
                          CUcontext context) {
  const CUDA_MEMCPY3D copy = describe_copy(command);
  CUgraphNode before = *last;
  return cuda.graph_add_copy(last, graph, before ? &before : NULL, before != NULL, &copy, context) ==
         CUDA_SUCCESS;
}

static bool add_kernel_node(CUgraph graph, CUgraphNode *last, const CUDA_KERNEL_NODE_PARAMS *launch,
                            bool is_early) {
  static const CUgraphEdgeData early = {.from_port = CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC,
                                        .type = CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC};
  CUgraphNode before = *last;
  const bool waits = before && !is_early;
  return cuda.graph_add_kernel(last, graph, waits ? &before : NULL, waits, launch) == CUDA_SUCCESS &&
         (!is_early || cuda.graph_add_edges(graph, &before, last, &early, 1) == CUDA_SUCCESS);
}

/* Capturing a stream would be shorter, but during a capture no thread of the host program may wait for the
 * context, which it shares with us. */
CUgraphExec build_executable_graph(cuda_parameters *room, const cuda_program *program,
                                   const command_list *list, CUgraph *out_graph, CUgraphNode *out_nodes) {
  CUgraph graph = NULL;
  if (cuda.graph_create(&graph, 0) != CUDA_SUCCESS) return NULL;
  *out_graph = graph;
  CUgraphNode last = NULL;
  bool is_whole = true;
  for (size_t i = 0; is_whole && i < list->count; i++) {
    const device_command *command = &list->commands[i];
    CUDA_KERNEL_NODE_PARAMS launch;
    if (command->kind == COMMAND_COPY)
      is_whole = add_copy_node(graph, &last, command, program->context.handle);
    else
      is_whole = describe_launch(room, program, command, &launch, NULL) == TW_OK &&
                 add_kernel_node(graph, &last, &launch, starts_early(program, list, command));
    if (out_nodes) out_nodes[i] = last;
  }
  CUgraphExec executable = NULL;
  if (is_whole && cuda.graph_instantiate(&executable, graph, 0) != CUDA_SUCCESS) executable = NULL;
  return executable;
}

bool update_graph_node(cuda_parameters *room, const cuda_program *program, const device_command *command,
                       CUgraphExec executable, CUgraphNode node) {
  if (command->kind == COMMAND_COPY) {
    const CUDA_MEMCPY3D copy = describe_copy(command);
    return cuda.executable_set_copy(executable, node, &copy, program->context.handle) == CUDA_SUCCESS;
  }
  CUDA_KERNEL_NODE_PARAMS launch;
  return describe_launch(room, program, command, &launch, NULL) == TW_OK &&
         cuda.executable_set_kernel(executable, node, &launch) == CUDA_SUCCESS;
}
