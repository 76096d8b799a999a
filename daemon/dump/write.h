/* The two forms of a finished dump. */
#pragma once

#include "daemon/dump/dump.h"
#include "daemon/views/terminal.h"

void dump_write_text(const struct dump *dump, const struct terminal *terminal, FILE *out);

/* To standard output. docs/dump.md describes the keys. */
void dump_print_json(const struct dump *dump);
