/* Demangling can take any time, so untrusted symbols are demangled in the sandbox. */
#pragma once

#include "symbolize/name_list.h"

/* Replaces @out with the name of a C, C++ or Rust @symbol. One that makes no sense is copied. */
void demangle(const char *symbol, enum demangling style, struct buffer *out);

/* The same for Go, whose runtime shows type arguments as [...]. */
void demangle_go(const char *symbol, enum demangling style, struct buffer *out);
