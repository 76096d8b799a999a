/*
 * A profile's frames without their addresses and lines. A frame's file is that of its line, so one
 * function may have several variants: its body includes a header, or some of its lines are unknown.
 */
#pragma once

#include "proto/profile/frame_kind.h"
#include "proto/profile/moves.h"

struct variant {
	uint32_t name;	 /* a string of the profile */
	uint32_t file;	 /* among @files; 0 is none */
	uint32_t module; /* among @modules; 0 is none */
	uint32_t start_line;
	bool is_anonymous; /* only its line tells it from others in its file */
	enum frame_kind kind;
};

struct variants {
	VECTOR(struct variant) all;
	struct interner files;	 /* normalized paths */
	struct interner modules; /* base names */
	size_t *starts;		 /* by location, and one more: where its variants are in @numbers */
	struct u32_vector numbers;

	/* enum presence, by variant and by module. Both are NULL unless it is a difference. */
	uint8_t *presences, *module_presences;
	char *moves; /* what moves_find() said; the base's variants have the main side's files */
};

void variants_init(struct variants *variants, const struct profile *profile);
void variants_deinit(struct variants *variants);
