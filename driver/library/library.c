#include "driver/library/library.h"

#include "driver/library/library_image.h"
#include "driver/library/library_template.h"
#include "driver/module/json_writer.h"
#include "runtime/dtype.h"
#include "runtime/standalone/template.h"
#include "support/text.h"

#include <inttypes.h>
#include <string.h>
#include <strings.h>

static const char extension[] = ".so";

/* Where ".so" ends the path, or only a version such as ".1.2" follows it. Otherwise NULL. */
static const char *find_extension(const char *path) {
  for (const char *dot = path; (dot = strchr(dot, '.')); dot++) {
    if (strncasecmp(dot, extension, strlen(extension)) != 0) continue;
    const char *version = dot + strlen(extension);
    if (!*version || (*version == '.' && !version[strspn(version, ".0123456789")])) return dot;
  }
  return NULL;
}

bool is_library_path(const char *path) { return find_extension(path) != NULL; }

static bool is_digit(char c) { return c >= '0' && c <= '9'; }
static bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }

/* Each run of other characters becomes one underscore. */
static const char *identifier_from(arena *pool, const char *name, size_t length) {
  text identifier = {.pool = pool};
  for (size_t i = 0, written = 0; i < length; i++) {
    if (!is_letter(name[i]) && !is_digit(name[i]) && name[i] != '_') continue;
    if (identifier.length ? written != i : is_digit(name[i]))
      text_add(&identifier, identifier.length ? "_" : "model_");
    text_append(&identifier, name + i, 1);
    written = i + 1;
  }
  return text_string(&identifier);
}

library_names name_library(arena *pool, const char *path) {
  const char *slash = strrchr(path, '/'), *file = slash ? slash + 1 : path;
  const char *name = strncmp(file, "lib", strlen("lib")) == 0 ? file + strlen("lib") : file;
  const char *prefix = identifier_from(pool, name, (size_t)(find_extension(file) - name));
  if (!*prefix || strlen(prefix) > strlen(TEMPLATE_PREFIX))
    arena_fail(pool, TW_BAD_INPUT, "%s: in libNAME.so, NAME needs from 1 to %zu ASCII letters and digits",
               path, strlen(TEMPLATE_PREFIX));
  if (strcmp(prefix, "tw") == 0 || strncmp(prefix, "tw_", strlen("tw_")) == 0)
    arena_fail(pool, TW_BAD_INPUT,
               "%s: functions that start with tw_ are Tilewright's own; choose another name", path);
  const int stem = (int)(find_extension(path) - path);
  return (library_names){path, arena_format(pool, "%.*s.h", stem, path),
                         arena_format(pool, "%.*s.json", stem, path), file, prefix};
}

/* Every library exports model_infer, so a program that links two must not reach libmodel.so by that name. */
static const char *symbol_prefix(const library_names *names) {
  return strcmp(names->prefix, "model") == 0 ? "tw_model" : names->prefix;
}

/* Nothing in a name can end the comment or the line, or start a trigraph. */
static void add_to_comment(text *out, const char *string) {
  for (; string && *string; string++) {
    const bool is_plain = *string >= ' ' && *string <= '~' && !strchr("*?\\", *string);
    text_append(out, is_plain ? string : "_", 1);
  }
}

static void list_tensors(text *out, const model_signature *signature, const signature_tensors *tensors,
                         const char *role) {
  VEC_FOR_EACH (tensor, tensors) {
    text_format(out, " *   %s[%td]  ", role, tensor - tensors->items);
    add_to_comment(out, tensor->name);
    text_format(out, ": %s [", tensor_dtype_name(tensor->dtype));
    for (int axis = 0; axis < tensor->type->rank; axis++) {
      const expr *size = tensor->type->dims[axis];
      const char *name = signature_name_of(signature, size);
      if (axis) text_add(out, ", ");
      if (expr_is_constant(size))
        text_format(out, "%" PRId64, size->constant);
      else if (name)
        add_to_comment(out, name);
      else
        text_add(out, "?");
    }
    const bool is_shapes = tensor > tensors->items && tensor[-1].kind & VALUE_SEQUENCE;
    text_format(out, "]%s\n", value_kind_remark(tensor[-is_shapes].kind, is_shapes));
  }
}

