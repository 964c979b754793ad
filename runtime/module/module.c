#include "runtime/module/module.h"

#include "runtime/host_memory.h"
#include "runtime/introspect.h"
#include "runtime/module/program.h"

#include <inttypes.h>
#include <string.h>

static tw_status name_module(const tw_module *module, tw_status status, tw_error *error) {
  return module->path ? error_add_context(error, status, "%s", module->path) : status;
}

static tw_status fail_damaged(tw_error *out_error, const char *cause) {
  return error_set(out_error, TW_BAD_INPUT, "the module is damaged: %s", cause);
}

static tw_status verify_section(tw_module *module, uint32_t index, tw_error *out_error) {
  static const char *const names[] = {"a section",     "the descriptor", "the interface",
                                      "a launch plan", "its code",       "a weight"};
  module_section *section = &module->sections[index];
  if (atomic_load(&section->is_verified)) return TW_OK;
  uint64_t extent = section_extent(section->entry.size);
  RETURN_IF_FAILED(
      module_file_fetch(module->file, section->entry.offset, extent, &section->entry.checksum, out_error));
  if (module_checksum(section_data(module, index), extent) != section->entry.checksum)
    return error_set(out_error, TW_BAD_INPUT, "the module is damaged: the checksum of %s does not match",
                     names[section->entry.kind <= SECTION_WEIGHT ? section->entry.kind : 0]);
  const bool is_text = section->entry.kind == SECTION_DESCRIPTOR || section->entry.kind == SECTION_CODE;
  if (is_text && section_data(module, index)[section->entry.size])
    return fail_damaged(out_error, "a section lacks its padding");
  atomic_store(&section->is_verified, true);
  return TW_OK;
}

tw_status secure_module(tw_module *module, tw_error *out_error) {
  return name_module(module, module_file_secure(module->file, out_error), out_error);
}

tw_status verify_sections(tw_module *module, const uint32_t *sections, uint32_t count, tw_error *out_error) {
  for (uint32_t i = 0; i < count; i++)
    RETURN_IF_FAILED(name_module(module, verify_section(module, sections[i], out_error), out_error));
  return TW_OK;
}

static tw_status read_header(const tw_module *module, file_header *header, tw_error *out_error) {
  size_t magic_size = module->size < sizeof header->magic ? module->size : sizeof header->magic;
  if (!module->size) return error_set(out_error, TW_BAD_INPUT, "not a Tilewright module: it is empty");
  RETURN_IF_FAILED(module_file_fetch(module->file, 0, sizeof *header, NULL, out_error));
  if (memcmp(module->data, MODULE_MAGIC, magic_size) != 0)
    return error_set(out_error, TW_BAD_INPUT, "not a Tilewright module; `tilewright compile` makes one");
  if (module->size < sizeof *header) return error_set(out_error, TW_BAD_INPUT, "the module is truncated");
  memcpy(header, module->data, sizeof *header);
  if (header->format_version > MODULE_FORMAT_VERSION)
    return error_set(out_error, TW_UNSUPPORTED,
                     "the module has format version %u, and this release reads up to version %d: "
                     "upgrade Tilewright, or compile the model again",
                     header->format_version, MODULE_FORMAT_VERSION);
  if (header->file_size > module->size)
    return error_set(out_error, TW_BAD_INPUT, "the module is truncated: it has %zu of %" PRIu64 " bytes",
                     module->size, header->file_size);
  const size_t covered = offsetof(file_header, file_size);
  if (header->header_size <= header->file_size)
    RETURN_IF_FAILED(module_file_fetch(module->file, 0, header->header_size, NULL, out_error));
  if (!header->format_version || header->header_size > header->file_size ||
      header->entry_size < sizeof(section_entry) ||
      sizeof *header + (uint64_t)header->section_count * header->entry_size > header->header_size ||
      module_checksum(module->data + covered, header->header_size - covered) != header->checksum)
    return fail_damaged(out_error, "its header does not match its checksum");
  return TW_OK;
}

static tw_status read_section_table(tw_module *module, tw_error *out_error) {
  file_header header = {0};
  RETURN_IF_FAILED(read_header(module, &header, out_error));
  if (!NEW_ARRAY(module->sections, header.section_count)) return error_out_of_memory(out_error);
  module->section_count = header.section_count;
  for (size_t i = 0; i < header.section_count; i++) {
    section_entry *entry = &module->sections[i].entry;
    memcpy(entry, module->data + sizeof header + i * header.entry_size, sizeof *entry);
    if (entry->offset % SECTION_ALIGNMENT || entry->offset > header.file_size ||
        entry->size > header.file_size || section_extent(entry->size) > header.file_size - entry->offset)
      return fail_damaged(out_error, "a section lies outside it");
    if (!(entry->kind & TAG_OPTIONAL) && (!entry->kind || entry->kind > SECTION_WEIGHT))
      return error_set(out_error, TW_UNSUPPORTED,
                       "the module needs a newer release: it has a section of kind %" PRIu64, entry->kind);
  }
  return TW_OK;
}

