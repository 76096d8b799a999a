/* What the sandboxed reader says about a file. */
#pragma once

#include "base/vector.h"
#include "bpf/abi/label_source.h"
#include "symbolize/runtimes/runtime_facts.h"
#include "symbolize/unwind_table.h"

#define MAX_BUILD_ID_SIZE 64
#define BUILD_ID_TEXT_SIZE (2 * MAX_BUILD_ID_SIZE + 1)
#define MAX_LINK_SIZE 256
#define MAX_CODE_SEGMENTS 16

#define MAX_FILE_SIZE (64UL << 30)

/* Which file this is. A path never says that, and a build ID can be forged. */
struct file_id {
	uint64_t device;
	uint64_t inode;
	uint64_t size;
	uint64_t modified;
	uint64_t changed;
	uint64_t owner;
	uint64_t links;
	/* 0 in a file's own id. In a request to read it: a later change time is not to be trusted.
	 */
	uint64_t trusted_until;
};

/* Returns -EINVAL unless @fd is a regular file. *@born is 0 if the file system does not say. */
int file_id_read(int fd, struct file_id *ret, uint64_t *born);

/*
 * Whether the file that had the id @old and has @now holds the same. Renaming or unlinking a file
 * changes its id, but not what it holds. A writer that restores the modification time looks like a
 * rename, so a caller that must exclude it sets @old->trusted_until.
 */
static inline bool file_id_same_content(const struct file_id *old, const struct file_id *now)
{
	if (old->trusted_until && now->links && now->changed != old->changed &&
	    now->changed > old->trusted_until)
		return false;
	return old->device == now->device && old->inode == now->inode && old->size == now->size &&
	       old->modified == now->modified;
}

/* A descriptor that may be O_PATH, or -1, and what it stood for when it was opened. */
struct open_file {
	int fd;
	struct file_id id;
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
	NAMES_FROM_MINI_DEBUG = 1 << 3,
	NAMES_FROM_DWARF = 1 << 4,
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

struct build_id {
	uint32_t size;			  /* 0 if there is none */
	uint8_t bytes[MAX_BUILD_ID_SIZE]; /* zeros after the size */
};

/* How a file refers to one that holds its debug information. */
struct debug_link {
	struct build_id build_id;
	uint32_t checksum; /* CRC-32 of the whole file; only from .gnu_debuglink */
	char path[MAX_LINK_SIZE];
};

struct file_facts {
	uint32_t format;
	uint32_t is_assembly; /* of .NET. It has no format, and its code counts as generated */
	uint32_t name_sources;
	uint32_t segment_count;
	struct build_id build_id;
	struct debug_link debug_file;
	struct debug_link shared_file; /* what dwz has moved out of this file's DWARF */
	struct code_segment segments[MAX_CODE_SEGMENTS];
	uint64_t loader_slot; /* the address of DT_DEBUG's value, or 0 */
	struct runtime_facts interpreter;
	struct label_source labels;

	/* In bytes of code, and only with a whole table. */
	uint64_t covered[RULE_SOURCES];
	uint64_t unsupported;
	uint64_t uncovered;
};

/* The segment that holds file offset @offset, or NULL. */
const struct code_segment *file_facts_segment(const struct file_facts *facts, uint64_t offset);

/* Writes the build ID in hex. */
void build_id_format(const struct build_id *id, char text[BUILD_ID_TEXT_SIZE]);

/* Makes a reader's answer safe to use. Returns false if it is malformed. */
bool file_facts_check(struct file_facts *facts);
