/* An open module. The header, the interface and the plans are verified when it is opened; code and weights
 * when they are first needed. */
#ifndef RUNTIME_MODULE_MODULE_H
#define RUNTIME_MODULE_MODULE_H

#include "runtime/lock.h"
#include "runtime/module/file.h"
#include "runtime/module/plan.h"

typedef struct module_section {
  section_entry entry;
  atomic_bool is_verified;
} module_section;

struct tw_module {
  atomic_int references; /* the caller's, and one per session */
  char *path;            /* NULL for a module in memory */
  const uint8_t *data;
  size_t size;
  module_file *file; /* this or `copy` holds `data`, if the module owns it */
  void *copy;

  module_section *sections;
  uint32_t section_count;
  const char *descriptor;
  model_interface interface;
  launch_plan *plans;
  uint32_t plan_count;

  process_lock programs_lock;
  struct loaded_program *programs;
};

static inline const uint8_t *section_data(const tw_module *module, uint32_t section) {
  return module->data + module->sections[section].entry.offset;
}

tw_status verify_sections(tw_module *module, const uint32_t *sections, uint32_t count, tw_error *out_error);
/* Comes before a session is created or run. */
tw_status secure_module(tw_module *module, tw_error *out_error);

#endif
