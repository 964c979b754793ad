/* The functions that a plugin's pass works through. */
#ifndef DRIVER_PLUGIN_PLUGIN_HOST_H
#define DRIVER_PLUGIN_PLUGIN_HOST_H

#include "midend/ir/ir.h"

#include <tilewright/plugin.h>

/* Fails, once the pass has returned, if it or one of its calls did. */
void run_plugin_pass(const tw_pass *pass, ir_op *module);

#endif
