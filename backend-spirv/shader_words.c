/* Words of narrow elements (words.c), in SPIR-V. */
#include "backend-spirv/translator.h"

static spirv_id fields_type(translator *t, ir_element element) {
  return spirv_vector_type(t->module, register_type(t, element), word_lanes(element));
}

void translate_split_word(void *writer, scalar word, ir_element element, scalar *out_lanes) {
  translator *t = writer;
  spirv_id fields = spirv_value(t->module, SpvOpBitcast, fields_type(t, element), WORDS(word.id));
  for (int i = 0; i < word_lanes(element); i++)
    out_lanes[i].id =
        spirv_value(t->module, SpvOpCompositeExtract, register_type(t, element), WORDS(fields, i));
}

scalar translate_join_word(void *writer, ir_element element, const scalar *lanes) {
  translator *t = writer;
  spirv_id fields = spirv_value(t->module, SpvOpCompositeConstruct, fields_type(t, element), NULL, 0);
  for (int i = 0; i < word_lanes(element); i++) spirv_append(t->module, WORDS(lanes[i].id));
  return (scalar){.id = spirv_value(t->module, SpvOpBitcast, spirv_int_type(t->module, 32), WORDS(fields))};
}

scalar translate_word_or_zero(void *writer, scalar condition, scalar word) {
  spirv_module *m = ((translator *)writer)->module;
  spirv_id zero = spirv_int(m, 32, 0);
  return (scalar){.id =
                      spirv_value(m, SpvOpSelect, spirv_int_type(m, 32), WORDS(condition.id, word.id, zero))};
}

spirv_id word_of(translator *t, const ir_value *value) {
  const scalar *lanes = lanes_of(&t->values, value);
  return value->type->lanes > 1 ? pack_word(&t->values, value->type->element, lanes).id : lanes->id;
}

void translate_pair_fma(translator *t, const ir_op *op) {
  spirv_module *m = t->module;
  if (!is_shader(t) || op->results[0]->type->element != ELEMENT_F16)
    ir_fail(op, TW_UNSUPPORTED, "'%s' has no such SPIR-V form", ir_op_name(op));
  spirv_id type = spirv_vector_type(m, spirv_float_type(m, 16), 2), x[3];
  for (int i = 0; i < 3; i++) x[i] = spirv_value(m, SpvOpBitcast, type, WORDS(word_of(t, ir_operand(op, i))));
  spirv_id pair =
      spirv_value(m, SpvOpExtInst, type, WORDS(m->math_instructions, GLSLstd450Fma, x[0], x[1], x[2]));
  spirv_emit(m, SECTION_DECORATIONS, SpvOpDecorate, WORDS(pair, SpvDecorationNoContraction));
  unpack_word(&t->values, (scalar){.id = spirv_value(m, SpvOpBitcast, spirv_int_type(m, 32), WORDS(pair))},
              ELEMENT_F16, define_lanes(&t->values, op->results[0]));
}
