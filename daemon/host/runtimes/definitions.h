/*
 * What the keys of interpreted frames stand for. The kernel side sends a function's definition when
 * it first meets it, so names need neither the process nor its files. Only the outline of a script
 * that was not sent has to be read from the process, and a member's name from its file.
 */
#pragma once

#include "daemon/common/counters.h"
#include "daemon/host/runtimes/definition_set.h"
#include "daemon/host/runtimes/members.h"
#include "daemon/host/runtimes/outlines.h"
#include "daemon/host/runtimes/pieces.h"

/* A script whose source did not come with its definition. */
struct unread_script {
	uint64_t key;
	struct script_place place;
	char *file;
	bool is_being_read;
};

struct definitions {
	size_t memory_limit;
	struct counters *counters;
	uint64_t *defined; /* the kernel side's record of what it has sent */
	VECTOR(struct raw_definition) by_cpu;

	/* When the newer is full or old, the older goes, and all that is in use comes again. */
	struct definition_set newer, older;
	uint64_t rotations;
	uint64_t replacements; /* grows when a function that was defined is defined again */
	uint64_t rotate_at;    /* or 0 */
	/*
	 * The host clears this at the end of each turn, when the samples that came meanwhile are
	 * named.
	 */
	bool has_rotated;

	struct unread_members members;
	VECTOR(struct unread_script) unread;
	VECTOR(struct raw_definition) deferred; /* until their scripts are read */
	size_t deferred_memory;
	struct outlines outlines;
	uint64_t scans_until; /* the moment up to which the scans of sources have used the allowance
			       */

	struct function_text text;
	struct buffer scratch;
};

/* Valid until the next piece is taken. */
struct interpreted_place {
	uint64_t serial; /* of its function; never the same for another */
	const char *name;
	const char *file;
	uint32_t first_line;
	uint32_t line; /* or 0 */
};

void definitions_deinit(struct definitions *definitions);

void definitions_take(struct definitions *definitions, uint32_t cpu,
		      const struct function_piece *piece);

/*
 * Ends the wait for an unread script, if that is still awaited. @outline is as in outline_pack(). A
 * script without lines is read again in the next generation.
 */
void definitions_take_outline(struct definitions *definitions, uint64_t key, struct cursor outline);

/* Ends the wait of @member, and frees it. Without @text, its runtime's describer names it. */
void definitions_name_member(struct definitions *definitions, struct unread_member *member,
			     struct function_text *text);

/* Gives the functions that wait for a script their names now. Their lines may still come. */
void definitions_name_deferred(struct definitions *definitions);

/* Whether a source of @size may be read and scanned. If so, it counts against the allowance. */
bool definitions_allow_scan(struct definitions *definitions, uint64_t size, uint64_t now);

/* Has the kernel side send each function's definition again when it next meets it. */
void definitions_ask_again(struct definitions *definitions);

/* Lets go of what is no longer in use. Call it about once a second. */
void definitions_periodic(struct definitions *definitions, uint64_t now);

/* Searches both generations. */
struct definition definitions_get(const struct definitions *definitions, uint64_t key,
				  enum meaning meaning);

/* Returns false if the key has no definition. */
bool definitions_find(const struct definitions *definitions, uint64_t key, uint32_t position,
		      struct interpreted_place *ret);
