/* Writes a page that needs nothing else. web/model.js describes its data. */
#include "base/clock.h"
#include "base/embed.h"
#include "base/text.h"
#include "daemon/views/formats.h"
#include "daemon/views/json_text.h"
#include "daemon/views/oom.h"
#include "daemon/views/page_causes.h"
#include "daemon/views/page_labels.h"
#include "proto/profile/functions.h"
#include "proto/profile/labels.h"
#include "proto/profile/noise.h"
#include "proto/profile/origin.h"
#include "proto/profile/resident.h"

/* A browser takes some seconds to load this many. Stacks that need more keep only their leaf. */
#define MAX_NODES (4 * MIB)

EMBED(page_head, "daemon/views/web/head.html");
EMBED(page_style, "daemon/views/web/page.css");
EMBED(page_body, "daemon/views/web/body.html");
EMBED(format_script, "daemon/views/web/format.js");
EMBED(figures_script, "daemon/views/web/figures.js");
EMBED(address_script, "daemon/views/web/address.js");
EMBED(filters_script, "daemon/views/web/filters.js");
EMBED(shape_script, "daemon/views/web/shape.js");
EMBED(model_script, "daemon/views/web/model.js");
EMBED(trees_script, "daemon/views/web/trees.js");
EMBED(graph_script, "daemon/views/web/graph.js");
EMBED(table_script, "daemon/views/web/table.js");
EMBED(calls_script, "daemon/views/web/calls.js");
EMBED(causes_script, "daemon/views/web/causes.js");
EMBED(selection_script, "daemon/views/web/selection.js");
EMBED(kills_script, "daemon/views/web/kills.js");
EMBED(viewer_script, "daemon/views/web/viewer.js");
EMBED(file_script, "daemon/views/web/file.js");

static const char frames_left_out[] = "[frames left out]";

/* A function in one file and module, which is what a filter looks at. */
struct site {
	uint32_t function; /* a row of the function table */
	uint32_t kind;
	uint32_t file, module; /* strings of the profile */
};

/* Node 0 is the root, and those in the interner count from 1. */
struct node {
	uint32_t parent;
	uint32_t site;
};

struct thread {
	const char *service, *process, *name;
	int64_t pid, tid, label_set;
};

/* All that one thread spent in one node, on one side of a difference. */
struct leaf {
	uint32_t node;
	uint32_t thread;
};

struct graph {
	const struct profile *profile;
	struct function_table functions;
	struct page_labels labels;
	struct interner sites, nodes, threads, leaves;
	struct u64_vector values; /* by leaf: of each type, and then of each in the base */
	struct u64_vector threads_by_labels;
	struct u64_vector first_sites; /* by location: a place in @location_sites plus 1, or 0 */
	struct u32_vector location_sites;
	struct u32_vector stack;
	bool is_cut;
};

static void graph_deinit(struct graph *graph)
{
	function_table_deinit(&graph->functions);
	page_labels_deinit(&graph->labels);
	interner_deinit(&graph->sites);
	interner_deinit(&graph->nodes);
	interner_deinit(&graph->threads);
	interner_deinit(&graph->leaves);
	vector_free(&graph->values);
	vector_free(&graph->threads_by_labels);
	vector_free(&graph->first_sites);
	vector_free(&graph->location_sites);
	vector_free(&graph->stack);
}

static uint32_t thread_find(struct graph *graph, const struct profile_sample *sample)
{
	const struct profile *profile = graph->profile;
	uint64_t *known = u64_vector_at(&graph->threads_by_labels, sample->label_set);
	struct thread thread;

	if (*known)
		return *known - 1;
	thread = (struct thread){ .service = profile_label_text(profile, sample, SERVICE_KEY),
				  .process = profile_label_text(profile, sample, "comm"),
				  .name = profile_label_text(profile, sample, "thread_name"),
				  .pid = profile_label_number(profile, sample, "pid"),
				  .tid = profile_label_number(profile, sample, "tid"),
				  .label_set = page_labels_add(&graph->labels, sample) };
	*known = 1 + interner_add(&graph->threads, &thread, sizeof(thread));
	return *known - 1;
}

static uint32_t site_add(struct graph *graph, struct site site)
{
	return interner_add(&graph->sites, &site, sizeof(site));
}

static uint32_t marker_add(struct graph *graph, const char *name, enum frame_kind kind)
{
	return site_add(
		graph, (struct site){ .function = function_table_add(&graph->functions, name, kind),
				      .kind = kind });
}

/* @rows has the function of each of the location's lines. */
static void location_add(struct graph *graph, uint32_t location, const uint32_t *rows)
{
	const struct profile *profile = graph->profile;
	const struct profile_mapping *mapping = profile_location_mapping(profile, location);
	struct profile_lines lines = profile_location_lines(profile, location);

	*u64_vector_at(&graph->first_sites, location) = 1 + graph->location_sites.count;
	vector_foreach(line, &lines) {
		const struct profile_function *function = profile_function(profile, line->function);
		struct site site = { .function = *rows++,
				     .kind = frame_kind_find(profile, function, mapping),
				     .file = function->file,
				     .module = mapping ? mapping->path : 0 };

		vector_push(&graph->location_sites, site_add(graph, site));
	}
}

