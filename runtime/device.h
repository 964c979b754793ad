/* The one table behind which every kind of device stands.
 *
 * The session does all that is the same for every device: it checks tensors, evaluates the launch plan,
 * picks variants, places weights and stages inputs and outputs. A driver moves bytes and launches kernels.
 *
 *   open_queue                                    once per session
 *   load_program, then allocate and write weights once per module, target and context
 *   write..., run, read..., finish                each run
 *
 * `out_error` is never NULL here. A call that fails leaves no queue to be closed. Calls on one queue come
 * from one thread at a time, though not always the same one; several queues use a program at once. */
#ifndef RUNTIME_DEVICE_H
#define RUNTIME_DEVICE_H

#include "runtime/error.h"
#include "support/bad_index.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <tilewright/runtime.h>

enum { STATUS_BYTES = STATUS_WORDS * sizeof(int64_t) };

/* These numbers are stored in modules. */
typedef enum {
  UNIT_IMAGE = 0,
  UNIT_OBJECT = 1,
  UNIT_PTX = 2,
  UNIT_SPIRV = 3,
  UNIT_OPENCL_C = 4, /* the source of the SPIR-V unit before it, unless a kernel names it */
  UNIT_CUBIN = 5     /* the machine code of the PTX unit before it */
} unit_format;
typedef enum {
  FEATURE_F16 = 1 << 0,
  FEATURE_F64 = 1 << 1,
  FEATURE_SUBGROUPS = 1 << 2,
  FEATURE_MATRICES = 1 << 3,
  FEATURE_DOTS = 1 << 4,
  FEATURE_REGISTERS = 1 << 5
} device_feature;

/* By its PCI number. AMD's threads have as many registers as NVIDIA's, but its compiler spills such kernels.
 */
static inline uint32_t features_of_vendor(uint64_t vendor) {
  enum { NVIDIA = 0x10de };
  return vendor == NVIDIA ? FEATURE_REGISTERS : 0;
}

typedef struct module_unit {
  uint32_t format;     /* a driver ignores the formats that it does not know */
  uint32_t needs;      /* device features; a driver loads no unit that needs one which is missing */
  const uint8_t *data; /* verified, aligned to 64 bytes, and followed by a NUL that `size` leaves out */
  size_t size;
} module_unit;

enum { MAX_TENSOR_MAP_RANK = 5 };

/* Tells a kernel's copies how one of its buffers is laid out. From `first_scalar` on, the kernel's scalars
 * give the offset, then each axis's extent, then the stride of each but the first. Offsets and strides are
 * bytes. */
typedef struct module_tensor_map {
  uint32_t buffer, first_scalar;
  uint32_t element_bytes, swizzle_bytes;
  uint32_t rank, box[MAX_TENSOR_MAP_RANK];
} module_tensor_map;

typedef struct module_kernel {
  const char *name;
  uint32_t unit;
  uint32_t threads;                    /* in a workgroup */
  uint32_t buffer_count, scalar_count; /* its arguments, in this order */
  uint64_t offset;                     /* within an image */
  uint64_t shared_bytes;               /* per workgroup */
  uint64_t read_only;                  /* a bit for each buffer that it is known not to write */
  uint32_t cluster;                    /* its workgroups come in groups of so many */
  bool is_persistent;                  /* it does all its work with any number of workgroups up to its grid */
  bool may_start_early;                /* it waits for the kernel before it by itself */
  bool takes_stop_flag;      /* its last scalar becomes the distance in bytes from itself to the run's flag */
  bool reads_scalar_table;   /* it takes the address of its scalars in their place, and has no tensor maps */
  uint32_t tensor_map_count; /* it takes these in place of their scalars, which come last */
  const module_tensor_map *tensor_maps;
} module_kernel;

/* One target's code. It outlives any program loaded from it. */
typedef struct module_code {
  const char *target;
  const module_unit *units;
  const module_kernel *kernels;
  uint32_t unit_count, kernel_count;
  bool has_scalar_tables; /* so it is a model whose runs are steps of generation */
} module_code;

typedef struct device_info {
  char id[24];           /* what selects it: "cpu", "cuda:0". The session fills this in. */
  char name[160];        /* for people */
  char target[64];       /* the --target that suits it best */
  char problem[320];     /* why it cannot be used, or empty */
  char kernel_form[224]; /* where there are several: the forms used so far, or else those to be tried */
  bool is_gpu;
  bool is_left_to_lists;   /* the default list passes it over */
  bool flushes_subnormals; /* of f32, for all that its driver promises */
  uint32_t features;       /* device_feature bits */
  uint32_t level;          /* the driver's own: instruction sets, or a compute capability */
  uint32_t max_threads;    /* in a workgroup; 0 for no limit */
  uint64_t shared_bytes;   /* per workgroup; 0 for no limit */
  uint64_t max_allocation; /* in bytes; 0 for no limit */
  uint64_t identity; /* a checksum of the names and versions of the device and its driver, for caches; or 0 */
} device_info;

typedef struct device_buffer {
  void *handle; /* from `allocate` or from a caller's tensor; NULL is possible for an empty tensor */
  uint64_t offset;
} device_buffer;

/* What stands behind a handle. */
typedef struct buffer_facts {
  const void *owner; /* the allocation that it is a part of; NULL where `start` is an address */
  uint64_t start;    /* within that; it counts towards alignment */
  uint64_t size;     /* 0 where it is not known */
  bool is_read_only, is_write_only; /* to kernels; a copy may still do either */
} buffer_facts;

typedef enum { COMMAND_LAUNCH, COMMAND_COPY } command_kind;

