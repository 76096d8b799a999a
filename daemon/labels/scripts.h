/*
 * Finds the script, module or main class on an interpreter's command line. Every other argument
 * may be a secret, so an option that is not known to leave the script's place clear ends the
 * search.
 */
#pragma once

#include "base/vector.h"

struct interpreter;

enum script_kind {
	SCRIPT_NONE,	/* there is none, or it is not clear which */
	SCRIPT_FURTHER, /* it may come after the last of the arguments */
	SCRIPT_FILE,
	SCRIPT_MODULE, /* or a class: identifiers and dots */
};

struct script {
	enum script_kind kind;
	const char *text; /* in the arguments */
};

/* The interpreter whose executable has this base name, such as python3.11; or NULL. */
const struct interpreter *interpreter_by_name(const char *name);

/* The first of @arguments is the program's own name. */
struct script script_find(const struct interpreter *interpreter,
			  const struct string_vector *arguments);
