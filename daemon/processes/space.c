#include "daemon/processes/space.h"

#include "base/alloc.h"

/* Twice the kernel's default limit on all mappings. Past it, new code is an unknown address. */
#define MAX_SPANS 131072

static void spans_free(struct files *files, struct span_vector *spans)
{
	vector_foreach(span, spans)
		mapping_unref(files, span->mapping);
	files->mapping_memory -= spans->count * sizeof(struct span);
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
static void spans_put(struct files *files, struct span_vector *spans, struct span span)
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
		mapping_unref(files, spans->items[i].mapping);
	memmove(&spans->items[first + count], &spans->items[last],
		(spans->count - last) * sizeof(span));
	memcpy(&spans->items[first], added, count * sizeof(span));
	spans->count += count - (last - first);
	files->mapping_memory += (count - (last - first)) * sizeof(span);
}

struct space *space_create(struct files *files, uint32_t pid, bool is_known, uint64_t generation)
{
	struct space *space = NEW(struct space);

	space->references = 1;
	space->origin = NEW(struct origin);
	*space->origin = (struct origin){
		.references = 1, .pid = pid, .is_known = is_known, .born = generation
	};
	files->mapping_memory += sizeof(struct space) + sizeof(struct origin);
	return space;
}

void origin_unref(struct files *files, struct origin *origin)
{
	if (--origin->references)
		return;
	spans_free(files, &origin->baseline);
	files->mapping_memory -= sizeof(*origin);
	if (origin->labels) {
		labelling_deinit(&origin->labels->labelling);
		files->mapping_memory -= KEPT_LABELS_COST;
	}
	free(origin->labels);
	free(origin->executable);
	free(origin);
}

void space_unref(struct files *files, struct space *space)
{
	if (!space || --space->references)
		return;
	spans_free(files, &space->spans);
	origin_unref(files, space->origin);
	files->mapping_memory -= sizeof(*space);
	free(space);
}

static struct space *space_unshare(struct files *files, struct space *shared)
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
	files->mapping_memory += sizeof(*space) + space->spans.count * sizeof(struct span);
	return space;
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

bool space_map(struct files *files, struct space **space, const struct map_entry *entry,
	       uint64_t time, uint64_t generation)
{
	const struct span *old = space_find(*space, entry->start);
	struct origin *origin = (*space)->origin;
	struct mapping *mapping;

	if (entry->start >= entry->end || entry->end > INT64_MAX ||
	    (*space)->spans.count >= MAX_SPANS)
		return false;
	mapping = mapping_create(files, entry, time);

	/* A JIT compiler flips its pages between writable and executable all the time. */
	if (!mapping->source && old && !old->mapping->source && old->end >= entry->end) {
		mapping_unref(files, mapping);
		return false;
	}
	/* The kernel maps the program before its loader. */
	if (origin->is_known && !origin->executable && mapping->source)
		origin->executable = xstrdup(mapping->source->path);
	mapping->born = origin->born;
	overlaps_note(&origin->baseline, entry, mapping, generation);
	overlaps_note(&(*space)->spans, entry, mapping, generation);
	*space = space_unshare(files, *space);
	spans_put(files, &(*space)->spans, (struct span){ entry->start, entry->end, mapping });
	return mapping->replaces;
}

static int span_compare(const void *a, const void *b)
{
	return COMPARE(((const struct span *)a)->start, ((const struct span *)b)->start);
}

static int span_compare_down(const void *a, const void *b)
{
	return span_compare(b, a);
}

void space_set_baseline(struct files *files, const struct space *space, struct buffer *text,
			uint64_t time)
{
	struct origin *origin = space->origin;
	struct span_vector *baseline = &origin->baseline;
	char *executable = buffer_string(text), *rest = executable + strlen(executable) + 1;
	struct map_entry entry;

	origin->is_known = true;
	origin->executable = xasprintf("%.*s", map_path_length(executable), executable);
	for (char *line; baseline->count < MAX_SPANS && (line = strsep(&rest, "\n"));) {
		if (!map_entry_parse(line, &entry) || entry.end > INT64_MAX ||
		    (baseline->count && entry.start < vector_last(baseline)->end))
			continue;
		vector_push(baseline, (struct span){ entry.start, entry.end,
						     mapping_create(files, &entry, time) });
		vector_last(baseline)->mapping->born = origin->born;
	}
	files->mapping_memory += baseline->count * sizeof(struct span);
	vector_sort(baseline, span_compare_down);

	/* What a record has told may be newer than the samples that wait for this. */
	vector_foreach(span, &space->spans)
		spans_put(files, baseline, (struct span){ span->start, span->end, NULL });
}

const struct span *space_find(const struct space *space, uint64_t address)
{
	return spans_overlap(&space->spans, address, address + 1) ?:
		       spans_overlap(&space->origin->baseline, address, address + 1);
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