static uint32_t count_sections(const tw_module *module, section_kind kind, uint32_t *out_last) {
  uint32_t count = 0;
  for (uint32_t i = 0; i < module->section_count; i++) {
    if (module->sections[i].entry.kind != kind) continue;
    *out_last = i;
    count++;
  }
  return count;
}

static record_reader records_of(const tw_module *module, uint32_t section) {
  const int64_t *words = (const void *)section_data(module, section);
  return (record_reader){.at = words, .end = words + module->sections[section].entry.size / sizeof *words};
}

static tw_status read_module(tw_module *module, tw_error *out_error) {
  RETURN_IF_FAILED(read_section_table(module, out_error));
  uint32_t descriptor = 0, interface = 0, last_plan = 0;
  uint32_t plan_count = count_sections(module, SECTION_PLAN, &last_plan);
  if (count_sections(module, SECTION_DESCRIPTOR, &descriptor) != 1 ||
      count_sections(module, SECTION_INTERFACE, &interface) != 1 || !plan_count)
    return fail_damaged(out_error, "a section is missing");
  RETURN_IF_FAILED(verify_section(module, descriptor, out_error));
  module->descriptor = (const char *)section_data(module, descriptor);
  RETURN_IF_FAILED(verify_section(module, interface, out_error));
  RETURN_IF_FAILED(read_interface(records_of(module, interface), &module->interface, out_error));
  if (!NEW_ARRAY(module->plans, plan_count)) return error_out_of_memory(out_error);
  for (uint32_t i = 0; i <= last_plan; i++) {
    if (module->sections[i].entry.kind != SECTION_PLAN) continue;
    RETURN_IF_FAILED(verify_section(module, i, out_error));
    RETURN_IF_FAILED(
        read_plan(module, records_of(module, i), &module->plans[module->plan_count++], out_error));
  }
  return TW_OK;
}

static tw_status open_file(tw_module *module, const char *path, tw_error *out_error) {
  module->path = strdup(path);
  if (!module->path) return error_out_of_memory(out_error);
  return module_file_open(path, &module->file, &module->data, &module->size, out_error);
}

static tw_status borrow_memory(tw_module *module, const void *data, size_t size, tw_error *out_error) {
  module->data = data;
  module->size = size;
  if ((uintptr_t)data % SECTION_ALIGNMENT == 0) return TW_OK;
  module->copy = host_allocate(size);
  if (!module->copy) return error_out_of_memory(out_error);
  module->data = memcpy(module->copy, data, size);
  return TW_OK;
}

static tw_status open_module(const char *path, const void *data, size_t size, tw_module **out_module,
                             tw_error *out_error) {
  if (out_module) *out_module = NULL;
  if (!out_module || (!path && !data))
    return error_set(out_error, TW_BAD_INPUT, "cannot open a module: an argument is NULL");
  tw_module *module = calloc(1, sizeof *module);
  if (!module) return error_out_of_memory(out_error);
  atomic_init(&module->references, 1);
  tw_status status = path ? open_file(module, path, out_error) : borrow_memory(module, data, size, out_error);
  if (status == TW_OK) status = read_module(module, out_error);
  if (name_module(module, status, out_error) == TW_OK)
    *out_module = module;
  else
    tw_module_close(module);
  return status;
}

tw_status tw_module_open(const char *path, tw_module **out_module, tw_error *out_error) {
  return open_module(path, NULL, 0, out_module, out_error);
}

tw_status tw_module_open_memory(const void *data, size_t size, tw_module **out_module, tw_error *out_error) {
  return open_module(NULL, data, size, out_module, out_error);
}

const char *tw_module_descriptor(const tw_module *module) {
  return module && module_file_secure(module->file, NULL) == TW_OK ? module->descriptor : "";
}

void tw_module_close(tw_module *module) {
  if (!module || atomic_fetch_sub(&module->references, 1) != 1) return;
  unload_programs(module);
  for (uint32_t i = 0; i < module->plan_count; i++) free_plan(&module->plans[i]);
  free(module->plans);
  free_interface(&module->interface);
  module_file_close(module->file); /* its thread reads the sections' checksums */
  free(module->sections);
  host_release(module->copy, module->size);
  free(module->path);
  free(module);
}

size_t module_target_count(const tw_module *module) { return module->plan_count; }

tw_status module_target_code(tw_module *module, size_t target, const module_code **out_code,
                             tw_error *out_error) {
  const launch_plan *plan = &module->plans[target];
  *out_code = &plan->code;
  return verify_sections(module, plan->unit_sections, plan->code.unit_count, out_error);
}

tw_status module_verify(tw_module *module, tw_error *out_error) {
  for (uint32_t i = 0; i < module->section_count; i++)
    RETURN_IF_FAILED(verify_sections(module, &i, 1, out_error));
  return TW_OK;
}
