/* The parts of an untrusted PE file that make it a .NET assembly. */
#pragma once

#include "base/cursor.h"
#include "base/vector.h"

#define PDB_GUID_SIZE 16

struct pe_file {
	struct cursor image;
	struct cursor sections;
	uint32_t stamp; /* a time, or a hash of the contents */
	struct cursor metadata;
	struct cursor debug; /* the entries of its debug directory */
};

/* Returns false unless @image is an assembly. It must outlive @file. */
bool pe_file_init(struct pe_file *file, struct cursor image);

/* The PDB_GUID_SIZE bytes that the file's portable PDB must have, or NULL. */
const uint8_t *pe_pdb_guid(const struct pe_file *file);

/* Inflates the PDB that the file holds into the empty @out, if there is one of up to 64 MiB. */
void pe_embedded_pdb(const struct pe_file *file, struct buffer *out);
