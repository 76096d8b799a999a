#include "symbolize/debug/debug_paths.h"

#include <stdarg.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/text.h"

#define SYSTEM_FOLDER "/usr/lib/debug"

struct lister {
	char *at;
	char *end;
	const struct debug_link *link;
	char build_id[BUILD_ID_TEXT_SIZE];
	const char *directory; /* of the file that has the link, or NULL */
};

/* A path that does not fit is left out. */
static _printf_(3) void path_add(struct lister *lister, enum path_kind kind, const char *format,
				 ...)
{
	size_t room = lister->end - lister->at;
	va_list arguments;
	int length;

	if (room < 3)
		return;
	va_start(arguments, format);
	length = vsnprintf(lister->at + 1, room - 2, format, arguments);
	va_end(arguments);
	if ((size_t)length < room - 2) {
		*lister->at = (char)kind;
		lister->at += length + 2;
	}
	*lister->at = 0;
}

static void folder_add(struct lister *lister, enum path_kind kind, const char *folder)
{
	const char *name = lister->link->path, *directory = lister->directory;

	if (lister->link->build_id.size >= 2)
		path_add(lister, kind, "%s/.build-id/%.2s/%s.debug", folder, lister->build_id,
			 lister->build_id + 2);
	if (!*name)
		return;
	if (kind == PATH_TRUSTED)
		path_add(lister, kind, "%s/%s", folder,
			 strstr(name, "..")		     ? text_base_name(name) :
			 text_after(name, SYSTEM_FOLDER "/") ?:
							       text_base_name(name));
	if (!directory || strchr(name, '/'))
		return;
	path_add(lister, kind, "%s%s/%s", folder, directory, name);
	/* A package may still call /usr/lib by its old name, /lib. */
	if (text_after(directory, "/usr/"))
		path_add(lister, kind, "%s%s/%s", folder, directory + strlen("/usr"), name);
}

void debug_paths_list(const struct debug_places *places, const char *path,
		      const struct debug_link *link, char paths[DEBUG_PATHS_SIZE])
{
	_cleanup_(freep) char *directory =
		*path == '/' ? xasprintf("%.*s", (int)(strrchr(path, '/') - path), path) : NULL;
	_cleanup_(freep) char *download = debug_download_name(&link->build_id);
	struct lister lister = {
		.at = paths,
		.end = paths + DEBUG_PATHS_SIZE,
		.link = link,
		.directory = directory,
	};

	*lister.at = 0;
	build_id_format(&link->build_id, lister.build_id);
	vector_foreach(folder, &places->folders)
		folder_add(&lister, PATH_TRUSTED, *folder);
	folder_add(&lister, PATH_ANYWHERE, SYSTEM_FOLDER);
	if (*link->path == '/') {
		path_add(&lister, PATH_ANYWHERE, "%s", link->path);
	} else if (*link->path && directory) {
		path_add(&lister, PATH_ANYWHERE, "%s/%s", directory, link->path);
		path_add(&lister, PATH_ANYWHERE, "%s/.debug/%s", directory, link->path);
	}
	if (places->downloads && link->build_id.size)
		path_add(&lister, PATH_TRUSTED, "%s/%s", places->downloads, download);
}

char *debug_download_name(const struct build_id *id)
{
	char text[BUILD_ID_TEXT_SIZE];

	build_id_format(id, text);
	return xasprintf("%s.debug", text);
}
