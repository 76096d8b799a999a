#include "daemon/commands/command_runtime.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <glob.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/text.h"
#include "daemon/kinds/early_runtime.h"

/* The kernel reads no more of a script's first line. */
#define MAX_FIRST_LINE 256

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

/* The program dotnet has the runtimes of its installation beside it. */
static bool coreclr_find(const char *program, struct guessed_file *ret)
{
	_cleanup_(freep) char *pattern =
		xasprintf("%.*sshared/Microsoft.NETCore.App/*/libcoreclr.so",
			  (int)(text_base_name(program) - program), program);
	glob_t found = {};

	if (text_equal(text_base_name(program), "dotnet") && glob(pattern, 0, NULL, &found) == 0)
		file_take(found.gl_pathv[0], ret);
	globfree(&found);
	return *ret->path;
}

/* The BEAM is always started by other programs, which end in an `erl` of its installation. */
static bool beam_find(const struct guessed_file *launcher, struct guessed_file *ret)
{
	static const char pattern[] = "{erts-*/,}bin/beam.smp";
	struct guessed_file erl;

	if (fnmatch("@(erl|erlc|escript|dialyzer|rebar3|elixir|elixirc|iex|mix)",
		    text_base_name(launcher->path), FNM_EXTMATCH))
		return false;
	library_find(launcher->path, pattern, ret);
	if (!*ret->path && program_find("erl", &erl))
		library_find(erl.path, pattern, ret);
	/* Behind a version manager's shim. The name alone still has the sampler loaded. */
	if (!*ret->path)
		snprintf(ret->path, sizeof(ret->path), "beam.smp");
	return true;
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
	if (!program_find(command, &program) || beam_find(&program, &ret->program) ||
	    !script_follow(&program))
		return;
	kind = runtime_by_file_name(program.path);
	version = kind ? text_after(text_base_name(program.path), runtime_file_stem(kind)) : NULL;
	pattern = version ? xasprintf("{lib,lib64,lib/*-linux-*}/lib%s*%s.so.*",
				      runtime_file_stem(kind), version) :
			    xstrdup("{,jre/}lib/{,amd64/,aarch64/}server/libjvm.so");
	if (!coreclr_find(program.path, &ret->library))
		library_find(program.path, pattern, &ret->library);
	if (version || *ret->library.path)
		ret->program = program;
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

	early_runtime_of_files(&program, &library, pipeline);
}
