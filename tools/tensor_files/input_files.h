/* A run's tensors, from files. */
#ifndef TOOLS_TENSOR_FILES_INPUT_FILES_H
#define TOOLS_TENSOR_FILES_INPUT_FILES_H

#include "tools/model/inputs.h"

typedef struct file_inputs {
  tensor_list tensors; /* as in blank_inputs */
  int32_t *held;       /* per input, the type in its file if that had to be converted, or 0 */
} file_inputs;

/* Each argument is NAME=FILE, or a file that names its tensors. */
file_inputs read_input_files(const model *opened, const string_list *arguments);
/* Of an ONNX test_data_set folder: returns the arguments for its inputs, and reads its outputs. */
string_list read_test_data(const model *opened, const char *folder, tensor_list *out_expected);

#endif
