#pragma once

/* Declares the string @name, which holds the file at @path. The Makefile must list that too. */
#define EMBED(name, path)                                                  \
	__asm__(".pushsection .rodata\n" #name ":\n.incbin \"" path "\"\n" \
		".byte 0\n.popsection");                                   \
	extern const char(name)[] __attribute__((visibility("hidden")))
