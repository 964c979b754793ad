/* Passes that are loaded from a shared library. A plugin defines `tw_pass_plugin`, and links to nothing:
 *
 *   static const char *run(tw_ir *ir, tw_op *module) { ... return NULL; }
 *   static const tw_pass passes[] = {{"my-pass", "What it does", "one-shot-bufferize", run}};
 *   const tw_plugin tw_pass_plugin = {TW_PLUGIN_VERSION, 1, passes};
 */
#ifndef TILEWRIGHT_PLUGIN_H
#define TILEWRIGHT_PLUGIN_H

#include <stdbool.h>
#include <stdint.h>
#include <tilewright/status.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Rises when tw_ir gains functions, at its end, or a pass sees other ops. A release refuses a plugin of a
 * newer version than its own, or of one that was written for other ops. */
#define TW_PLUGIN_VERSION 2

/* Handles and strings stay valid until the pass returns. Equal types are equal pointers. */
typedef struct tw_op tw_op;
typedef struct tw_value tw_value;
typedef struct tw_type tw_type;

enum {
  TW_EFFECT_READS = 1,     /* memory */
  TW_EFFECT_WRITES = 2,    /* memory */
  TW_EFFECT_MAY_FAULT = 4, /* it must not run where it would not have run */
  TW_EFFECT_PINNED = 8     /* it must stay where it is, as a terminator, an allocation or a barrier must */
};

/* Every call returns to the plugin. A query of a NULL handle, or at a position out of range, gives NULL, 0
 * or false. A call that takes `ir` can fail: then it and all later such calls do nothing and give NULL, and
 * the compilation fails with the cause when the pass returns. */
typedef struct tw_ir tw_ir;
struct tw_ir {
  const char *(*name)(const tw_op *op);     /* such as "arith.addf" */
  const char *(*location)(const tw_op *op); /* the node that it came from, or NULL */
  unsigned (*effects)(const tw_op *op);     /* TW_EFFECT_*, its own and those of the ops in its regions */

  /* A region is one list of ops, with arguments. */
  int (*region_count)(const tw_op *op);
  tw_op *(*first)(const tw_op *op, int region);
  tw_op *(*next)(const tw_op *op);
  tw_op *(*parent)(const tw_op *op);

  /* Each gives NULL after the last. */
  tw_value *(*operand)(const tw_op *op, int position);
  tw_value *(*result)(const tw_op *op, int position);
  tw_value *(*argument)(const tw_op *op, int region, int position);

  tw_op *(*defining_op)(const tw_value *value);              /* NULL for an argument */
  bool (*is_inside)(const tw_value *value, const tw_op *op); /* defined in its regions, at any depth */
  bool (*is_used)(const tw_value *value);
  const tw_type *(*type)(const tw_value *value);

  /* False or NULL unless the attribute is there, and of that kind. */
  bool (*get_int)(const tw_op *op, const char *attribute, int64_t *out_value);
  bool (*get_float)(const tw_op *op, const char *attribute, double *out_value);
  const char *(*get_string)(const tw_op *op, const char *attribute);

  const char *(*type_name)(tw_ir *ir, const tw_type *type); /* as it is printed */
  const tw_type *(*scalar_type)(tw_ir *ir, const char *name);

  /* An op without regions, just before `before` and with its location. A NULL `type` means no result. */
  tw_op *(*create)(tw_ir *ir, tw_op *before, const char *name, tw_value *const *operands, int operand_count,
                   const tw_type *type);
  void (*move_before)(tw_ir *ir, tw_op *op, tw_op *before);
  void (*erase)(tw_ir *ir, tw_op *op); /* take its `next` first */
  void (*set_operand)(tw_ir *ir, tw_op *op, int position, tw_value *value);
  void (*replace_uses)(tw_ir *ir, tw_value *value, tw_value *replacement);
  void (*set_int)(tw_ir *ir, tw_op *op, const char *attribute, int64_t value);
  void (*set_float)(tw_ir *ir, tw_op *op, const char *attribute, double value);
  void (*set_string)(tw_ir *ir, tw_op *op, const char *attribute, const char *value);
};

typedef struct tw_pass {
  const char *name; /* lower-case letters, digits and dashes */
  const char *description;
  /* Where `compile` runs it: after "import", after a built-in pass's first run, or after its Nth, as "cse#2"
   */
  const char *after;
  /* Returns NULL, or why it failed. The module is verified afterwards. Threads that compile at the same time
   * call it at the same time. */
  const char *(*run)(tw_ir *ir, tw_op *module);
} tw_pass;

typedef struct tw_plugin {
  int32_t version; /* TW_PLUGIN_VERSION */
  int32_t pass_count;
  const tw_pass *passes;
} tw_plugin;

extern TW_API const tw_plugin tw_pass_plugin;

#ifdef __cplusplus
}
#endif

#endif