/* Sets the graph's stack to the sample's sites, from the leaf. */
static void stack_find(struct graph *graph, const struct profile_sample *sample)
{
	uint32_t *next;

	function_table_stack(&graph->functions, sample, &graph->stack);
	next = graph->stack.items;
	for (size_t i = 0; i < sample->depth; i++) {
		uint32_t location = sample->locations[i];
		size_t count = profile_location_lines(graph->profile, location).count;

		if (!*u64_vector_at(&graph->first_sites, location))
			location_add(graph, location, next);
		for (size_t j = 0; j < count; j++)
			*next++ = graph->location_sites
					  .items[graph->first_sites.items[location] - 1 + j];
	}
	/* An empty stack has only its marker. */
	if (next == graph->stack.items)
		*next = site_add(graph, (struct site){ .function = *next, .kind = FRAME_KIND_GAP });
}

static uint32_t node_add(struct graph *graph, uint32_t parent, uint32_t site)
{
	return 1 + interner_add(&graph->nodes, &(struct node){ parent, site }, sizeof(struct node));
}

static uint32_t stack_add(struct graph *graph, uint32_t node)
{
	const struct u32_vector *stack = &graph->stack;

	if (interner_count(&graph->nodes) > MAX_NODES && stack->count > 1) {
		graph->is_cut = true;
		node = node_add(graph, node, marker_add(graph, frames_left_out, FRAME_KIND_GAP));
		return node_add(graph, node, stack->items[0]);
	}
	for (size_t i = stack->count; i--;)
		node = node_add(graph, node, stack->items[i]);
	return node;
}

static void sample_add(struct graph *graph, struct profile_sample sample)
{
	size_t types = graph->profile->type_count, first;
	struct leaf leaf = { 0, thread_find(graph, &sample) };
	const char *process =
		((const struct thread *)interner_get(&graph->threads, leaf.thread))->process;

	if (*process)
		leaf.node = node_add(graph, 0, marker_add(graph, process, FRAME_KIND_PROCESS));
	stack_find(graph, &sample);
	leaf.node = stack_add(graph, leaf.node);
	first = 2 * types * interner_add(&graph->leaves, &leaf, sizeof(leaf));
	u64_vector_at(&graph->values, first + 2 * types - 1);
	for (size_t i = 0; i < types; i++) {
		int64_t value = sample.values[i];

		graph->values.items[first + (value < 0 ? types : 0) + i] +=
			value < 0 ? -value : value;
	}
}

static void range_write(const char *key, uint64_t start, uint64_t end, FILE *out)
{
	if (start)
		fprintf(out, ",\"%s\":{\"since\":%lu,\"until\":%lu}", key, start / MILLISECOND,
			end / MILLISECOND);
}

static void types_write(const struct profile *profile, const struct view *view, FILE *out)
{
	struct profile by_type = *profile;

	fprintf(out, ",\"shown\":%zu,\"types\":[", profile->default_type);
	for (size_t i = 0; i < profile->type_count; i++) {
		struct noise noise;

		by_type.default_type = i;
		noise = noise_find(&by_type, view->base_scale);
		json_put_comma(i, out);
		fputs("{\"name\":", out);
		json_put_string(profile_string(profile, profile->types[i].name), out);
		fputs(",\"unit\":", out);
		json_put_string(profile_string(profile, profile->types[i].unit), out);
		fprintf(out, ",\"weights\":{\"now\":%.17g,\"base\":%.17g}}",
			noise.weights[SIDE_NOW], noise.weights[SIDE_BASE]);
	}
	fputc(']', out);
}

static void functions_write(const struct function_table *table, FILE *out)
{
	_cleanup_(vector_freep) struct buffer modules = {};

	fputs(",\n\"functions\":[", out);
	vector_foreach(row, &table->rows) {
		modules.count = 0;
		function_row_modules(row, &modules);
		fputs(row == table->rows.items ? "[" : ",\n[", out);
		json_put_string(row->name, out);
		fprintf(out, ",\"%s\",", frame_kind_name(row->kind));
		json_put_string(buffer_string(&modules), out);
		fputc(',', out);
		json_put_string(row->file, out);
		fputc(',', out);
		json_put_string(row->qualifier, out);
		fputc(']', out);
	}
	fputc(']', out);
}

static void sites_write(const struct graph *graph, FILE *out)
{
	_cleanup_(interner_deinit) struct interner paths = {};

	fputs(",\n\"sites\":[", out);
	for (uint32_t i = 0; i < interner_count(&graph->sites); i++) {
		const struct site *site = interner_get(&graph->sites, i);
		const char *module = profile_string(graph->profile, site->module);
		uint32_t file =
			interner_add_string(&paths, profile_string(graph->profile, site->file));

		json_put_comma(i, out);
		fprintf(out, "[%u,\"%s\",%u,%u,%d]", site->function, frame_kind_name(site->kind),
			file, interner_add_string(&paths, module),
			!frame_kind_is_interpreted(site->kind) && module_is_interpreter(module));
	}
	fputs("],\n\"paths\":[", out);
	for (uint32_t i = 0; i < interner_count(&paths); i++) {
		json_put_comma(i, out);
		json_put_string(interner_get(&paths, i), out);
	}
	fputc(']', out);
}

