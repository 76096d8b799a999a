/*
 * The tables in which libjvm describes its own structures, for debuggers. The file has only a part
 * of them: a static constructor fills in the rest, and its stores are followed here. So a build is
 * learnt from its file alone, and no process can forge a layout for others.
 */
#pragma once

#include "symbolize/elf/elf_file.h"

enum java_table {
	JAVA_FIELDS,
	JAVA_TYPES,
	JAVA_CONSTANTS,
	JAVA_TABLES,
};

struct java_entry {
	const char *type;
	const char *field; /* or "" */
	uint64_t value;
};

struct java_tables {
	VECTOR(struct java_entry) entries[JAVA_TABLES];
};

/* What a lookup gives for a name that is missing, or whose value is unknown. */
#define JAVA_MISSING UINT64_MAX

/* @ret starts zeroed, and points into @file. */
void java_tables_read(struct elf_file *file, struct java_tables *ret);
void java_tables_deinit(struct java_tables *tables);

/*
 * A field's offset or a variable's address, a type's size, or a constant. @names is a list of
 * alternatives, separated by spaces, such as "Thread::_stack_base JavaThread::_stack_base".
 */
uint64_t java_tables_find(const struct java_tables *tables, enum java_table table,
			  const char *names);
