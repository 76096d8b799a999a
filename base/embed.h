#pragma once

/*
 * Declares the string @name, which holds the file at @path, and NAME_end. The Makefile must list
 * that file too.
 */
#define EMBED(name, path)                                                                   \
	__asm__(".pushsection .rodata\n.balign 8\n" #name ":\n.incbin \"" path "\"\n" #name \
		"_end:\n.byte 0\n.popsection");                                             \
	extern const char(name)[] __attribute__((visibility("hidden"))),                    \
		name##_end[] __attribute__((visibility("hidden")))
