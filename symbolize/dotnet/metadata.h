/* The tables and heaps of ECMA-335's metadata, in an untrusted assembly or portable PDB. */
#pragma once

#include "base/cursor.h"

#define METADATA_TABLES 64
#define METADATA_MAX_COLUMNS 9

enum metadata_table_number {
	TABLE_TYPES = 0x02,
	TABLE_METHOD_POINTERS = 0x05,
	TABLE_METHODS = 0x06,
	TABLE_NESTED_TYPES = 0x29,
	TABLE_DOCUMENTS = 0x30,
	TABLE_METHOD_LINES = 0x31,
};

struct metadata_table {
	struct cursor rows;
	uint32_t count;
	uint8_t offsets[METADATA_MAX_COLUMNS + 1]; /* the last is the size of a row */
};

struct metadata {
	struct cursor strings;
	struct cursor blobs;
	struct cursor pdb; /* the stream that identifies a PDB */
	struct metadata_table tables[METADATA_TABLES];
};

/* Returns false if @bytes, which must outlive @metadata, are none. It then has no rows. */
bool metadata_init(struct metadata *metadata, struct cursor bytes);

/* Rows count from 1, and columns from 0. Gives 0 for a row that does not exist. */
uint32_t metadata_cell(const struct metadata *metadata, enum metadata_table_number table,
		       uint32_t row, uint32_t column);

/* In a table that is sorted by @column, the last row whose value is at most @value; or 0. */
uint32_t metadata_search(const struct metadata *metadata, enum metadata_table_number table,
			 uint32_t column, uint32_t value);

/* "" if there is none of up to 1,024 bytes. */
const char *metadata_string(const struct metadata *metadata, uint32_t index);

struct cursor metadata_blob(const struct metadata *metadata, uint32_t index);

/* The compressed integers of blobs. */
uint32_t metadata_unsigned(struct cursor *blob);
int32_t metadata_signed(struct cursor *blob);
