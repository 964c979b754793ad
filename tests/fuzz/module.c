/* The module reader, and the sizes that a plan computes. No code is loaded or run. */
#include "runtime/module/module.h"

#include "fuzzer.h"
#include "runtime/introspect.h"
#include "runtime/session/values.h"

/* Otherwise nearly every mutation would stop at a checksum, short of the records. */
static void repair_checksums(uint8_t *data, size_t size) {
  file_header *header = (void *)data;
  if (size < sizeof *header) return;
  section_entry entry;
  for (size_t i = 0, at = sizeof *header; i < header->section_count && at + sizeof entry <= size && i < 256;
       i++, at += header->entry_size) {
    memcpy(&entry, data + at, sizeof entry);
    if (entry.offset > size || entry.size > size || section_extent(entry.size) > size - entry.offset)
      continue;
    entry.checksum = module_checksum(data + entry.offset, section_extent(entry.size));
    memcpy(data + at, &entry, sizeof entry);
  }
  const size_t covered = offsetof(file_header, file_size);
  if (header->header_size >= covered && header->header_size <= size)
    header->checksum = module_checksum(data + covered, header->header_size - covered);
}

static void touch_string(const char *string) {
  if (string) touch(string, strlen(string) + 1);
}

static void evaluate_plan(const model_interface *interface, const launch_plan *plan) {
  plan_values values = {0};
  if (values_create(plan, interface->dim_count, &values)) {
    for (uint32_t i = 0; i < interface->dim_count; i++) values_set(&values, i, interface->dims[i].max);
    for (uint32_t i = 0; i < plan->variable_count; i++)
      values_set(&values, interface->dim_count + i, plan->variables[i].min);
    values_evaluate(&values, plan->value_count);
    for (uint32_t i = 0; i < plan->buffer_count; i++) value_of(&values, plan->buffers[i].size);
    for (uint32_t i = 0; i < plan->arena_count; i++) value_of(&values, plan->arenas[i].size);
  }
  values_free(&values);
  for (uint32_t i = 0; i < plan->step_count; i++) touch_string(plan->steps[i].text);
  for (uint32_t i = 0; i < plan->message_count; i++) touch_string(plan->messages[i]);
}

static void visit_module(tw_module *module) {
  tw_error error = {0};
  touch_string(tw_module_descriptor(module));
  for (uint32_t i = 0; i < module->interface.input_count; i++) touch_string(module->interface.inputs[i].name);
  for (size_t i = 0; i < module_target_count(module); i++) {
    const module_code *code = NULL;
    check_refusal(module_target_code(module, i, &code, &error), &error);
    for (uint32_t k = 0; k < code->kernel_count; k++) touch_string(code->kernels[k].name);
    evaluate_plan(&module->interface, &module->plans[i]);
  }
  check_refusal(module_verify(module, &error), &error);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  void *copy = NULL;
  if (posix_memalign(&copy, SECTION_ALIGNMENT, size)) return 0;
  repair_checksums(memcpy(copy, data, size), size);
  tw_module *module = NULL;
  tw_error error = {0};
  check_refusal(tw_module_open_memory(copy, size, &module, &error), &error);
  if (module) visit_module(module);
  tw_module_close(module);
  free(copy);
  return 0;
}

/* Records are made of words, and moving them would only spoil the section table. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed) {
  int64_t word = 0;
  if (size < sizeof word || !draw(&seed, 4)) return LLVMFuzzerMutate(data, size, capacity);
  for (int tries = 0; tries < 64; tries++) {
    uint8_t *at = data + draw(&seed, size / sizeof word) * sizeof word;
    memcpy(&word, at, sizeof word);
    if (word < -64 || word > 1 << 16 || (!word && draw(&seed, 4))) continue; /* text, code or padding */
    word = draw(&seed, 3) ? draw_number(&seed) : word + 1;
    memcpy(at, &word, sizeof word);
    break;
  }
  return size;
}
