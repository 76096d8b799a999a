#include "daemon/host/processes/space.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/text.h"

/* Twice the kernel's default limit on all mappings. Past it, new code is an unknown address. */
#define MAX_SPANS 131072

/* A library that was mapped less than this long before a gap may have been replaced within it. */
#define SETTLED_AGE SECOND

static void spans_free(struct mappings *mappings, struct span_vector *spans)
{
	vector_foreach(span, spans)
		mapping_unref(mappings, span->mapping);
	mappings->memory -= spans->count * sizeof(struct span);
	vector_free(spans);
}

/* The index of the first span that starts below @limit. */
static size_t first_below(const struct span_vector *spans, uint64_t limit)
{
	size_t low = 0, high = spans->count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (spans->items[middle].start < limit)
			high = middle;
		else
			low = middle + 1;
	}
	return low;
}

/* The highest span that overlaps the range, or NULL. */
static const struct span *spans_overlap(const struct span_vector *spans, uint64_t start,
					uint64_t end)
{
	size_t index = first_below(spans, end);

	return index < spans->count && spans->items[index].end > start ? &spans->items[index] :
									 NULL;
}

/* Puts @span, whose reference it takes, over what is there. With no mapping, it only clears. */
static void spans_put(struct mappings *mappings, struct span_vector *spans, struct span span)
{
	size_t first = first_below(spans, span.end), last = first, count = 0;
	struct span added[3];

	vector_reserve(spans, spans->count + 2);
	while (last < spans->count && spans->items[last].end > span.start)
		last++;
	if (last > first && spans->items[first].end > span.end)
		added[count++] = (struct span){ span.end, spans->items[first].end,
						mapping_ref(spans->items[first].mapping) };
	if (span.mapping)
		added[count++] = span;
	if (last > first && spans->items[last - 1].start < span.start)
		added[count++] = (struct span){ spans->items[last - 1].start, span.start,
						mapping_ref(spans->items[last - 1].mapping) };

	for (size_t i = first; i < last; i++)
		mapping_unref(mappings, spans->items[i].mapping);
	memmove(&spans->items[first + count], &spans->items[last],
		(spans->count - last) * sizeof(span));
	memcpy(&spans->items[first], added, count * sizeof(span));
	spans->count += count - (last - first);
	mappings->memory += (count - (last - first)) * sizeof(span);
}

static void span_copy(struct mappings *mappings, struct span_vector *to, const struct span *span)
{
	spans_put(mappings, to,
		  (struct span){ span->start, span->end, mapping_ref(span->mapping) });
}

struct space *space_create(struct mappings *mappings, uint32_t pid, bool is_known,
			   uint64_t generation)
{
	struct space *space = NEW(struct space);

	space->references = 1;
	space->origin = NEW(struct origin);
	*space->origin =
		(struct origin){ .references = 1,
				 .pid = pid,
				 .is_known = is_known,
				 .born = generation,
				 .startup.phase = is_known ? STARTUP_KERNEL : STARTUP_OVER };
	mappings->memory += sizeof(struct space) + sizeof(struct origin);
	return space;
}

void origin_unref(struct mappings *mappings, struct origin *origin)
{
	if (--origin->references)
		return;
	spans_free(mappings, &origin->baseline);
	spans_free(mappings, &origin->recheck.former);
	free(origin->recheck.former_executable);
	mappings->memory -= sizeof(*origin);
	if (origin->labels) {
		labelling_deinit(&origin->labels->labelling);
		service_names_deinit(&origin->labels->services);
		published_name_set(&origin->labels->sources.published, NULL);
		mappings->memory -= KEPT_LABELS_COST;
	}
	free(origin->labels);
	free(origin->executable);
	program_name_deinit(&origin->name.known);
	free(origin);
}

void origin_set_name(struct origin *origin, struct program_name name)
{
	program_name_deinit(&origin->name.known);
	origin->name.known = name;
	origin->name.version++;
}

