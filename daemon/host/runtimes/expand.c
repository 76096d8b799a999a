#include "daemon/host/runtimes/expand.h"

static void site_expand(struct definition site, struct interpreted_frames *frames)
{
	const struct interpreted_frame *scopes = site.data;

	for (size_t i = 0; i < site.size / sizeof(*scopes); i++)
		vector_push(frames, (struct interpreted_frame){
					    .key = scopes[i].key,
					    .position = scopes[i].position <= POSITION_MASK ?
								scopes[i].position :
								POSITION_UNKNOWN });
}

/* Code without a scope is the outermost function's, which has the first. */
static void code_expand(const struct kept_code *code, uint32_t offset,
			struct interpreted_frames *frames)
{
	const struct code_scope *scopes = (const void *)(code->rows + code->row_count);
	uint32_t number = line_rows_find(code->rows, code->row_count, offset) ?: 1;

	for (uint32_t limit = code->scope_count + 1; number && number < limit;
	     limit = number, number = scopes[number - 1].caller)
		vector_push(frames,
			    (struct interpreted_frame){ .key = scopes[number - 1].key,
							.position = scopes[number - 1].position });
}

/* A site or code without a definition stays one frame, which has no name. */
static void frame_expand(const struct definitions *definitions,
			 const struct interpreted_frame *frame, struct interpreted_frames *frames)
{
	bool is_site = frame->position == POSITION_SITE;
	size_t count = frames->count;
	struct definition found;

	if (!is_site && (frame->position & ~POSITION_MASK) != POSITION_IN_CODE) {
		vector_push(frames, *frame);
		return;
	}
	found = definitions_get(definitions, frame->key, is_site ? MEANS_SITE : MEANS_CODE);
	if (is_site)
		site_expand(found, frames);
	else if (found.data)
		code_expand(found.data, frame->position & POSITION_MASK, frames);
	if (frames->count == count)
		vector_push(frames, (struct interpreted_frame){ .key = frame->key,
								.position = POSITION_UNKNOWN });
	vector_last(frames)->ends_run = frame->ends_run;
	vector_last(frames)->anchor = frame->anchor;
}

void definitions_expand(const struct definitions *definitions, struct sample *sample)
{
	struct interpreted_end *end = &sample->interpreted_end;
	struct interpreted_frames frames = {};

	vector_reserve(&frames, 2UL * end->depth);
	for (size_t i = 0; i < end->depth && frames.count <= MAX_INTERPRETED_FRAMES; i++)
		frame_expand(definitions, &sample->interpreted.items[i], &frames);
	if (frames.count > MAX_INTERPRETED_FRAMES) {
		frames.count = MAX_INTERPRETED_FRAMES;
		end->stop = STOP_TOO_DEEP;
	}
	vector_free(&sample->interpreted);
	sample->interpreted = frames;
	end->depth = frames.count;
}
