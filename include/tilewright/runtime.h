/* Running compiled modules. Link with -ltilewright_rt.
 *
 * A module is shared between threads. A session belongs to one thread at a time. */
#ifndef TILEWRIGHT_RUNTIME_H
#define TILEWRIGHT_RUNTIME_H

#include <stddef.h>
#include <stdint.h>
#include <tilewright/session_options.h>
#include <tilewright/status.h>
#include <tilewright/tensor.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct tw_module tw_module;
typedef struct tw_session tw_session;

/* A module holds machine code: trust it as you would a shared library. Opening one runs none of it. */
TW_API tw_status tw_module_open(const char *path, tw_module **out_module, tw_error *out_error);
/* The bytes must stay unchanged until the module and its sessions are closed. They are used in place if
 * they are aligned to 64 bytes, and copied otherwise. */
TW_API tw_status tw_module_open_memory(const void *data, size_t size, tw_module **out_module,
                                       tw_error *out_error);
/* The inputs, outputs, dimensions, targets and metadata, as JSON. Valid until the module is closed. */
TW_API const char *tw_module_descriptor(const tw_module *module);
/* Accepts NULL. Sessions that are still open stay usable. */
TW_API void tw_module_close(tw_module *module);

/* Takes the first device in the list that can run the module. `options` may be NULL. */
TW_API tw_status tw_session_create(tw_module *module, const tw_session_options *options,
                                   tw_session **out_session, tw_error *out_error);
/* The device in use, such as "cpu" or "cuda:0". */
TW_API const char *tw_session_device(const tw_session *session);
/* One line, "DEVICE: REASON\n", for each earlier device in the list. Empty if there was none. */
TW_API const char *tw_session_skipped_devices(const tw_session *session);

/* Tensors are in the descriptor's order. Sets each output's dtype, rank and shape, and returns when the
 * outputs are complete. An output with NULL data, or still marked TW_TENSOR_SESSION_OWNED, gets session
 * memory, which stays valid until the next run returns and so can be an input of that run.
 * Inputs are never written, except as `in_place_caches` allows. The session stays usable after any failure
 * but TW_DEVICE_LOST. */
TW_API tw_status tw_session_run(tw_session *session, const tw_tensor *inputs, size_t input_count,
                                tw_tensor *outputs, size_t output_count);
/* Makes the run in progress, if there is one, fail soon with TW_CANCELLED. It does not wait, and any thread
 * or signal handler may call it while the session is open. Accepts NULL. */
TW_API void tw_session_cancel(tw_session *session);
/* Why the latest run failed. Empty if it did not. */
TW_API const char *tw_session_error(const tw_session *session);
/* Accepts NULL. */
TW_API void tw_session_close(tw_session *session);

#ifdef __cplusplus
}
#endif

#endif
