/* Status codes and error messages, shared by the compiler and the runtime. */
#ifndef TILEWRIGHT_STATUS_H
#define TILEWRIGHT_STATUS_H

#if defined(__GNUC__)
#define TW_API __attribute__((visibility("default")))
#else
#define TW_API
#endif

typedef enum tw_status {
  TW_OK = 0,
  TW_BAD_INPUT = 1,        /* a model, module, option or tensor is wrong */
  TW_BUFFER_TOO_SMALL = 2, /* a caller's output buffer; the needed shape has been set */
  TW_OUT_OF_MEMORY = 3,
  TW_NO_DEVICE = 4,   /* no device in the list can run the module */
  TW_DEVICE_LOST = 5, /* a driver call failed; close the session */
  TW_UNSUPPORTED = 6, /* valid input that this release cannot handle */
  TW_IO_ERROR = 7,
  TW_INTERNAL_ERROR = 8,
  TW_CANCELLED = 9
} tw_status;

#define TW_MAX_MESSAGE 2044

/* Filled by a call that fails. Every function accepts NULL in its place. */
typedef struct tw_error {
  tw_status status;
  char message[TW_MAX_MESSAGE];
} tw_error;

#endif
