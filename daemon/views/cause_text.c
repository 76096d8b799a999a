#include "daemon/views/cause_text.h"

#include "base/text.h"
#include "proto/profile/paths.h"

/* The folder tells one __init__.py or index.js from another. */
#define PATH_COMPONENTS 2

static void clause_add(struct cause_text *text, const char *word, const struct cause_frame *frame)
{
	const char *module = text_base_name(frame->module ?: "");
	struct buffer clause = {};

	if (!frame->name)
		return;
	buffer_printf(&clause, "%s%s", word, frame->name);
	if (frame->file && *frame->file && frame->line)
		buffer_printf(&clause, " (%s:%u)", path_tail(frame->file, PATH_COMPONENTS),
			      frame->line);
	else if (frame->file && *frame->file)
		buffer_printf(&clause, " (%s)", path_tail(frame->file, PATH_COMPONENTS));
	else if (*module && !text_after(frame->name, module))
		buffer_printf(&clause, *module == '[' ? " %s" : " (%s)", module);
	vector_push(&clause, ',');
	text->clauses[text->count++] = buffer_string(&clause);
}

static bool frames_equal(const struct cause_frame *a, const struct cause_frame *b)
{
	return a->name == b->name && a->file == b->file;
}

struct cause_text cause_text_make(const struct cause *cause)
{
	const struct cause_call *deepest = &cause->deepest, *entry = &cause->entry;
	bool shares_caller = entry->function.name && frames_equal(&entry->caller, &deepest->caller);
	struct cause_text text = {};

	clause_add(&text, "", &deepest->function);
	if (!frames_equal(&cause->library, &entry->function))
		clause_add(&text, "via ", &cause->library);
	if (!shares_caller)
		clause_add(&text, "from ", &deepest->caller);
	if (!frames_equal(&entry->function, &deepest->caller))
		clause_add(&text, "under ", &entry->function);
	clause_add(&text, "from ", &entry->caller);
	if (*cause->service && cause->has_other_services)
		clause_add(&text, "in ", &(struct cause_frame){ .name = cause->service });
	if (text.count)
		*strrchr(text.clauses[text.count - 1], ',') = 0;
	return text;
}

void cause_text_deinit(struct cause_text *text)
{
	while (text->count)
		free(text->clauses[--text->count]);
}
