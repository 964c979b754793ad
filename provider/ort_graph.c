#include "provider/ort_graph.h"

#include "runtime/error.h"

#include <string.h>

const char *ort_value_name(const ort_reader *in, const OrtValueInfo *value) {
  const char *name = "";
  if (value) ORT_CHECK(in, GetValueInfoName, value, &name);
  return name;
}

name_list ort_value_names(const ort_reader *in, const ort_values *values) {
  name_list names = {0};
  VEC_FOR_EACH (value, values) VEC_PUSH(in->pool, &names, ort_value_name(in, *value));
  return names;
}

bool ort_is_constant(const ort_reader *in, const OrtValueInfo *value) {
  bool is_constant = false;
  ORT_CHECK(in, ValueInfo_IsConstantInitializer, value, &is_constant);
  return is_constant;
}

declared_input ort_declaration(const ort_reader *in, const OrtValueInfo *value) {
  declared_input declared = {.name = ort_value_name(in, value)};
  const OrtTypeInfo *type = NULL;
  ONNXType kind = 0;
  if (ort_take_status(in->ort, in->ort->GetValueInfoTypeInfo(value, &type), NULL) || !type) return declared;
  ORT_CHECK(in, GetOnnxTypeFromTypeInfo, type, &kind);
  if (kind != ONNX_TYPE_TENSOR) return declared;
  const OrtTensorTypeAndShapeInfo *tensor = NULL;
  ONNXTensorElementDataType dtype = 0;
  size_t rank = 0;
  ORT_CHECK(in, CastTypeInfoToTensorInfo, type, &tensor);
  ORT_CHECK(in, GetTensorElementType, tensor, &dtype);
  ORT_CHECK(in, GetDimensionsCount, tensor, &rank);
  declared.holds_tensors = true;
  declared.dtype = dtype;
  /* The oldest release describes a tensor of any rank as it does a scalar. */
  declared.has_shape =
      rank || (in->ort->version >= ORT_WITH_HAS_SHAPE && in->ort->TensorTypeAndShape_HasShape(tensor));
  if (!rank) return declared;
  int64_t *sizes = ARENA_NEW(in->pool, int64_t, rank);
  const char **names = ARENA_NEW(in->pool, const char *, rank);
  ORT_CHECK(in, GetDimensions, tensor, sizes, rank);
  ORT_CHECK(in, GetSymbolicDimensions, tensor, names, rank);
  for (size_t axis = 0; axis < rank; axis++)
    VEC_PUSH(in->pool, &declared.dims,
             (declared_dim){.size = sizes[axis], .name = names[axis] && *names[axis] ? names[axis] : NULL});
  return declared;
}

static OrtStatus *read_attribute(const ort_reader *in, const OrtOpAttr *attribute, void *to, size_t *size) {
  OrtOpAttrType type = 0;
  ORT_CHECK(in, OpAttr_GetType, attribute, &type);
  return in->ort->ReadOpAttr(attribute, type, to, *size, size);
}

size_t ort_attribute_size(const ort_reader *in, const OrtOpAttr *attribute) {
  size_t size = 0;
  /* It fails for want of room, and tells how much it needs. */
  ort_take_status(in->ort, read_attribute(in, attribute, NULL, &size), NULL);
  return size;
}

size_t ort_copy_attribute(const ort_reader *in, const OrtOpAttr *attribute, void *to, size_t size) {
  if (size) ort_check(in->ort, in->pool, read_attribute(in, attribute, to, &size));
  return size;
}

byte_span ort_attribute_data(const ort_reader *in, const OrtOpAttr *attribute) {
  const size_t size = ort_attribute_size(in, attribute);
  uint8_t *data = arena_alloc(in->pool, size + 1, 1);
  return (byte_span){data, ort_copy_attribute(in, attribute, data, size)};
}

const OrtOpAttr *ort_find_attribute(const ort_reader *in, const OrtNode *node, const char *name,
                                    OrtOpAttrType type) {
  ort_attributes attributes = {0};
  ORT_LIST(in, &attributes, Node, Attributes, node);
  VEC_FOR_EACH (attribute, &attributes) {
    const char *own_name = NULL;
    OrtOpAttrType own_type = 0;
    ORT_CHECK(in, OpAttr_GetName, *attribute, &own_name);
    if (strcmp(own_name, name) != 0) continue;
    ORT_CHECK(in, OpAttr_GetType, *attribute, &own_type);
    return own_type == type ? *attribute : NULL;
  }
  return NULL;
}

static tw_status read_shape(const ort_api *ort, const OrtTensorTypeAndShapeInfo *info, tw_tensor *out_tensor,
                            tw_error *out_error) {
  ONNXTensorElementDataType dtype = 0;
  size_t rank = 0;
  RETURN_IF_FAILED(ort_take_status(ort, ort->GetTensorElementType(info, &dtype), out_error));
  RETURN_IF_FAILED(ort_take_status(ort, ort->GetDimensionsCount(info, &rank), out_error));
  if (rank > TW_MAX_RANK)
    return error_set(out_error, TW_UNSUPPORTED, "a rank of %zu is over the limit of %d", rank, TW_MAX_RANK);
  out_tensor->dtype = (int32_t)dtype;
  out_tensor->rank = (int32_t)rank;
  return ort_take_status(ort, ort->GetDimensions(info, out_tensor->shape, rank), out_error);
}

tw_status ort_view_tensor(const ort_api *ort, const OrtValue *value, tw_tensor *out_tensor,
                          tw_error *out_error) {
  OrtTensorTypeAndShapeInfo *info = NULL;
  const void *data = NULL;
  RETURN_IF_FAILED(ort_take_status(ort, ort->GetTensorData(value, &data), out_error));
  RETURN_IF_FAILED(ort_take_status(ort, ort->GetTensorTypeAndShape(value, &info), out_error));
  *out_tensor = (tw_tensor){.data = (void *)data};
  const tw_status status = read_shape(ort, info, out_tensor, out_error);
  ort->ReleaseTensorTypeAndShapeInfo(info);
  return status;
}
