#include "frontend/tensor/scalar.h"

static float_format format_of(data_type dtype) {
  switch (dtype) {
  case DTYPE_E4M3: return E4M3_FORMAT;
  case DTYPE_E4M3_UZ: return (float_format){8, 3, 8, 0x7f, SIGN_ALONE};
  case DTYPE_E5M2: return E5M2_FORMAT;
  case DTYPE_E5M2_UZ: return (float_format){8, 2, 16, 0x7f, SIGN_ALONE};
  /* These three have no NaN, and take -0 for it. */
  case DTYPE_E2M1: return (float_format){4, 1, 1, 0x7, 0x8};
  case DTYPE_E2M3: return (float_format){6, 3, 1, 0x1f, 0x20};
  case DTYPE_E3M2: return (float_format){6, 2, 3, 0x1f, 0x20};
  default: return (float_format){8, 0, 127, 0xfe, 0xff};
  }
}

double real_of_code(data_type dtype, int code) { return real_in_format(format_of(dtype), code); }

static bool has_ops(data_type dtype) { return dtype == DTYPE_E4M3 || dtype == DTYPE_E5M2; }

ir_value *decode_float(builder *t, ir_value *code, data_type from) {
  if (!has_ops(from)) return build_float_decoding(t->b, code, format_of(from));
  return build_cast(t->b, from == DTYPE_E4M3 ? OP_FROM_E4M3 : OP_FROM_E5M2, code, ELEMENT_F32);
}

ir_value *encode_float(builder *t, ir_value *x, data_type to, float_rounding rounding) {
  if (!has_ops(to) || rounding.overflows || x->type->element != ELEMENT_F32)
    return build_float_encoding(t->b, x, format_of(to), rounding);
  return build_cast(t->b, to == DTYPE_E4M3 ? OP_TO_E4M3 : OP_TO_E5M2, x, ELEMENT_I8);
}