void origin_copy_name(struct origin *to, const struct origin *from)
{
	const struct program_name *name = &from->name.known;

	if (to != from && from->name.version)
		origin_set_name(
			to, (struct program_name){ .text = name->text ? xstrdup(name->text) : NULL,
						   .is_final = name->is_final,
						   .is_lost = name->is_lost });
}

void space_unref(struct mappings *mappings, struct space *space)
{
	if (!space || --space->references)
		return;
	spans_free(mappings, &space->spans);
	origin_unref(mappings, space->origin);
	mappings->memory -= sizeof(*space);
	free(space);
}

static struct space *space_unshare(struct mappings *mappings, struct space *shared)
{
	struct space *space;

	if (shared->references == 1)
		return shared;
	shared->references--;
	space = NEW(struct space);
	*space = (struct space){ .references = 1, .origin = shared->origin };
	space->origin->references++;
	vector_reserve(&space->spans, shared->spans.count + 2);
	vector_foreach(span, &shared->spans)
		vector_push(&space->spans,
			    (struct span){ span->start, span->end, mapping_ref(span->mapping) });
	mappings->memory += sizeof(*space) + space->spans.count * sizeof(struct span);
	return space;
}

static int span_compare(const void *a, const void *b)
{
	return COMPARE(((const struct span *)a)->start, ((const struct span *)b)->start);
}

static int span_compare_down(const void *a, const void *b)
{
	return span_compare(b, a);
}

struct space *space_create_recheck(struct mappings *mappings, const struct space *old, uint32_t pid,
				   uint64_t gap_start, uint64_t generation)
{
	_cleanup_(vector_freep) struct span_vector spans = {};
	struct space *space = space_create(mappings, pid, false, generation);
	struct origin *origin = old->origin;
	const char *executable =
		origin->is_known ? origin->executable : origin->recheck.former_executable;
	struct recheck *recheck = &space->origin->recheck;

	if (!origin->is_known && origin->pid == pid) {
		origin_unref(mappings, space->origin);
		space->origin = origin;
		origin->references++;
		origin->born = generation;
		recheck = &origin->recheck;
	} else {
		recheck->former_executable = executable ? xstrdup(executable) : NULL;
		space->origin->startup = origin->startup;
		space->origin->startup.phase = STARTUP_OVER;
		vector_foreach(span, &origin->recheck.former)
			vector_push(&recheck->former, (struct span){ span->start, span->end,
								     mapping_ref(span->mapping) });
		mappings->memory += recheck->former.count * sizeof(struct span);
	}
	recheck->gap_start = recheck->gap_start ?: gap_start;
	space_list(old, &spans);
	vector_sort(&spans, span_compare_down);
	vector_foreach(span, &spans)
		if (recheck->former.count < MAX_SPANS)
			span_copy(mappings, &recheck->former, span);
	return space;
}

struct space *space_create_unknown(struct mappings *mappings)
{
	struct space *space = space_create(mappings, 0, false, 0);

	space->origin->backoff.retry_at = NEVER;
	space->origin->command.backoff.retry_at = NEVER;
	space->origin->name.backoff.retry_at = NEVER;
	return space;
}

/* Whether only an exec unmaps @mapping. Of a process that /proc has told of, that is one file. */
static bool is_permanent(const struct origin *origin, const struct mapping *mapping)
{
	const char *executable = origin->recheck.former_executable;

	if (!mapping->source)
		return false;
	if (origin->startup.end)
		return mapping->time <= origin->startup.end;
	return executable && text_equal(mapping->source->path, executable);
}

struct space *space_create_remnant(struct mappings *mappings, const struct space *old)
{
	struct space *space = space_create_unknown(mappings);
	const struct origin *origin = old->origin;

