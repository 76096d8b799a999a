/* The records of DWARF call frame information (CFI), in .eh_frame and in .debug_frame. */
#pragma once

#include "base/ranges.h"
#include "symbolize/elf/elf_file.h"

/* A common information entry: what several functions share. */
struct cfi_common {
	struct cursor program;
	uint64_t code_alignment;
	int64_t data_alignment;
	uint64_t return_column;
	uint8_t pointer_encoding;
	bool has_augmentation_data;
	bool is_signal_frame;
};

/* A frame description entry. */
struct cfi_function {
	uint64_t start;
	uint64_t end;
	struct cursor program;
	uint32_t common;
};

struct cfi_records {
	struct elf_section section;
	bool is_eh_frame;
	VECTOR(struct cfi_common) commons;
	VECTOR(struct cfi_function) functions; /* those in executable segments, by address */
};

/* Each skips the records that it cannot read. @records must start zeroed. */
void cfi_records_from_eh_frame(struct cfi_records *records, struct elf_file *file);
void cfi_records_from_debug_frame(struct cfi_records *records, struct elf_file *file);

/* Only those that the index of .eh_frame gives for @addresses, which ascend. It may be none. */
void cfi_records_near(struct cfi_records *records, const struct elf_file *file,
		      const struct u64_vector *addresses);

/* The same for the functions that start in @parts, and the next on each side of a part. */
void cfi_records_in(struct cfi_records *records, const struct elf_file *file,
		    const struct ranges *parts);

/* Keeps only the functions that cfi_records_in() would give. Without @parts it keeps all. */
void cfi_records_keep(struct cfi_records *records, const struct ranges *parts);

/* Whether cfi_records_near() has an index to search. */
bool cfi_has_index(const struct elf_file *file);

void cfi_records_deinit(struct cfi_records *records);

/* Reads a DW_EH_PE-encoded pointer at @cursor, which lies in @section. */
uint64_t cfi_read_pointer(const struct elf_section *section, struct cursor *cursor,
			  uint8_t encoding);
