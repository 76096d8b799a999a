/* Writes a flame graph as a picture. It has no script, so any page may show it. */
#include "base/alloc.h"
#include "base/text.h"
#include "daemon/views/sheet.h"

/* In pixels. */
#define WIDTH 1200
#define MARGIN 10
#define ROW_HEIGHT 17
#define TEXT_LINE_HEIGHT 18
#define CHARACTER_WIDTH 7.3
#define NARROWEST_BOX 0.5

#define MAX_DEPTH 200

struct node_key {
	uint32_t parent;
	uint32_t row;
};

struct node {
	struct node_key key;
	const char *name;
	uint32_t number, depth;
	uint64_t sides[SIDE_COUNT];
	uint64_t start, next; /* its left edge, and that of its next child, as values */
};

struct picture {
	struct sheet sheet;
	struct interner keys;
	VECTOR(struct node) nodes; /* the first is the root */
	bool is_cut;
	FILE *out;
};

static void picture_deinit(struct picture *picture)
{
	sheet_deinit(&picture->sheet);
	interner_deinit(&picture->keys);
	vector_free(&picture->nodes);
}

static uint32_t node_add(struct picture *picture, struct node_key key, uint32_t depth,
			 int64_t value)
{
	uint32_t number = interner_add(&picture->keys, &key, sizeof(key));

	if (number == picture->nodes.count)
		vector_push(&picture->nodes,
			    (struct node){ .key = key, .number = number, .depth = depth });
	picture->nodes.items[number].sides[value < 0] += magnitude(value);
	return number;
}

static void tree_make(struct picture *picture, const struct profile *profile, bool has_processes)
{
	struct function_table *table = &picture->sheet.ranking.table;
	_cleanup_(vector_freep) struct u32_vector stack = {};
	const struct node_key root = { PROFILE_NONE, PROFILE_NONE };

	node_add(picture, root, 0, 0);
	for (uint32_t i = 0; i < profile_sample_count(profile); i++) {
		struct profile_sample sample = profile_sample(profile, i);
		const char *comm = profile_label_text(profile, &sample, "comm");
		int64_t value = sample.values[profile->default_type];
		uint32_t node = node_add(picture, root, 0, value);

		if (!value)
			continue;
		function_table_stack(table, &sample, &stack);
		if (*comm && has_processes)
			vector_push(&stack, function_table_add(table, comm, FRAME_KIND_PROCESS));
		picture->is_cut |= stack.count > MAX_DEPTH;
		for (uint32_t depth = 1; depth <= MIN(stack.count, MAX_DEPTH); depth++)
			node = node_add(picture,
					(struct node_key){ node, stack.items[stack.count - depth] },
					depth, value);
	}
	vector_foreach(node, &picture->nodes)
		node->name = node->depth ? table->rows.items[node->key.row].name : "all";
}

static int node_compare(const void *first, const void *second)
{
	const struct node *a = first, *b = second;

	return COMPARE(a->depth, b->depth)	?:
		       strcmp(a->name, b->name) ?:
						  COMPARE(a->number, b->number);
}

static double pixels_of(const struct picture *picture, uint64_t value)
{
	return (double)value * (WIDTH - 2 * MARGIN) /
	       (double)(picture->nodes.items[0].sides[SIDE_NOW] ?: 1);
}

/* Puts the boxes that can be seen into @boxes, in the order of their names below each parent. */
static void boxes_place(struct picture *picture, typeof(picture->nodes) *boxes)
{
	vector_foreach(node, &picture->nodes)
		if (!node->depth || pixels_of(picture, node->sides[SIDE_NOW]) >= NARROWEST_BOX)
			vector_push(boxes, *node);
	vector_sort(boxes, node_compare);
	vector_foreach(box, boxes) {
		struct node *parent = box->depth ? &picture->nodes.items[box->key.parent] : NULL;

		box->start = picture->nodes.items[box->number].next = parent ? parent->next : 0;
		if (parent)
			parent->next += box->sides[SIDE_NOW];
	}
}

/* XML has no U+FFFE and U+FFFF. */
static void escaped_write(const char *text, FILE *out)
{
	_cleanup_(vector_freep) struct buffer inert = {};

	text_append_inert(&inert, text, PROFILE_MAX_STRING);
	for (text = buffer_string(&inert); *text; text++) {
		if (strchr("<>&\"'", *text)) {
			fprintf(out, "&#%d;", *text);
		} else if (text_after(text, "\xef\xbf\xbe") || text_after(text, "\xef\xbf\xbf")) {
			fputs("\xef\xbf\xbd", out);
			text += 2;
		} else {
			fputc(*text, out);
		}
	}
}

