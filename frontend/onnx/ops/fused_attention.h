/* What the attention ops of com.microsoft share. */
#ifndef FRONTEND_ONNX_OPS_FUSED_ATTENTION_H
#define FRONTEND_ONNX_OPS_FUSED_ATTENTION_H

#include "frontend/onnx/node.h"
#include "frontend/tensor/attention.h"

/* With the node's scale, where 0 asks for the usual one, and with no operands or bounds yet. */
attention node_attention(node *n);
const expr *node_head_count(node *n, const char *name);

#endif
