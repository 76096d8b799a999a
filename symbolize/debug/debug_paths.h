/* Where a debug file may be. */
#pragma once

#include "symbolize/debug/split_link.h"
#include "symbolize/file_facts.h"

#define MAX_DEBUG_FOLDERS 16
#define DEBUG_PATHS_SIZE 16384

/* Where a path is looked up, and whose file is accepted there. */
enum path_kind {
	/* In the process's root and the host's; owned by root or the program's owner. */
	PATH_ANYWHERE = 'a',
	PATH_TRUSTED = 't', /* on the host, whoever owns it */
	/* In the process's root, or else the host's; one that the process's user may read. */
	PATH_READABLE = 'r',
};

struct debug_places {
	struct string_vector folders; /* absolute, on the host */
	const char *downloads;	      /* or NULL */
};

/*
 * Lists where the target of @link, which the file at @path holds, may be, from the likeliest place.
 * Each entry is an enum path_kind, a path and a zero byte. An empty entry ends the list.
 */
void debug_paths_list(const struct debug_places *places, const char *path,
		      const struct debug_link *link, char paths[DEBUG_PATHS_SIZE]);

/* The same for split DWARF. @debug_path is that of the program's debug file, or NULL. */
void split_paths_list(const struct debug_places *places, const char *path, const char *debug_path,
		      const struct split_link *link, char paths[DEBUG_PATHS_SIZE]);

/* What a downloaded file is called. Free it. */
char *debug_download_name(const struct build_id *id);