static void keys_write(const struct string_vector *keys, FILE *out)
{
	fputs(",\"by\":[", out);
	for (size_t i = 0; keys && i < keys->count; i++) {
		json_put_comma(i, out);
		json_put_string(keys->items[i], out);
	}
	fputc(']', out);
}

static void threads_write(const struct interner *threads, FILE *out)
{
	fputs(",\n\"threads\":[", out);
	for (uint32_t i = 0; i < interner_count(threads); i++) {
		const struct thread *thread = interner_get(threads, i);

		fputs(i ? ",\n[" : "[", out);
		json_put_string(thread->service, out);
		fputc(',', out);
		json_put_string(thread->process, out);
		fprintf(out, ",%ld,", thread->pid);
		json_put_string(thread->name, out);
		fprintf(out, ",%ld,%ld]", thread->tid, thread->label_set);
	}
	fputc(']', out);
}

static void nodes_write(const struct interner *nodes, FILE *out)
{
	fputs(",\n\"nodes\":[", out);
	for (uint32_t i = 0; i < interner_count(nodes); i++) {
		const struct node *node = interner_get(nodes, i);

		json_put_number(i, i + 1 - node->parent, out);
		json_put_number(1, node->site, out);
	}
	fputc(']', out);
}

static void leaves_write(const struct graph *graph, bool has_base, FILE *out)
{
	size_t types = graph->profile->type_count;

	fprintf(out, ",\"hasBase\":%s,\n\"leaves\":[", has_base ? "true" : "false");
	for (uint32_t i = 0; i < interner_count(&graph->leaves); i++) {
		const struct leaf *leaf = interner_get(&graph->leaves, i);

		json_put_number(i, leaf->node, out);
		json_put_number(1, leaf->thread, out);
		for (size_t j = 0; j < (has_base ? 2 * types : types); j++)
			json_put_number(1, (int64_t)graph->values.items[2 * types * i + j], out);
	}
	fputc(']', out);
}

void flamegraph_write_data(const struct profile *profile, struct view *view, FILE *out)
{
	_cleanup_(graph_deinit) struct graph graph = { .profile = profile };

	function_table_init(&graph.functions, profile, BY_FUNCTION);
	page_labels_init(&graph.labels, profile, view->keys);
	for (uint32_t i = 0; i < profile_sample_count(profile); i++)
		sample_add(&graph, profile_sample(profile, i));
	if (graph.is_cut)
		view_add_note(
			view,
			"there are too many stacks for a page, so some have only their leaf; select fewer");
	view_add_note(view, graph.functions.variants.moves);
	fputs("{\"title\":", out);
	json_put_string(view->title ?: "", out);
	fputs(",\"baseTitle\":", out);
	json_put_string(view->base_title ?: "", out);
	fputs(",\"note\":", out);
	json_put_string(view->note ?: "", out);
	fputs(",\"resident\":", out);
	json_put_string(resident_describe(profile).text, out);
	fprintf(out, ",\"duration\":%lu", profile->duration);
	range_write("range", profile->time, profile_end(profile), out);
	range_write("baseRange", view->base_time, view->base_end, out);
	fprintf(out, ",\"normalizes\":%s", view->normalizes ? "true" : "false");
	keys_write(view->keys, out);
	types_write(profile, view, out);
	fputs(",\n\"causes\":", out);
	page_causes_write(profile, view, out);
	fputs(",\n\"kills\":", out);
	oom_write_page_data(profile, view, out);
	functions_write(&graph.functions, out);
	sites_write(&graph, out);
	page_labels_write(&graph.labels, out);
	threads_write(&graph.threads, out);
	nodes_write(&graph.nodes, out);
	leaves_write(&graph, view->base_title || profile_is_difference(profile), out);
	fputs("}\n", out);
}

void flamegraph_write_head(FILE *out)
{
	fprintf(out, "%s<style>\n%s</style>\n%s<script>\n", page_head, page_style, page_body);
	fprintf(out, "%s%s%s%s", format_script, figures_script, address_script, filters_script);
	fprintf(out, "%s%s%s%s", shape_script, model_script, trees_script, graph_script);
	fprintf(out, "%s%s%s%s", table_script, calls_script, causes_script, selection_script);
	fprintf(out, "%s%s", kills_script, viewer_script);
}

void flamegraph_write_tail(FILE *out)
{
	fputs("</script>\n</html>\n", out);
}

void flamegraph_write(const struct profile *profile, struct view *view, FILE *out)
{
	flamegraph_write_head(out);
	fputs("</script>\n<script type=\"application/json\" id=\"profile\">", out);
	flamegraph_write_data(profile, view, out);
	fprintf(out, "</script>\n<script>\n%s", file_script);
	flamegraph_write_tail(out);
}
