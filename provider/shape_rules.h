/* ONNX Runtime infers no shape after most ops of ai.onnx.ml, and nothing can be compiled without its rank. */
#ifndef PROVIDER_SHAPE_RULES_H
#define PROVIDER_SHAPE_RULES_H

#include "provider/graph.h"

/* Gives the node's results the shapes that its op implies, where they have none. If that needs its first
 * input's, which is still awaited, then so are theirs. Sizes that may be stale become dynamic. */
void apply_shape_rule(arena *pool, const graph_node *node);

/* Older releases take the input of OneHotEncoder for a scalar if it has no shape, and infer onward from that.
 * And a loop's body may declare the sizes of its first turn. */
void forget_false_shapes(const graph *g);

#endif
