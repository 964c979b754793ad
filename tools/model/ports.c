#include "tools/model/ports.h"

#include "driver/module/json_writer.h"
#include "runtime/dtype.h"

#include <string.h>

static port_list find_ports(const model *opened, const char *key, const model_tensor *tensors, size_t count) {
  port_list ports = {0};
  const cJSON *entry = cJSON_GetArrayItem(json_member(opened->descriptor, key), 0);
  for (size_t i = 0; i < count; i++, entry = entry ? entry->next : NULL) {
    if (ports.count && ports.items[ports.count - 1].position + ports.items[ports.count - 1].is_sequence == i)
      continue;
    const port p = {&tensors[i], i, cJSON_IsTrue(json_member(entry, "sequence")),
                    cJSON_IsTrue(json_member(entry, "optional")), json_member(entry, "item_shape")};
    if (p.is_sequence && (i + 1 == count || tensors[i + 1].axes.count != 2U + p.is_optional))
      arena_fail(opened->pool, TW_BAD_INPUT, "%s: its descriptor does not match it", opened->request.path);
    VEC_PUSH(opened->pool, &ports, p);
  }
  return ports;
}

port_list input_ports(const model *opened) {
  return find_ports(opened, "inputs", opened->interface.inputs, opened->interface.input_count);
}

port_list output_ports(const model *opened) {
  return find_ports(opened, "outputs", opened->interface.outputs, opened->interface.output_count);
}

const port *find_port(const port_list *ports, const char *name) {
  VEC_FOR_EACH (each, ports)
    if (strcmp(each->tensors->name, name) == 0) return each;
  return NULL;
}

static tw_tensor absent_tensor(const model_tensor *declared) {
  tw_tensor empty = {.dtype = declared->dtype, .rank = (int32_t)declared->axes.count};
  for (int axis = 1; axis < empty.rank; axis++)
    empty.shape[axis] = declared->axes.at[axis] > 0 ? declared->axes.at[axis] : 0;
  return empty;
}

static tw_tensor join_elements(arena *pool, const port *p, const tensor_list *items, const char *source) {
  tw_tensor elements = items->count ? items->items[0].tensor : (tw_tensor){.dtype = p->tensors->dtype};
  size_t size = 0;
  VEC_FOR_EACH (item, items) {
    if (item->tensor.dtype != elements.dtype)
      arena_fail(pool, TW_BAD_INPUT, "the items of '%s' must have one type, but %s holds %s and %s",
                 p->tensors->name, source, tensor_dtype_name(elements.dtype),
                 tensor_dtype_name(item->tensor.dtype));
    size += tensor_bytes(&item->tensor).size;
  }
  uint8_t *next = elements.data = arena_alloc(pool, size, 1);
  VEC_FOR_EACH (item, items) {
    const byte_span bytes = tensor_bytes(&item->tensor);
    memcpy(next, bytes.data, bytes.size);
    next += bytes.size;
  }
  elements.byte_offset = 0;
  elements.rank = 1;
  elements.shape[0] = (int64_t)(size / tensor_dtype_bytes(elements.dtype));
  return elements;
}

static tw_tensor list_shapes(arena *pool, const port *p, const tensor_list *items) {
  const int64_t declared = p->tensors[1].axes.at[1 + p->is_optional];
  int64_t width = declared > 0 && declared <= TW_MAX_RANK ? declared : 0;
  VEC_FOR_EACH (item, items)
    if (item->tensor.rank > width) width = item->tensor.rank;
  int64_t *cell = ARENA_NEW(pool, int64_t, items->count * (size_t)width);
  const tw_tensor shapes = {cell, .dtype = TW_INT64, .rank = 2, .shape = {(int64_t)items->count, width}};
  VEC_FOR_EACH (item, items)
    for (int axis = 0; axis < width; axis++)
      *cell++ = axis < item->tensor.rank ? item->tensor.shape[axis] : -1;
  return shapes;
}

static tw_tensor present_tensor(arena *pool, tw_tensor tensor, const char *source) {
  if (tensor.rank == TW_MAX_RANK)
    arena_fail(pool, TW_BAD_INPUT, "%s has too many axes for an optional", source);
  memmove(tensor.shape + 1, tensor.shape, (size_t)tensor.rank++ * sizeof *tensor.shape);
  tensor.shape[0] = 1;
  return tensor;
}

tensor_list pack_value(arena *pool, const port *p, const port_value *value, const char *source) {
  static const char *const forms[] = {"one tensor", "a list", "no value"};
  const bool is_absent = value->form == GIVEN_NOTHING;
  if (is_absent ? !p->is_optional : p->is_sequence != (value->form == GIVEN_LIST))
    arena_fail(pool, TW_BAD_INPUT, "'%s' is %s, but %s holds %s", p->tensors->name,
               p->is_sequence ? "a sequence" : "a tensor", source, forms[value->form]);
  tensor_list tensors = {0};
  for (int i = 0; i <= p->is_sequence; i++) {
    tw_tensor tensor = is_absent         ? absent_tensor(&p->tensors[i])
                       : !p->is_sequence ? value->items.items[0].tensor
                       : i               ? list_shapes(pool, p, &value->items)
                                         : join_elements(pool, p, &value->items, source);
    if (p->is_optional && !is_absent) tensor = present_tensor(pool, tensor, source);
    VEC_PUSH(pool, &tensors, (named_tensor){p->tensors[i].name, tensor});
  }
  return tensors;
}