typedef struct device_command {
  command_kind kind;
  uint32_t kernel;
  uint64_t count;               /* workgroups to launch or bytes to copy; never 0 */
  const device_buffer *buffers; /* the kernel's; for a copy, the source and then the destination */
  const int64_t *scalars;
  const uint64_t *sizes; /* of the buffers, in bytes */
  int64_t flops, bytes;  /* that it computes and moves, as an estimate; neither is negative */
} device_command;

/* Each command sees the results of those before it. */
typedef struct command_list {
  const device_command *commands;
  size_t count;
  const int64_t *scalars; /* the commands' own lie in this array, in order */
  uint64_t version;       /* the same as in the queue's previous run only if all the contents are; never 0 */
  const atomic_uchar *stop; /* once this is nonzero, commands may be left out or cut short */
  bool has_sequel; /* the host will make another list before it waits, so this one should start now */
} command_list;

/* How many of the list's scalars a scalar table must hold. */
static inline size_t tabled_scalar_count(const module_code *code, const command_list *list) {
  for (size_t i = list->count; i-- > 0;) {
    const device_command *command = &list->commands[i];
    if (command->kind == COMMAND_LAUNCH && code->kernels[command->kernel].reads_scalar_table)
      return (size_t)(command->scalars - list->scalars) + code->kernels[command->kernel].scalar_count;
  }
  return 0;
}

/* A driver's own queue struct begins with this one. */
typedef struct device_queue {
  int index;           /* of the device; a caller's queue may decide it */
  const void *context; /* a module's queues share a program where this and `index` are equal */
} device_queue;

/* Each driver casts this to a struct of its own. It may outlive the queue that loaded it. */
typedef struct device_program device_program;

typedef struct device_driver {
  const char *kind;           /* as in a device list, and as in a target record's `device` */
  bool uses_host_memory;      /* so nothing is uploaded, and it needs no allocate or release */
  bool handles_are_addresses; /* so a handle counts towards a buffer's alignment */
  uint32_t alignment;         /* in bytes, that kernels assume of every buffer; a power of two */

  /* Fails with TW_NO_DEVICE and the reason where there is no driver or no device. Cheap when repeated. */
  tw_status (*count_devices)(int *out_count, tw_error *out_error);
  /* `out_info` starts zeroed. */
  void (*describe)(int index, device_info *out_info);
  /* How well a target of this kind suits the device: higher is better. 0, with the reason, if it cannot run.
   */
  int (*rate_target)(const device_info *info, const char *target, tw_error *out_error);

  tw_status (*open_queue)(int index, const tw_session_options *options, device_queue **out_queue,
                          tw_error *out_error);
  void (*close_queue)(device_queue *queue);

  /* Where it has set `*out_program`, that must be unloaded even after a failure. */
  tw_status (*load_program)(device_queue *queue, const module_code *code, device_program **out_program,
                            tw_error *out_error);
  void (*unload_program)(device_program *program);
  /* May be NULL. Asked before a variant is chosen over a later one, in case only building it can tell. */
  bool (*accepts_kernel)(device_program *program, uint32_t kernel);
  /* May be NULL, and needs accepts_kernel. Builds each kernel that is marked and has not been built, several
   * at once. If the driver refuses some, it still builds the others, and then fails with TW_UNSUPPORTED. */
  tw_status (*build_kernels)(device_program *program, const bool *is_wanted, const atomic_uchar *stop,
                             tw_error *out_error);

  /* May be NULL. How much more this process can expect to allocate. */
  uint64_t (*free_bytes)(device_queue *queue);
  /* Memory in the program's context. `size` is neither 0 nor over max_allocation. */
  tw_status (*allocate)(device_program *program, uint64_t size, void **out_handle, tw_error *out_error);
  /* May be NULL, and may return NULL. Memory that the host reaches at the same address once the queue has
   * finished, and that stays on the device until it does. It is released like any other. */
  void *(*allocate_shared)(device_queue *queue, uint64_t size);
  void (*release)(device_program *program, void *handle, uint64_t size);
  /* May be NULL. Fails with TW_BAD_INPUT where the queue cannot use a caller's handle. */
  tw_status (*examine)(device_queue *queue, void *handle, buffer_facts *out_facts, tw_error *out_error);
  /* May be NULL. The same for a range of addresses, but asked only when a tensor's range is new. */
  tw_status (*check_addresses)(device_queue *queue, device_buffer first, uint64_t size, tw_error *out_error);
  /* May be NULL. STATUS_BYTES of host memory that kernels reach at the same address, and so need no copy. */
  int32_t *(*status_word)(device_queue *queue);

  /* These four only enqueue, in order. Host memory stays valid until `finish`, and no size is 0. */
  tw_status (*write)(device_queue *queue, device_buffer to, const void *from, uint64_t size,
                     tw_error *out_error);
  tw_status (*read)(device_queue *queue, void *to, device_buffer from, uint64_t size, tw_error *out_error);
  tw_status (*copy)(device_queue *queue, device_buffer to, device_buffer from, uint64_t size,
                    tw_error *out_error);
  /* Where `out_milliseconds` is not NULL, it also waits, and gives the time of each command. */
  tw_status (*run)(device_queue *queue, device_program *program, const command_list *list,
                   double *out_milliseconds, tw_error *out_error);
  /* Waits for all that was enqueued. It is called after a failure too. */
  tw_status (*finish)(device_queue *queue, tw_error *out_error);
} device_driver;

extern const device_driver cpu_driver, cuda_driver, opencl_driver, vulkan_driver;

#endif
