#include "runtime/opencl/api.h"

#include <dlfcn.h>
#include <string.h>

opencl_api cl;

static const struct {
  const char *name;
  size_t offset;
} symbols[] = {
#define LOCATE(result, name, ...) {"cl" #name, offsetof(opencl_api, name)},
    OPENCL_FUNCTIONS(LOCATE)
#undef LOCATE
};

/* The loader is never closed: drivers start threads that outlive their last object. */
tw_status opencl_load_api(tw_error *out_error) {
  void *loader = dlopen("libOpenCL.so.1", RTLD_NOW | RTLD_LOCAL);
  if (!loader) return error_set(out_error, TW_NO_DEVICE, "no OpenCL loader: %s", dlerror());
  for (size_t i = 0; i < sizeof symbols / sizeof symbols[0]; i++) {
    void *address = dlsym(loader, symbols[i].name);
    if (!address) return error_set(out_error, TW_NO_DEVICE, "the OpenCL loader has no %s", symbols[i].name);
    memcpy((char *)&cl + symbols[i].offset, &address, sizeof address);
  }
  cl.CreateProgramWithIL = (cl_program_from_il *)dlsym(loader, "clCreateProgramWithIL");
  cl.GetKernelSubGroupInfo = (cl_subgroup_query *)dlsym(loader, "clGetKernelSubGroupInfo");
  return TW_OK;
}

static const char *describe_code(cl_int code) {
  static const struct {
    cl_int code;
    const char *name;
  } names[] = {{-2, "CL_DEVICE_NOT_AVAILABLE"},
               {-3, "CL_COMPILER_NOT_AVAILABLE"},
               {-4, "CL_MEM_OBJECT_ALLOCATION_FAILURE"},
               {-5, "CL_OUT_OF_RESOURCES"},
               {-6, "CL_OUT_OF_HOST_MEMORY"},
               {-11, "CL_BUILD_PROGRAM_FAILURE"},
               {-30, "CL_INVALID_VALUE"},
               {-33, "CL_INVALID_DEVICE"},
               {-34, "CL_INVALID_CONTEXT"},
               {-36, "CL_INVALID_COMMAND_QUEUE"},
               {-38, "CL_INVALID_MEM_OBJECT"},
               {-42, "CL_INVALID_BINARY"},
               {-45, "CL_INVALID_PROGRAM_EXECUTABLE"},
               {-46, "CL_INVALID_KERNEL_NAME"},
               {-54, "CL_INVALID_WORK_GROUP_SIZE"},
               {-55, "CL_INVALID_WORK_ITEM_SIZE"},
               {-59, "CL_INVALID_OPERATION"},
               {-61, "CL_INVALID_BUFFER_SIZE"},
               {-63, "CL_INVALID_GLOBAL_WORK_SIZE"}};
  for (size_t i = 0; i < sizeof names / sizeof names[0]; i++)
    if (names[i].code == code) return names[i].name;
  return "error";
}

static tw_status status_of(cl_int code) {
  switch (code) {
  case CL_MEM_OBJECT_ALLOCATION_FAILURE:
  case CL_OUT_OF_HOST_MEMORY:
  case CL_INVALID_BUFFER_SIZE: return TW_OUT_OF_MEMORY;
  /* Only a caller's tensor can be no buffer or one of another context, and only its size can overflow a grid.
   */
  case CL_INVALID_MEM_OBJECT:
  case CL_INVALID_CONTEXT:
  case CL_INVALID_GLOBAL_WORK_SIZE: return TW_BAD_INPUT;
  /* A kernel that needs many registers may be allowed fewer threads than the device is. */
  case CL_INVALID_WORK_GROUP_SIZE:
  case CL_INVALID_WORK_ITEM_SIZE: return TW_UNSUPPORTED;
  default: return TW_DEVICE_LOST;
  }
}

tw_status opencl_check(cl_int code, const char *function, tw_error *out_error) {
  if (code == CL_SUCCESS) return TW_OK;
  return error_set(out_error, status_of(code), "%s failed with %s (%d)", function, describe_code(code), code);
}