	if (origin->recheck.former_executable)
		space->origin->executable = xstrdup(origin->recheck.former_executable);
	if (origin->command.is_known)
		space->origin->command = origin->command;
	origin_copy_name(space->origin, origin);
	vector_foreach(span, &origin->recheck.former)
		if (is_permanent(origin, span->mapping))
			span_copy(mappings, &space->origin->baseline, span);
	vector_foreach(span, &old->spans)
		span_copy(mappings, &space->spans, span);
	return space;
}

/* A record and /proc may give one file different devices, and high bits of its inode. */
static bool is_same_code(const struct mapping *a, const struct mapping *b)
{
	if (!a->source || !b->source)
		return a->source == b->source;
	return a->bias == b->bias && a->source->key.path_hash == b->source->key.path_hash &&
	       (uint32_t)a->source->key.inode == (uint32_t)b->source->key.inode;
}

/* The former mapping, if that alone was in @span's range and is the same code. Else NULL. */
static struct mapping *former_find(const struct origin *origin, const struct span *span)
{
	const struct span_vector *former = &origin->recheck.former;
	struct mapping *kept = NULL;

	for (size_t i = first_below(former, span->end);
	     i < former->count && former->items[i].end > span->start; i++) {
		struct mapping *old = former->items[i].mapping;

		if (!is_same_code(old, span->mapping) || (kept && kept != old && old->source))
			return NULL;
		if (!kept || old->born > kept->born)
			kept = old;
	}
	return kept;
}

/* The former mapping for @entry, or else a new one. */
static struct mapping *mapping_get(struct mappings *mappings, const struct origin *origin,
				   const struct map_entry *entry, uint64_t time)
{
	struct mapping *mapping = mapping_create(mappings, entry, time);
	struct mapping *kept =
		former_find(origin, &(struct span){ entry->start, entry->end, mapping });

	mapping->born = origin->born;
	if (!kept)
		return mapping;
	mapping_unref(mappings, mapping);
	return mapping_ref(kept);
}

/* Old rules cannot mislead a walk if they are the same (JIT code), or were never published. */
static bool may_mislead(const struct mapping *old, const struct mapping *new)
{
	return old->source ? old->file || old->failures || old->replaces : new->source != NULL;
}

static void overlaps_note(const struct span_vector *spans, const struct map_entry *entry,
			  struct mapping *mapping, uint64_t generation)
{
	for (size_t i = first_below(spans, entry->end);
	     i < spans->count && spans->items[i].end > entry->start; i++) {
		const struct mapping *old = spans->items[i].mapping;

		mapping->replaces |= may_mislead(old, mapping);
		mapping->born = mapping->replaces ? generation : MAX(mapping->born, old->born);
	}
}

/* The highest span in a range, of those from records if there are any. */
static const struct span *space_overlap(const struct space *space, uint64_t start, uint64_t end)
{
	return spans_overlap(&space->spans, start, end) ?:
		       spans_overlap(&space->origin->baseline, start, end);
}

/* Memory in the place of a file's code may be a copy of it. */
static void remap_note(struct mappings *mappings, const struct space *space,
		       const struct map_entry *entry, struct mapping *mapping)
{
	const struct span *old =
		map_entry_is_memory(entry) ? space_overlap(space, entry->start, entry->end) : NULL;
	struct mapping *former = old ? old->mapping : NULL;

	if (!former || (!former->source && !former->remap))
		return;
	if (former->remap)
		former = former->remap->backoff.failures ? NULL : former->remap->former;
	else if (map_entry_is_memory(&(struct map_entry){ .inode = former->source->key.inode,
							  .path = former->source->path }))
		return;
	if (!space_has_only(space, entry->start, entry->end, old->mapping))
		former = NULL;
	mapping_suspect_remap(mappings, mapping, entry, former);
}

static bool has_loader(const struct space *space)
{
	vector_foreach(span, &space->spans)
		if (span->mapping->source &&
		    !text_equal(span->mapping->source->path, space->origin->executable))
			return true;
	return false;
}

