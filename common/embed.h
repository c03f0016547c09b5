/* Makes a file of the source tree a string in the program. The compiler's dependency tracking does
 * not see the file, so the object needs a rule of its own in its module.am. */
#pragma once

#define EMBED(name, file)                                                     \
    __asm__(".pushsection .rodata\n" #name ": .incbin \"" SOURCE_DIR "/" file \
            "\"\n.byte 0\n.popsection");                                      \
    extern const char(name)[] __attribute__((visibility("hidden")))
