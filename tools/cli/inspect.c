#include "driver/module/json_writer.h"
#include "runtime/introspect.h"
#include "support/path.h"
#include "tools/cli/command.h"
#include "tools/cli/join_ptx.h"
#include "tools/cli/report/report.h"
#include "tools/cli/wording.h"

#include <ctype.h>
#include <string.h>

/* An image is left out: its objects hold the same code in a form that tools can read. PTX is joined. */
static const char *const extensions[] = {
    [UNIT_OBJECT] = "o", [UNIT_CUBIN] = "cubin", [UNIT_SPIRV] = "spv", [UNIT_OPENCL_C] = "cl"};

static void write_code(arena *pool, const char *path, const void *data, size_t size, FILE *listing) {
  file_write(pool, path, data, size);
  fprintf(listing, "  wrote  %s\n", path);
}

static void extract_target(arena *pool, const module_code *code, const char *folder, FILE *listing) {
  char *stem = arena_format(pool, "%s", code->target);
  for (char *c = stem; *c; c++)
    if (!isalnum((unsigned char)*c) && *c != '_') *c = '-';
  const text ptx = join_ptx(pool, code);
  if (ptx.length)
    write_code(pool, arena_format(pool, "%s/%s-0.ptx", folder, stem), ptx.data, ptx.length, listing);
  uint32_t written[COUNT_OF(extensions)] = {0};
  for (uint32_t i = 0; i < code->unit_count; i++) {
    const module_unit *unit = &code->units[i];
    if (unit->format >= COUNT_OF(extensions) || !extensions[unit->format]) continue;
    const char *path =
        arena_format(pool, "%s/%s-%u.%s", folder, stem, written[unit->format]++, extensions[unit->format]);
    write_code(pool, path, unit->data, unit->size, listing);
  }
}

enum { SHOWN_BYTES = 100 };

/* The start of some UTF-8, with a space for each character that would control the terminal. */
static void print_briefly(const char *string) {
  const uint8_t *start = (const uint8_t *)string, *at = start;
  for (; *at && (at - start < SHOWN_BYTES || *at >> 6 == 2); at++) {
    const int length = control_length((const char *)at);
    putchar(length ? ' ' : *at);
    at += length > 1;
  }
  if (*at) printf("...");
}

static void print_metadata(arena *pool, const cJSON *object) {
  const cJSON *item = NULL;
  cJSON_ArrayForEach (item, object) {
    if (cJSON_IsObject(item)) print_metadata(pool, item);
    const char *value = cJSON_IsNumber(item) && item->valuedouble != 0
                            ? arena_format(pool, "%.0f", item->valuedouble)
                            : cJSON_GetStringValue(item);
    if (!item->string || !value || !*value) continue;
    printf("  meta   ");
    print_briefly(item->string);
    printf(": ");
    print_briefly(value);
    printf("\n");
  }
}

static void run_inspect(arguments *given) {
  arena *pool = given->pool;
  const char *path = argument_file(given), *folder = argument_value(given, "--extract");
  if (has_extension(path, ".onnx") || has_extension(path, ".mlir"))
    arena_fail(pool, TW_BAD_INPUT, "%s: 'inspect' reads modules; make one with 'tilewright compile'", path);
  const char *report = argument_value(given, "--report"), *profile = argument_value(given, "--profile");
  if (profile && !report) usage_fail(given, "--profile goes with --report FILE.html");
  if (report && (is_same_file(report, path) || (profile && is_same_file(report, profile))))
    usage_fail(given, "--report %s would overwrite a file that it reads", report);
  model opened = model_open(pool, path);
  tw_error error;
  check_status(pool, module_verify(opened.module, &error), &error);
  if (report) write_report(&opened, strrchr(path, '/') ? strrchr(path, '/') + 1 : path, profile, report);
  bool wants_json = argument_value(given, "--json") != NULL;
  const char *json = tw_module_descriptor(opened.module);
  puts(wants_json ? json : path);
  if (!wants_json) {
    model_print(&opened);
    print_metadata(
        pool, json_member(json_parse(pool, (byte_span){(const uint8_t *)json, strlen(json)}), "metadata"));
  }
  if (report) fprintf(wants_json ? stderr : stdout, "  wrote  %s\n", report);
  if (!folder) return;
  file_make_folder(pool, folder);
  for (size_t i = 0; i < module_target_count(opened.module); i++) {
    const module_code *code = NULL;
    check_status(pool, module_target_code(opened.module, i, &code, &error), &error);
    extract_target(pool, code, folder, wants_json ? stderr : stdout);
  }
}

static const flag flags[] = {
    {"--json", NULL, "Print the descriptor", false},
    {"--extract", "DIR", "Write each target's code as .o, .ptx, .cubin, .spv or .cl files", false},
    {"--report", "FILE.html", "Write a page that shows the kernels, the memory plan and the copies", false},
    {"--profile", "FILE.json", "Add times and a roofline to it, from 'bench --profile --json'", false},
    {0}};

const command inspect_command = {
    .name = "inspect",
    .file = "MODULE.twm",
    .summary = "Check a module and describe it, without running any of it",
    .examples = "  tilewright inspect resnet50.twm --json\n"
                "  tilewright inspect resnet50.twm --extract code\n"
                "  tilewright inspect resnet50.twm --report report.html --profile profile.json\n",
    .flags = {flags},
    .run = run_inspect};
