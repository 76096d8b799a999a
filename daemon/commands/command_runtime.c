#include "daemon/commands/command_runtime.h"

#include <fcntl.h>
#include <glob.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/text.h"
#include "daemon/host/files/tables.h"

/* The kernel reads no more of a script's first line. */
#define MAX_FIRST_LINE 256

#define READ_TIMEOUT (2 * SECOND)
#define MAX_PROCESSES 8

static bool file_take(const char *path, struct guessed_file *ret)
{
	struct stat status;

	if (stat(path, &status) || !S_ISREG(status.st_mode) || !realpath(path, ret->path)) {
		ret->path[0] = 0;
		return false;
	}
	ret->device = status.st_dev;
	ret->inode = status.st_ino;
	return true;
}

static bool program_find(const char *name, struct guessed_file *ret)
{
	_cleanup_(freep) char *folders = xstrdup(getenv("PATH") ?: "/bin:/usr/bin");

	if (strchr(name, '/'))
		return file_take(name, ret);
	for (char *rest = folders, *folder; (folder = strsep(&rest, ":"));) {
		_cleanup_(freep) char *path = xasprintf("%s/%s", *folder ? folder : ".", name);

		if (access(path, X_OK) == 0 && file_take(path, ret))
			return true;
	}
	return false;
}

/* If @program is a script, replaces it by what runs it. Returns false if that is not found. */
static bool script_follow(struct guessed_file *program)
{
	_cleanup_(closep) int fd = open(program->path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	char line[MAX_FIRST_LINE + 1] = "", *word, *rest;

	if (fd < 0 || read(fd, line, MAX_FIRST_LINE) < 0 || !text_after(line, "#!"))
		return true;
	line[strcspn(line, "\n")] = 0;
	word = strtok_r(line + 2, " \t", &rest);
	if (word && text_equal(text_base_name(word), "env")) {
		do
			word = strtok_r(NULL, " \t", &rest);
		while (word && (*word == '-' || strchr(word, '=')));
	}
	return word && program_find(word, program);
}

/* Takes the first file that matches @pattern, from the folder above that of @program. */
static void library_find(const char *program, const char *pattern, struct guessed_file *ret)
{
	_cleanup_(freep) char *whole =
		xasprintf("%.*s../%s", (int)(text_base_name(program) - program), program, pattern);
	glob_t found = {};

	if (glob(whole, GLOB_BRACE, NULL, &found) == 0)
		file_take(found.gl_pathv[0], ret);
	globfree(&found);
}

/*
 * PREFIX/bin/ruby3.1 has libruby-3.1.so.3.1, in a folder such as PREFIX/lib/x86_64-linux-gnu. All
 * programs of a JDK have its libjvm.so.
 */
void command_runtime_guess(const char *command, struct command_runtime *ret)
{
	_cleanup_(freep) char *pattern = NULL;
	struct guessed_file program = {};
	enum runtime_kind kind;
	const char *version;

	*ret = (struct command_runtime){};
	if (!program_find(command, &program) || !script_follow(&program))
		return;
	kind = runtime_by_file_name(program.path);
	version = kind ? text_after(text_base_name(program.path), runtime_name(kind)) : NULL;
	pattern = version ? xasprintf("{lib,lib64,lib/*-linux-*}/lib%s*%s.so.*", runtime_name(kind),
				      version) :
			    xstrdup("{,jre/}lib/{,amd64/,aarch64/}server/libjvm.so");
	library_find(program.path, pattern, &ret->library);
	if (version || *ret->library.path)
		ret->program = program;
}

/* Returns a mapping whose file has been read, or NULL. @pid is 0 for a file that is not mapped. */
static struct mapping *file_read(const struct map_entry *entry, uint32_t pid,
				 struct pipeline *pipeline, uint64_t deadline)
{
	struct host *host = pipeline_host(pipeline);
	struct mapping_route route = {
		.root.tid = pid, .start = entry->start, .end = entry->end, .time = clock_now()
	};
	struct mapping *mapping;

	if (!entry->path || entry->path[0] != '/')
		return NULL;
	mapping = mapping_create(&host->mappings, entry, route.time);
	while (!mapping_prepare(&host->tables, mapping, &route) && clock_now() < deadline)
		pipeline_turn(pipeline, deadline);
	if (mapping->file && mapping->file->facts.format)
		return mapping;
	mapping_unref(&host->mappings, mapping);
	return NULL;
}

static void files_expect(const struct map_entry *executable, const struct map_entry *loaded,
			 uint32_t pid, struct pipeline *pipeline, uint64_t deadline)
{
	struct mapping *program = file_read(executable, pid, pipeline, deadline), *library = NULL;
	struct host *host = pipeline_host(pipeline);

	if (!program)
		return;
	if (!program->file->facts.interpreter.runtime.kind)
		library = file_read(loaded, pid, pipeline, deadline);
	runtimes_expect_unseen(&host->runtimes, program->file, (library ?: program)->file);
	if (library)
		mapping_unref(&host->mappings, library);
	mapping_unref(&host->mappings, program);
}

static struct map_entry entry_of(struct guessed_file *file)
{
	file->path[sizeof(file->path) - 1] = 0;
	return (struct map_entry){ .device = file->device,
				   .inode = file->inode,
				   .path = file->path };
}

void command_runtime_expect(struct command_runtime *runtime, struct pipeline *pipeline)
{
	struct map_entry program = entry_of(&runtime->program);
	struct map_entry library = entry_of(&runtime->library);

	files_expect(&program, &library, 0, pipeline, clock_now() + READ_TIMEOUT);
}

/* @text is from opener_scan(). */
static void scanned_expect(struct buffer *text, uint32_t pid, struct pipeline *pipeline,
			   uint64_t deadline)
{
	char *executable = buffer_string(text), *rest = executable + strlen(executable) + 1;
	struct map_entry entry, program = {}, library = {};

	for (char *line; (line = strsep(&rest, "\n"));) {
		if (!map_entry_parse(line, &entry))
			continue;
		if (text_equal(entry.path, executable))
			program = entry;
		else if (!library.path && runtime_by_file_name(entry.path))
			library = entry;
	}
	if (library.path || runtime_by_file_name(executable))
		files_expect(&program, &library, pid, pipeline, deadline);
}

void process_runtimes_expect(const struct u32_vector *pids, struct pipeline *pipeline)
{
	struct opener opener = { .helper = &pipeline_host(pipeline)->inspector.helper };
	uint64_t deadline = clock_now() + READ_TIMEOUT;

	for (size_t i = 0; i < MIN(pids->count, MAX_PROCESSES) && clock_now() < deadline; i++) {
		_cleanup_(vector_freep) struct buffer text = {};

		if (opener_scan(&opener, pids->items[i], &text) == 0)
			scanned_expect(&text, pids->items[i], pipeline, deadline);
	}
	opener_close(&opener);
}
