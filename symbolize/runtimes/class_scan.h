/*
 * Finds the methods of classes in JavaScript's source. V8 keeps no link from a method to its class.
 * The scan only tells code from text, and matches brackets.
 */
#pragma once

#include <stdbool.h>

#include "base/vector.h"

/* Past these, methods have no class. */
#define MAX_CLASS_MEMBERS 65536
#define MAX_CLASS_NAMES_SIZE (256 * KIB)
#define MAX_CLASS_NAME_LENGTH 128
#define MAX_BRACKET_DEPTH 4096

/* A parenthesis that opens directly in the body of a class. A method starts at its parameters. */
struct class_member {
	uint32_t position;
	uint32_t name; /* the offset of its class's name, which ends with a zero */
};

enum scan_place {
	IN_CODE,
	IN_WORD,
	AFTER_SLASH,
	IN_LINE_COMMENT,
	IN_BLOCK_COMMENT,
	IN_STRING,
	IN_TEMPLATE,
	IN_PATTERN,
	IN_PATTERN_SET,
};

enum class_head {
	HEAD_NONE,
	HEAD_BEGUN, /* the last word was "class" */
	HEAD_NAMED,
};

struct scan_word {
	uint32_t length;
	uint16_t characters[MAX_CLASS_NAME_LENGTH];
};

/* It starts zeroed. */
struct class_scan {
	enum scan_place place;
	uint32_t quote;
	uint32_t previous; /* the character before, unless that was escaped or began a comment */
	uint32_t token;	   /* the last punctuator, or what kind of token came last */
	bool has_failed;

	struct scan_word word;
	bool is_assigned; /* the last tokens were that word and "=" */
	enum class_head head;
	size_t head_depth;
	struct scan_word class_name;

	struct u32_vector brackets; /* each that is open, with its class's name above it */
	VECTOR(struct class_member) members;
	struct buffer names;
};

static inline bool character_ends_line(uint32_t character)
{
	return character == '\n' || character == '\r' || character == 0x2028 || character == 0x2029;
}

void class_scan_add(struct class_scan *scan, uint32_t character, uint32_t position);

/* Whether all brackets have matched. If not, the scan has taken some text for code, or code for
 * text. */
bool class_scan_is_sound(const struct class_scan *scan);

void class_scan_deinit(struct class_scan *scan);
