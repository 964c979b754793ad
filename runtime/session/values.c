#include "runtime/session/values.h"

#include "runtime/host_memory.h"

bool values_create(const launch_plan *plan, uint32_t dim_count, plan_values *out_values) {
  const size_t total = (size_t)dim_count + plan->variable_count;
  out_values->plan = plan;
  out_values->dim_count = dim_count;
  if (!NEW_ARRAY(out_values->dims, total) || !NEW_ARRAY(out_values->first_mentions, total) ||
      !NEW_ARRAY(out_values->numbers, plan->value_count) ||
      !NEW_ARRAY(out_values->overflows, plan->value_count))
    return false;
  for (size_t i = 0; i < total; i++) out_values->first_mentions[i] = plan->value_count;
  for (uint32_t i = plan->value_count; i-- > 0;) {
    if (plan->values[i].op == VALUE_DIM) out_values->first_mentions[plan->values[i].left] = i;
    if (plan->values[i].op == VALUE_CONSTANT) out_values->numbers[i] = plan->values[i].left;
  }
  return true;
}

void values_free(plan_values *values) {
  free(values->dims);
  free(values->first_mentions);
  free(values->numbers);
  free(values->overflows);
}

bool values_set(plan_values *values, uint32_t dim, int64_t number) {
  if (values->dims[dim] == number) return false;
  values->dims[dim] = number;
  if (values->first_mentions[dim] < values->known_count) values->known_count = values->first_mentions[dim];
  return true;
}

/* False on overflow. */
static bool apply(value_op op, int64_t left, int64_t right, int64_t *out_value) {
  const int64_t divisor = right < 1 ? 1 : right;
  switch (op) {
  case VALUE_ADD: return !__builtin_add_overflow(left, right, out_value);
  case VALUE_MUL: return !__builtin_mul_overflow(left, right, out_value);
  case VALUE_DIV: *out_value = left / divisor - (left % divisor < 0); return true;
  case VALUE_MOD: *out_value = left % divisor + (left % divisor < 0 ? divisor : 0); return true;
  case VALUE_MIN: *out_value = left < right ? left : right; return true;
  default: *out_value = left > right ? left : right; return true;
  }
}

void values_evaluate(plan_values *values, uint32_t count) {
  int64_t *numbers = values->numbers;
  bool *overflows = values->overflows;
  for (uint32_t i = values->known_count; i < count; i++) {
    const plan_value *value = &values->plan->values[i];
    if (value->op == VALUE_DIM)
      numbers[i] = values->dims[value->left];
    else if (value->op != VALUE_CONSTANT)
      overflows[i] = !apply(value->op, numbers[value->left], numbers[value->right], &numbers[i]) ||
                     overflows[value->left] || overflows[value->right];
  }
  if (count > values->known_count) values->known_count = count;
}
