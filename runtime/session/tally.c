/* Works out from an input in host memory what a read would wait for the device to tell. */
#include "runtime/dtype.h"
#include "runtime/session/inputs.h"
#include "runtime/session/session.h"

#include <string.h>

/* Within this range no cast or clamp of the kernels' changes a number. */
enum { MOST_TALLIED = 1 << 30 };

static int64_t element_at(const char *first, uint64_t bytes, uint64_t position) {
  int64_t wide = 0;
  int32_t narrow = 0;
  if (bytes == 1) return first[position] == 0 || first[position] == 1 ? first[position] : -1;
  memcpy(bytes == sizeof wide ? (void *)&wide : &narrow, first + position * bytes, bytes);
  return bytes == sizeof wide ? wide : narrow;
}

static bool is_tallied(int64_t number) { return number >= 0 && number <= MOST_TALLIED; }

bool take_tally(const tw_session *session, const plan_tally *tally, int64_t *out_number) {
  const tw_tensor *input = &session->given[tally->input];
  const uint64_t bytes = tensor_dtype_bytes(input->dtype),
                 count = session->binding.spaces[BUFFER_INPUT][tally->input].size / bytes;
  if (!count || input->memory != TW_MEMORY_HOST || !tensor_is_dense(input)) return false;
  const uint64_t width = tally->sums_rows && input->rank ? (uint64_t)input->shape[input->rank - 1] : 1;
  const char *first = (const char *)input->data + input->byte_offset;
  for (uint64_t row = 0; row < count; row += width) {
    int64_t sum = 0;
    for (uint64_t i = row; i < row + width; i++) {
      const int64_t element = element_at(first, bytes, i);
      if (!is_tallied(element) || !is_tallied(sum += element)) return false;
    }
    if (!is_tallied(sum += tally->offset)) return false;
    if (!row || (sum > *out_number) == tally->takes_greatest) *out_number = sum;
  }
  return true;
}
