#include "driver/library/library_template.h"

/* The build tells the assembler where to find these. */
__asm__(".pushsection .rodata\n"
        "template_start: .incbin \"liblibrary_template.so\"\n"
        "template_end:\n"
        "declarations: .incbin \"tilewright/status.h\"\n"
        ".byte 10\n"
        ".incbin \"tilewright/tensor.h\"\n"
        ".byte 10\n"
        ".incbin \"tilewright/session_options.h\"\n"
        ".byte 0\n"
        ".popsection");

#pragma GCC visibility push(hidden)
extern const uint8_t template_start[], template_end[];
extern const char declarations[];
#pragma GCC visibility pop

byte_span library_template(void) {
  return (byte_span){template_start, (uintptr_t)template_end - (uintptr_t)template_start};
}

const char *library_declarations(void) { return declarations; }