static const struct {
  const char *comment, *result, *name, *parameters;
} functions[] = {
    {"Optional, and only before the first run or after a shutdown. The options hold for every thread, and\n"
     " * may be NULL. Returns a tw_status, where 0 is success.",
     "int ", "init", "const tw_session_options *options"},
    {"Runs the model in this thread's own session, and returns a tw_status. Each output's dtype, rank and\n"
     " * shape are set. One with NULL data, or still marked TW_TENSOR_SESSION_OWNED, gets the library's "
     "memory,\n"
     " * which lasts until this thread's next run returns or the thread ends.",
     "int ", "infer", "const tw_tensor *inputs, size_t input_count, tw_tensor *outputs, size_t output_count"},
    {"Makes the runs in progress, on every thread, fail soon with TW_CANCELLED. It does not wait.", "void ",
     "cancel", "void"},
    {"The device that this thread runs on, such as \"cpu\" or \"cuda:0\". Empty if none can be used.",
     "const char *", "device", "void"},
    {"The inputs, outputs, dimensions and targets, as JSON.", "const char *", "descriptor", "void"},
    {"This thread's last failure.", "const char *", "error", "void"},
    {"Waits for runs in progress, then frees all sessions and their outputs and joins the library's "
     "threads.\n"
     " * Unloading the library does the same. A later call starts it again.",
     "void ", "shutdown", "void"}};

static void declare_functions(text *out, const library_names *names) {
  for (size_t i = 0; i < COUNT_OF(functions); i++) {
    text_format(out, "/* %s */\nTW_API %s%s_%s(%s)", functions[i].comment, functions[i].result, names->prefix,
                functions[i].name, functions[i].parameters);
    if (symbol_prefix(names) != names->prefix)
      text_format(out, " __asm__(\"%s_%s\")", symbol_prefix(names), functions[i].name);
    text_add(out, ";\n");
  }
}

static text write_header(arena *pool, const library_names *names, const model_signature *signature) {
  text out = {.pool = pool};
  text_add(&out, "/* The model in ");
  add_to_comment(&out, names->file);
  text_add(&out, ", compiled by Tilewright " TW_VERSION ".\n *\n");
  list_tensors(&out, signature, &signature->inputs, "inputs");
  list_tensors(&out, signature, &signature->outputs, "outputs");
  text_format(&out, " */\n#ifndef TILEWRIGHT_MODEL_%s_H\n#define TILEWRIGHT_MODEL_%s_H\n\n%s\n",
              names->prefix, names->prefix, library_declarations());
  text_add(&out, "#ifdef __cplusplus\nextern \"C\" {\n#endif\n\n");
  declare_functions(&out, names);
  text_add(&out, "\n#ifdef __cplusplus\n}\n#endif\n\n#endif\n");
  return out;
}

/* The library's copy of the runtime is code for the compiler's own kind of processor. */
static void check_architecture(arena *pool, const library_names *names, const cJSON *descriptor) {
#ifdef __aarch64__
  const bool is_arm = true;
#else
  const bool is_arm = false;
#endif
  const char *foreign = NULL;
  const cJSON *variant = NULL;
  cJSON_ArrayForEach (variant, json_member(descriptor, "targets")) {
    const char *name = cJSON_GetStringValue(json_member(variant, "name"));
    if (strncmp(name, "cpu:", strlen("cpu:")) != 0) continue;
    if ((strcmp(name, "cpu:neon") == 0) == is_arm) return;
    foreign = name;
  }
  if (foreign)
    arena_fail(pool, TW_UNSUPPORTED,
               "%s: a library is for this machine's architecture, which cannot run %s; write a .twm module",
               names->path, foreign);
}

void write_library(arena *pool, const library_names *names, const model_signature *signature,
                   module_writer *writer) {
  const byte_spans module = module_pieces(writer);
  const byte_span json = module_descriptor_bytes(&module);
  const cJSON *descriptor = json_parse(pool, json);
  if (!descriptor) arena_fail(pool, TW_OUT_OF_MEMORY, "out of memory");
  check_architecture(pool, names, descriptor);
  const text header = write_header(pool, names, signature);
  file_writer *files[] = {file_begin(pool, names->header_path), file_begin(pool, names->descriptor_path),
                          file_begin(pool, names->path)};
  file_append(files[0], header.data, header.length);
  file_append(files[1], json.data, json.size);
  file_append(files[1], "\n", 1);
  const byte_span front = library_front(pool, names->file, symbol_prefix(names), module_size(&module));
  file_append(files[2], front.data, front.size);
  VEC_FOR_EACH (piece, &module) file_append(files[2], piece->data, piece->size);
  file_commit_all(files, COUNT_OF(files));
}