static void colour_write(const struct picture *picture, const struct node *box)
{
	/* The page's colours. */
	static const char *const fills[] = {
		[FRAME_KIND_NATIVE] = "#fac783", [FRAME_KIND_KERNEL] = "#9bb6f3",
		[FRAME_KIND_GO] = "#8edde6",	 [FRAME_KIND_RUST] = "#eba896",
		[FRAME_KIND_PYTHON] = "#9cd9ac", [FRAME_KIND_RUBY] = "#f29db4",
		[FRAME_KIND_JAVA] = "#a9e294",	 [FRAME_KIND_JAVASCRIPT] = "#f5e982",
		[FRAME_KIND_PHP] = "#bcb0ea",	 [FRAME_KIND_DOTNET] = "#d3a8f0",
		[FRAME_KIND_PERL] = "#a3cde0",	 [FRAME_KIND_ERLANG] = "#e8a5d2",
		[FRAME_KIND_LUA] = "#93dcc4",	 [FRAME_KIND_JIT] = "#d0de97",
		[FRAME_KIND_GAP] = "#d2a6dd",	 [FRAME_KIND_PROCESS] = "#ccd1db",
	};
	const struct ranking *ranking = &picture->sheet.ranking;
	int64_t change = sides_change(box->sides);
	double share = (double)magnitude(change) /
		       (double)(MAX(box->sides[SIDE_NOW], box->sides[SIDE_BASE]) ?: 1);
	int pale = (int)(215 - 100 * share);

	if (!ranking->is_difference)
		fputs(fills[box->depth ? ranking->table.rows.items[box->key.row].kind :
					 FRAME_KIND_PROCESS],
		      picture->out);
	else if (ranking_is_noise(ranking, box->sides))
		fputs("#dcdcdc", picture->out);
	else if (change > 0)
		fprintf(picture->out, "#ff%02x%02x", pale, pale);
	else
		fprintf(picture->out, "#%02x%02xff", pale, pale + 20);
}

/* Returns what a terminal of @columns shows of @text. The caller frees it. */
static char *text_fit(const char *text, size_t columns)
{
	char *fitted = NULL;
	size_t size;
	FILE *stream = xopen_memstream(&fitted, &size);

	terminal_put(&(struct terminal){ .columns = columns, .has_unicode = true }, text, columns,
		     stream);
	fclose(stream);
	return fitted;
}

static void box_write(const struct picture *picture, const struct node *box, size_t top)
{
	const struct sheet *sheet = &picture->sheet;
	double x = MARGIN + pixels_of(picture, box->start);
	double width = pixels_of(picture, box->sides[SIDE_NOW]);
	size_t y = top + (size_t)box->depth * ROW_HEIGHT;
	size_t columns = (size_t)(MAX(width - 5, 0) / CHARACTER_WIDTH);
	FILE *out = picture->out;

	fputs("<g><title>", out);
	escaped_write(box->name, out);
	fprintf(out, ": %s", scale_format(sheet->scale, (int64_t)box->sides[SIDE_NOW], false).text);
	if (sheet->ranking.is_difference)
		fprintf(out, ", against %s",
			scale_format(sheet->scale, (int64_t)box->sides[SIDE_BASE], false).text);
	else
		fprintf(out, ", %s",
			share_format((int64_t)box->sides[SIDE_NOW], sheet->whole, false).text);
	fprintf(out, "</title><rect x=\"%.1f\" y=\"%zu\" width=\"%.1f\" height=\"%d\" fill=\"", x,
		y, width > 2 ? width - 0.7 : width, ROW_HEIGHT - 1);
	colour_write(picture, box);
	fputs("\"/>", out);
	if (columns >= 3) {
		_cleanup_(freep) char *label = text_fit(box->name, columns);

		fprintf(out, "<text x=\"%.1f\" y=\"%zu\">", x + 3, y + 12);
		escaped_write(label, out);
		fputs("</text>", out);
	}
	fputs("</g>\n", out);
}

/* The lines with which top begins. The caller frees them. */
static char *caption_make(struct picture *picture, const struct view *view, size_t *lines)
{
	struct sheet *sheet = &picture->sheet;
	char *text = NULL;
	size_t size;

	sheet->terminal = (struct terminal){ .columns = (size_t)(WIDTH / CHARACTER_WIDTH) - 4,
					     .has_unicode = true };
	sheet->out = xopen_memstream(&text, &size);
	*lines = sheet_write_header(sheet, view) + sheet->ranking.is_difference;
	if (sheet->ranking.is_difference)
		fputs("Red grew, blue shrank, and grey is within sampling noise.\n", sheet->out);
	fclose(sheet->out);
	return text;
}

void svg_write(const struct profile *profile, struct view *view, FILE *out)
{
	_cleanup_(picture_deinit) struct picture picture = { .out = out };
	_cleanup_(vector_freep) typeof(picture.nodes) boxes = {};
	_cleanup_(freep) char *caption = NULL;
	size_t lines, top, height, depth;
	char *rest;

	sheet_init(&picture.sheet, profile, view, NULL);
	view_add_note(view, picture.sheet.ranking.note);
	tree_make(&picture, profile, !view->keys || !view->keys->count);
	boxes_place(&picture, &boxes);
	depth = boxes.count ? vector_last(&boxes)->depth : 0;
	if (picture.is_cut && depth == MAX_DEPTH)
		view_add_note(view,
			      "the picture ends 200 frames deep; --hide or --language makes room");
	caption = caption_make(&picture, view, &lines);
	rest = caption;
	top = 2UL * MARGIN + lines * TEXT_LINE_HEIGHT;
	height = top + (depth + 1) * ROW_HEIGHT + MARGIN;
	fprintf(out,
		"<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
		"<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%zu\" "
		"viewBox=\"0 0 %d %zu\" font-family=\"monospace\" font-size=\"12\" fill=\"#1c1e21\">\n"
		"<rect width=\"100%%\" height=\"100%%\" fill=\"#fff\"/>\n",
		WIDTH, height, WIDTH, height);
	for (size_t i = 1; i <= lines; i++) {
		fprintf(out, "<text x=\"%d\" y=\"%zu\">", MARGIN,
			MARGIN / 2 + i * TEXT_LINE_HEIGHT);
		escaped_write(strsep(&rest, "\n") ?: "", out);
		fputs("</text>\n", out);
	}
	vector_foreach(box, &boxes)
		box_write(&picture, box, top);
	fputs("</svg>\n", out);
}
