#include "tools/cli/wording.h"

#include "driver/module/json_writer.h"
#include "midend/ir/value_kind.h"
#include "runtime/dtype.h"
#include "runtime/introspect.h"
#include "support/hash_map.h"
#include "support/text.h"
#include "tools/model/ports.h"

#include <inttypes.h>
#include <stdio.h>

const char *describe_bytes(arena *pool, double bytes) {
  static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB"};
  size_t unit = 0;
  for (; bytes >= 1024 && unit + 1 < COUNT_OF(units); unit++) bytes /= 1024;
  return arena_format(pool, "%.*f %s", unit ? 1 : 0, bytes, units[unit]);
}

int control_length(const char *at) {
  const uint8_t *bytes = (const uint8_t *)at;
  return bytes[0] == 0xc2 && bytes[1] >= 0x80 && bytes[1] < 0xa0 ? 2 : bytes[0] < ' ' || bytes[0] == 0x7f;
}

typedef char spelling[sizeof "\\x00"];

/* Of one byte, or of a control character. Returns what follows it. */
static const char *spell(const char *at, spelling out) {
  const int length = control_length(at);
  snprintf(out, sizeof(spelling), length ? "\\x%02x" : "%c", (uint8_t)at[length > 1]);
  return at + 1 + (length > 1);
}

const char *printable_name(arena *pool, const char *name) {
  text out = {.pool = pool};
  for (spelling piece; *name; text_add(&out, piece)) name = spell(name, piece);
  return text_string(&out);
}

/* It allocates nothing, since the message may be that memory has run out. */
void print_message(FILE *stream, const char *message) {
  while (*message) {
    size_t plain = 0;
    while (message[plain] == '\n' || !control_length(message + plain)) plain++;
    fwrite(message, 1, plain, stream);
    message += plain;
    spelling piece = "";
    if (*message) message = spell(message, piece);
    fputs(piece, stream);
  }
}

static void print_port(const model *opened, const char *role, const port *p) {
  for (const model_tensor *tensor = p->tensors; tensor <= p->tensors + p->is_sequence; tensor++) {
    printf("  %-6s %s: %s [", role, printable_name(opened->pool, tensor->name),
           tensor_dtype_name(tensor->dtype));
    for (uint32_t i = 0; i < tensor->axes.count; i++) {
      const int64_t axis = tensor->axes.at[i];
      if (i) printf(", ");
      if (axis >= 0)
        printf("%" PRId64, axis);
      else
        printf("%s", axis == AXIS_UNKNOWN
                         ? "?"
                         : printable_name(opened->pool, opened->interface.dims[-1 - axis].name));
    }
    const value_kind kind = p->is_sequence * VALUE_SEQUENCE | p->is_optional * VALUE_OPTIONAL;
    printf("]%s\n", value_kind_remark(kind, tensor > p->tensors));
  }
}

static const module_code *code_of(const model *opened, size_t target) {
  static const module_code none;
  const module_code *code = &none;
  tw_error error;
  if (target < module_target_count(opened->module))
    check_status(opened->pool, module_target_code(opened->module, target, &code, &error), &error);
  return code;
}

/* With their variants. Records that differ only in their scalars are of one kernel. */
static uint32_t count_kernels(const model *opened, const module_code *code) {
  hash_map names = {.pool = opened->pool};
  for (uint32_t i = 0; i < code->kernel_count; i++) map_put_string(&names, code->kernels[i].name, code);
  return (uint32_t)names.count;
}

void model_print(const model *opened) {
  const model_interface *own = &opened->interface;
  const port_list inputs = input_ports(opened), outputs = output_ports(opened);
  VEC_FOR_EACH (p, &inputs) print_port(opened, "input", p);
  VEC_FOR_EACH (p, &outputs) print_port(opened, "output", p);
  for (const model_dim *dim = own->dims; dim < own->dims + own->dim_count; dim++)
    if (dim == own->dims + first_dim_named(own, dim->name))
      printf(dim->max == INT64_MAX ? "  dim    %s: %" PRId64 " or more\n"
                                   : "  dim    %s: %" PRId64 "..%" PRId64 "\n",
             printable_name(opened->pool, dim->name), dim->min, dim->max);
  const cJSON *item = NULL, *assumptions = json_member(opened->descriptor, "assumptions");
  cJSON_ArrayForEach (item, assumptions)
    printf("  assume %s\n", printable_name(opened->pool, descriptor_string(item, "text")));
  size_t position = 0;
  cJSON_ArrayForEach (item, opened->targets) {
    const module_code *code = code_of(opened, position++);
    const uint32_t kernels = count_kernels(opened, code);
    double dispatches = descriptor_number(item, "dispatches"),
           arena_bytes = descriptor_number(item, "arena_bytes");
    printf("  target %s: %s, %u kernel%s in %.0f dispatch%s, %s of weights", descriptor_string(item, "name"),
           descriptor_string(item, "precision"), kernels, kernels == 1 ? "" : "s", dispatches,
           dispatches == 1 ? "" : "es",
           describe_bytes(opened->pool, descriptor_number(item, "weight_bytes")));
    if (arena_bytes >= 0)
      printf(", %s of arena\n", describe_bytes(opened->pool, arena_bytes));
    else
      printf(", an arena sized by each run\n");
    if (code->unit_count && code->units[code->unit_count - 1].format == UNIT_CUBIN)
      printf("    with cubins, which a card of that generation loads without compiling\n");
    const cJSON *reason = NULL;
    cJSON_ArrayForEach (reason, cJSON_GetObjectItem(item, "unused_precisions"))
      printf("    %s went unused: %s\n", reason->string, cJSON_GetStringValue(reason));
  }
}
