/* What the compiler fills in when it makes a model's library from the template; see driver/library/library.c.
 */
#ifndef RUNTIME_STANDALONE_TEMPLATE_H
#define RUNTIME_STANDALONE_TEMPLATE_H

/* The last segment holds this section alone: the module's size as a uint64_t, and the module further on. */
#define TEMPLATE_SECTION ".tw_module"
enum { TEMPLATE_MODULE_OFFSET = 64 };

/* Starts the names that get the model's own, and is as long as that may be. */
#define TEMPLATE_PREFIX "tw_template_prefix_that_gives_way_to_the_name_of_the_library_xxxxxxxxxxxxxxxxxxx"

#endif
