/* Writes what the format top shows as data. docs/reports.md lists the fields. */
#include "daemon/views/causes.h"
#include "daemon/views/json_text.h"
#include "daemon/views/oom.h"
#include "daemon/views/ranking.h"

static void text_write(const char *key, const char *text, FILE *out)
{
	fprintf(out, ",\"%s\":", key);
	json_put_string(text ?: "", out);
}

/* One field, or in a difference three. */
static void sides_write(const struct ranking *ranking, const char *key, const uint64_t *sides,
			FILE *out)
{
	fprintf(out, ",\"%s\":%lu", key, sides[SIDE_NOW]);
	if (ranking->is_difference)
		fprintf(out, ",\"base_%s\":%lu,\"%s_within_noise\":%s", key, sides[SIDE_BASE], key,
			ranking_is_noise(ranking, sides) ? "true" : "false");
}

static void ranks_write(const struct ranking *ranking, const struct ranks *ranks, uint64_t limit,
			FILE *out)
{
	fputc('[', out);
	for (size_t i = 0; i < MIN(ranks->count, limit ?: SIZE_MAX); i++) {
		const struct rank *rank = &ranks->items[i];

		fputs(i ? ",\n{\"name\":" : "\n{\"name\":", out);
		json_put_string(rank->name, out);
		if (!ranks->key) {
			text_write("file", rank->file, out);
			text_write("module", rank->module, out);
			text_write("language", frame_kind_name(rank->kind), out);
			sides_write(ranking, "self", rank->self, out);
		}
		sides_write(ranking, "total", rank->total, out);
		fputc('}', out);
	}
	fputc(']', out);
}

static void frame_write(const char *key, const struct cause_frame *frame, FILE *out)
{
	fprintf(out, ",\"%s\":", key);
	if (!frame->name) {
		fputs("null", out);
		return;
	}
	fputs("{\"name\":", out);
	json_put_string(frame->name, out);
	text_write("file", frame->file, out);
	fprintf(out, ",\"line\":%u}", frame->line);
}

static void causes_write(const struct profile *profile, const struct ranking *ranking, FILE *out)
{
	struct causes causes;

	causes_find(profile, ranking->noise, &causes);
	fputs(",\n\"causes\":[", out);
	for (const struct cause *cause = causes.items; cause < causes.items + causes.count;
	     cause++) {
		fprintf(out, "%s\n{\"total\":%lu,\"base_total\":%lu",
			cause > causes.items ? "," : "", cause->sides[SIDE_NOW],
			cause->sides[SIDE_BASE]);
		frame_write("function", &cause->deepest.function, out);
		frame_write("via", &cause->library, out);
		frame_write("caller", &cause->deepest.caller, out);
		frame_write("entry", &cause->entry.function, out);
		frame_write("entry_caller", &cause->entry.caller, out);
		text_write("service", cause->service, out);
		fputc('}', out);
	}
	fputc(']', out);
}

void json_write(const struct profile *profile, struct view *view, FILE *out)
{
	struct profile_type type = profile->types[profile->default_type];
	_cleanup_(ranking_deinit) struct ranking ranking;

	ranking_make(&ranking, profile, view);
	view_add_note(view, ranking.note);
	fprintf(out, "{\"start_ms\":%lu,\"duration_ms\":%lu", profile->time / 1000000,
		profile->duration / 1000000);
	text_write("title", view->title, out);
	if (ranking.is_difference)
		text_write("base_title", view->base_title, out);
	text_write("type", profile_string(profile, type.name), out);
	text_write("unit", profile_string(profile, type.unit), out);
	sides_write(&ranking, "total", ranking.sums, out);
	if (ranking.is_difference)
		causes_write(profile, &ranking, out);
	fputs(",\n\"oom_kills\":", out);
	oom_write_json(profile, view, out);
	fputs(",\n\"labels\":{", out);
	for (size_t i = 0; i < ranking.label_count; i++) {
		json_put_comma(i, out);
		json_put_string(ranking.labels[i].key, out);
		fputc(':', out);
		ranks_write(&ranking, &ranking.labels[i], view->rows, out);
	}
	fputs("},\n\"functions\":", out);
	ranks_write(&ranking, &ranking.functions, view->rows, out);
	fputs("}\n", out);
}