/* A static program maps libc only as a plugin needs it, and so after that plugin. */
static void startup_note(const struct space *space, const char *path, uint64_t time)
{
	struct startup *startup = &space->origin->startup;
	const char *name = text_base_name(path);

	if (startup->phase == STARTUP_KERNEL && text_equal(path, "[vdso]")) {
		startup->phase = has_loader(space) ? STARTUP_LOADER : STARTUP_OVER;
		startup->end = time;
	} else if (startup->phase == STARTUP_LOADER &&
		   (text_after(name, "libc.so.") || text_after(name, "libc-2."))) {
		startup->phase = STARTUP_OVER;
		startup->end = time;
	}
}

bool space_map(struct mappings *mappings, struct space **space, const struct map_entry *entry,
	       uint64_t time, uint64_t generation)
{
	const struct span *old = space_find(*space, entry->start);
	struct origin *origin = (*space)->origin;
	struct mapping *mapping;

	if (entry->start >= entry->end || entry->end > INT64_MAX ||
	    (*space)->spans.count >= MAX_SPANS)
		return false;
	mapping = mapping_create(mappings, entry, time);

	/* A JIT compiler flips its pages between writable and executable all the time. */
	if (!mapping->source && old && !old->mapping->source && !old->mapping->remap &&
	    old->end >= entry->end) {
		mapping_unref(mappings, mapping);
		return false;
	}
	/*
	 * It also does that after lost records, while the kernel side still unwinds by the former
	 * mappings.
	 */
	if (!mapping->source && origin->recheck.former.count &&
	    !spans_overlap(&(*space)->spans, entry->start, entry->end)) {
		mapping_unref(mappings, mapping);
		mapping = mapping_get(mappings, origin, entry, time);
		*space = space_unshare(mappings, *space);
		spans_put(mappings, &(*space)->spans,
			  (struct span){ entry->start, entry->end, mapping });
		return false;
	}
	/* The kernel maps the program before its loader. */
	if (origin->is_known && !origin->executable && mapping->source)
		origin->executable = xstrdup(mapping->source->path);
	if (mapping->source)
		startup_note(*space, mapping->source->path, time);
	if (mapping->source && runtime_by_file_name(mapping->source->path))
		origin->has_read_runtime = false;
	mapping->born = origin->born;
	remap_note(mappings, *space, entry, mapping);
	if (map_entry_is_memory(entry) && !mapping->remap && !origin->memory_code.mapped_at)
		origin->memory_code.mapped_at = time;
	overlaps_note(&origin->baseline, entry, mapping, generation);
	overlaps_note(&(*space)->spans, entry, mapping, generation);
	*space = space_unshare(mappings, *space);
	spans_put(mappings, &(*space)->spans, (struct span){ entry->start, entry->end, mapping });
	return mapping->replaces;
}

/* A record may have told of the memory already, when the file that it replaced was not known. */
static void scanned_remap_note(struct mappings *mappings, const struct space *space,
			       const struct map_entry *entry, struct mapping *scanned)
{
	const struct span *told = spans_overlap(&space->spans, entry->start, entry->end);

	if (told && told->start == entry->start && told->end == entry->end &&
	    told->mapping->source == scanned->source)
		mapping_suspect_remap(mappings, told->mapping, entry, NULL);
	else if (scanned->references == 1)
		mapping_suspect_remap(mappings, scanned, entry, NULL);
}

