/* The service.name that a process has published in its OpenTelemetry context. Samples share it. */
#pragma once

#include "base/alloc.h"
#include "base/cursor.h"

struct published_name {
	uint32_t references;
	char text[];
};

/* @text has no zero byte. */
static inline struct published_name *published_name_create(struct cursor text)
{
	struct published_name *name = xcalloc(1, sizeof(*name) + cursor_left(&text) + 1);

	name->references = 1;
	memcpy(name->text, text.position, cursor_left(&text));
	return name;
}

/* Makes *@holder refer to @name. Either may be NULL. */
static inline void published_name_set(struct published_name **holder, struct published_name *name)
{
	if (name)
		name->references++;
	if (*holder && !--(*holder)->references)
		free(*holder);
	*holder = name;
}
