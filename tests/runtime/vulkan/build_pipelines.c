/* Has the first Vulkan device's driver build each kernel that it could take, of the module's best target for
 * it, and runs none. So the device need not exist. */
#include "runtime/module/module.h"
#include "runtime/vulkan/program.h"

#include <stdio.h>

static tw_status build_all(device_queue *queue, const module_code *code, uint32_t features,
                           tw_error *out_error) {
  device_program *program = NULL;
  RETURN_IF_FAILED(vulkan_load_program(queue, code, &program, out_error));
  for (uint32_t i = 0; i < code->kernel_count; i++) {
    if (code->units[code->kernels[i].unit].needs & ~features) continue;
    VkPipeline pipeline = NULL;
    fprintf(stderr, "building %s of %s\n", code->kernels[i].name, code->target);
    RETURN_IF_FAILED(find_pipeline((vulkan_program *)program, i, &pipeline, out_error));
  }
  return TW_OK;
}

static tw_status build_module(const char *path, tw_error *out_error) {
  tw_module *module = NULL;
  vulkan_context *context = NULL;
  int count = 0;
  RETURN_IF_FAILED(tw_module_open(path, &module, out_error));
  RETURN_IF_FAILED(vulkan_count_devices(&count, out_error));
  RETURN_IF_FAILED(acquire_context(0, &context, out_error));
  for (const launch_plan *plan = module->plans; plan < module->plans + module->plan_count; plan++)
    if (vulkan_rate_target(&context->device->info, plan->code.target, out_error))
      return build_all(&(device_queue){0, context}, &plan->code, context->device->info.features, out_error);
  return TW_NO_DEVICE;
}

int main(int argument_count, char **arguments) {
  tw_error error = {.message = "usage: runtime-vulkan_build_pipelines MODULE"};
  if (argument_count == 2 && build_module(arguments[1], &error) == TW_OK) return 0;
  fprintf(stderr, "error: %s\n", error.message);
  return 1;
}