void space_set_baseline(struct mappings *mappings, const struct space *space, struct buffer *text,
			uint64_t time)
{
	struct origin *origin = space->origin;
	struct span_vector *baseline = &origin->baseline;
	char *executable = buffer_string(text), *rest = executable + strlen(executable) + 1;
	struct map_entry entry;

	origin->is_known = true;
	origin->executable = xasprintf("%.*s", map_path_length(executable), executable);
	if (origin->recheck.former_executable && !origin_kept_executable(origin))
		origin_set_name(origin, (struct program_name){});
	for (char *line; baseline->count < MAX_SPANS && (line = strsep(&rest, "\n"));) {
		if (!map_entry_parse(line, &entry) || entry.end > INT64_MAX ||
		    (baseline->count && entry.start < vector_last(baseline)->end))
			continue;
		vector_push(baseline, (struct span){ entry.start, entry.end,
						     mapping_get(mappings, origin, &entry, time) });
		if (*line == MAP_MARK_REMAPPED)
			scanned_remap_note(mappings, space, &entry, vector_last(baseline)->mapping);
	}
	mappings->memory += baseline->count * sizeof(struct span);
	vector_sort(baseline, span_compare_down);

	/*
	 * A mapping that a record has told of may be newer than the samples that wait for this
	 * scan. Generated code that was there before the gap has only been made executable again.
	 */
	vector_foreach(span, &space->spans) {
		struct mapping *kept = span->mapping->source || span->mapping->replaces ?
					       NULL :
					       former_find(origin, span);

		spans_put(mappings, baseline,
			  (struct span){ span->start, span->end, kept ? mapping_ref(kept) : NULL });
	}
	spans_free(mappings, &origin->recheck.former);
}

const struct span *space_find(const struct space *space, uint64_t address)
{
	return space_overlap(space, address, address + 1);
}

bool space_has_only(const struct space *space, uint64_t start, uint64_t end,
		    const struct mapping *mapping)
{
	const struct span *span = space_overlap(space, start, end);

	return span && span->mapping == mapping && span->start <= start && span->end >= end;
}

/*
 * Whether a mapping that a scan has found was also there at @time, within a gap. A young library
 * may have made way for another and come back. Generated code is as young as its latest growth, so
 * its age says nothing.
 */
static bool has_outlasted_gap(const struct origin *origin, const struct mapping *mapping,
			      uint64_t time)
{
	if (mapping->replaces)
		return false;
	if (!mapping->source)
		return mapping->time < time;
	return mapping->time <= origin->startup.end ||
	       mapping->time + SETTLED_AGE <= origin->recheck.gap_start;
}

const struct span *space_find_at(const struct space *space, uint64_t address, uint64_t time)
{
	const struct origin *origin = space->origin;
	const struct span *span = spans_overlap(&space->spans, address, address + 1);

	if (span)
		return span;
	span = spans_overlap(&origin->baseline, address, address + 1);
	if (span && origin_was_in_gap(origin, time) &&
	    !has_outlasted_gap(origin, span->mapping, time))
		return NULL;
	return span;
}

bool origin_kept_executable(const struct origin *origin)
{
	return origin->executable && origin->recheck.former_executable &&
	       text_equal(origin->executable, origin->recheck.former_executable);
}

void origin_note_identity(struct origin *origin, const struct sample_record *record)
{
	if (origin->is_known && !origin_was_in_gap(origin, record->header.time) &&
	    !(record->flags & SAMPLE_IN_EXEC))
		origin->startup.identity = record->identity;
}

bool origin_kept_identity(const struct origin *origin, const struct sample_record *record)
{
	return record->identity.start_time && !(record->flags & SAMPLE_IN_EXEC) &&
	       memcmp(&origin->startup.identity, &record->identity, sizeof(record->identity)) == 0;
}

void space_list(const struct space *space, struct span_vector *ret)
{
	vector_foreach(span, &space->spans)
		vector_push(ret, *span);
	vector_foreach(span, &space->origin->baseline) {
		for (uint64_t end = span->end; end > span->start;) {
			const struct span *over = spans_overlap(&space->spans, span->start, end);
			uint64_t start = over ? over->end : span->start;

			if (start < end)
				vector_push(ret, (struct span){ start, end, span->mapping });
			end = over ? over->start : span->start;
		}
	}
	vector_sort(ret, span_compare);
}
