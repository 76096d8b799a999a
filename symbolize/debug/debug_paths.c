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

static char *directory_of(const char *path)
{
	return *path == '/' ? xasprintf("%.*s", (int)(strrchr(path, '/') - path), path) : NULL;
}

void debug_paths_list(const struct debug_places *places, const char *path,
		      const struct debug_link *link, char paths[DEBUG_PATHS_SIZE])
{
	_cleanup_(freep) char *directory = directory_of(path);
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

static void packages_add(struct lister *lister, const struct debug_places *places, const char *path,
			 const char *debug_path)
{
	vector_foreach(folder, &places->folders)
		path_add(lister, PATH_TRUSTED, "%s/%s.dwp", *folder, text_base_name(path));
	if (lister->directory) {
		path_add(lister, PATH_ANYWHERE, "%s.dwp", path);
		path_add(lister, PATH_ANYWHERE, SYSTEM_FOLDER "%s.dwp", path);
	}
	if (debug_path)
		path_add(lister, PATH_ANYWHERE, "%s.dwp", debug_path);
}

/* Where the compiler put the file, and where it is if it has been moved with the program. */
static void objects_add(struct lister *lister, const struct debug_places *places,
			const struct split_link *link)
{
	const char *name = link->name, *base_name = text_base_name(name);

	vector_foreach(folder, &places->folders) {
		if (name != base_name && !strstr(name, ".."))
			path_add(lister, PATH_TRUSTED, "%s/%s", *folder, name);
		path_add(lister, PATH_TRUSTED, "%s/%s", *folder, base_name);
	}
	if (*name == '/')
		path_add(lister, PATH_ANYWHERE, "%s", name);
	else if (*link->directory == '/')
		path_add(lister, PATH_ANYWHERE, "%s/%s", link->directory, name);
	if (!lister->directory)
		return;
	if (*name != '/' && name != base_name)
		path_add(lister, PATH_ANYWHERE, "%s/%s", lister->directory, name);
	path_add(lister, PATH_ANYWHERE, "%s/%s", lister->directory, base_name);
}

void split_paths_list(const struct debug_places *places, const char *path, const char *debug_path,
		      const struct split_link *link, char paths[DEBUG_PATHS_SIZE])
{
	_cleanup_(freep) char *directory = directory_of(path);
	struct lister lister = { .at = paths,
				 .end = paths + DEBUG_PATHS_SIZE,
				 .directory = directory };

	*lister.at = 0;
	if (*link->name)
		objects_add(&lister, places, link);
	else
		packages_add(&lister, places, path, debug_path);
}

char *debug_download_name(const struct build_id *id)
{
	char text[BUILD_ID_TEXT_SIZE];

	build_id_format(id, text);
	return xasprintf("%s.debug", text);
}
