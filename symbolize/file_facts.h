/* What the sandboxed reader says about a file. */
#pragma once

#include "base/vector.h"
#include "bpf/rule.h"

#define MAX_BUILD_ID_SIZE 64
#define MAX_CODE_SEGMENTS 16

/* The most that real files have is a few thousand rules and a few million rows. */
#define MAX_FILE_RULES 16384
#define MAX_FILE_ROWS (16UL << 20)

#define MAX_NAME_LENGTH 4096

/* Which file this is. A path never says that, and a build ID can be forged. */
struct file_id {
	uint64_t device;
	uint64_t inode;
	uint64_t size;
	uint64_t modified;
	uint64_t changed;
};

enum rule_source {
	RULES_FROM_EH_FRAME,
	RULES_FROM_DEBUG_FRAME,
	RULES_FROM_GO,
	RULES_FROM_CODE,
	RULES_FROM_FRAME_POINTERS,
	RULE_SOURCES,
};

enum name_source {
	NAMES_FROM_SYMTAB = 1 << 0,
	NAMES_FROM_DYNSYM = 1 << 1,
	NAMES_FROM_GO = 1 << 2,
};

enum file_format {
	FORMAT_UNKNOWN,
	FORMAT_FOREIGN_ELF, /* 32-bit, or for another processor: it has names but no rules */
	FORMAT_NATIVE_ELF,
};

struct code_segment {
	uint64_t offset;
	uint64_t address;
	uint64_t size;
};

struct file_facts {
	uint32_t format;
	uint32_t name_sources;
	uint32_t build_id_size;
	uint32_t segment_count;
	uint8_t build_id[MAX_BUILD_ID_SIZE];
	struct code_segment segments[MAX_CODE_SEGMENTS];

	/* In bytes of code. */
	uint64_t covered[RULE_SOURCES];
	uint64_t unsupported;
	uint64_t uncovered;
};

/* From this file offset to the next row's, the rule with this index applies. */
struct table_row {
	uint32_t offset;
	uint32_t rule;
};

/* Rows ascend from offset 0. Rule 0 says that nothing is known. */
struct unwind_table {
	VECTOR(struct unwind_rule) rules;
	VECTOR(struct table_row) rows;
};

/* File offsets from @start to @end all have this name. */
struct name_range {
	uint64_t start;
	uint64_t end;
	uint64_t function; /* its first address, or 0 if no record gives one */
	uint64_t name;	   /* where in the text it starts; empty without a symbol */
};

/* Ranges ascend and do not overlap. */
struct name_list {
	VECTOR(struct name_range) ranges;
	struct buffer text;
};

void unwind_table_deinit(struct unwind_table *table);
void name_list_deinit(struct name_list *list);

/* The segment that holds file offset @offset, or NULL. */
const struct code_segment *file_facts_segment(const struct file_facts *facts, uint64_t offset);

/* Writes the build ID in hex. */
void file_facts_build_id(const struct file_facts *facts, char text[2 * MAX_BUILD_ID_SIZE + 1]);

/* The range that holds file offset @offset, or NULL. */
const struct name_range *name_list_find(const struct name_list *list, uint64_t offset);

static inline const char *name_list_text(const struct name_list *list,
					 const struct name_range *range)
{
	return (const char *)list->text.items + range->name;
}

/* Adds the ranges of @more that overlap none in @list. */
void name_list_merge(struct name_list *list, const struct name_list *more);

size_t name_list_memory(const struct name_list *list);
