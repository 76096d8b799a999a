#include "daemon/labels/program_name.h"

#include <errno.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/text.h"
#include "bpf/abi/abi.h"
#include "daemon/labels/script_names.h"
#include "daemon/labels/scripts.h"

/* The kernel puts exec's path at the very top of the stack, below one empty word. */
#define SMALLEST_PAGE 4096

void program_name_deinit(struct program_name *name)
{
	free(name->text);
	free(name->relative_script);
	*name = (struct program_name){};
}

static struct program_name name_make(const char *text, bool is_final)
{
	bool is_usable = text && *text && strlen(text) <= MAX_PROGRAM_NAME;

	return (struct program_name){ .text = is_usable ? xstrdup(text) : NULL,
				      .is_final = is_final };
}

/*
 * Returns @started, unless that says less than the executable's name: /proc/self/exe, /dev/fd/3 and
 * a temporary name. Nor does it count if a comm could not tell the two apart, so that a program
 * has the same name however it is learnt.
 */
static const char *started_name(const char *executable, const char *started)
{
	return text_equal(started, "exe") || !started[strspn(started, "0123456789")] ||
			       name_is_made_up(started) ||
			       !strncmp(started, text_base_name(executable), COMM_SIZE - 1) ?
		       NULL :
		       started;
}

/* BusyBox is whatever it was started as. */
static const struct interpreter *interpreter_of(const char *executable, const char *started)
{
	const char *name = text_base_name(executable);

	return interpreter_by_name(text_equal(name, "busybox") ? started : name);
}

struct program_name program_name_from_comm(const char *executable, const char *comm)
{
	const char *name = started_name(executable, comm);
	bool is_cut = strlen(comm) == COMM_SIZE - 1 &&
		      strncmp(comm, text_base_name(executable), COMM_SIZE - 1) != 0;

	if (!*comm || is_cut)
		return name_make(NULL, false);
	return name_make(name, !interpreter_of(executable, comm));
}

/* Returns exec's path, or NULL if it is cut short or has been written over. */
static const char *path_check(const struct process_start *start, struct cursor bytes)
{
	const char *path = cursor_string(&bytes);

	return !bytes.failed && !cursor_left(&bytes) &&
			       (start->path_start + start->path_size + 8) % SMALLEST_PAGE == 0 ?
		       path :
		       NULL;
}

/*
 * Lists the arguments that were read whole. Returns false if the command line has been rewritten,
 * which shows in strings that no longer begin where argv points, or end where the kernel's did.
 */
static bool arguments_list(const struct process_start *start, struct cursor pointers,
			   struct cursor strings, struct string_vector *ret, bool *is_whole)
{
	uint64_t count = cursor_u64(&pointers), address = start->arguments_start;
	bool has_moved = false;

	*is_whole = false;
	while (ret->count < count) {
		uint64_t pointer = cursor_u64(&pointers);
		const char *argument;

		if (pointers.failed)
			break;
		/* PHP points them at the end of the environment, in case it sets a title later. */
		has_moved |= pointer != address;
		if (pointer != address && pointer != start->path_start - 1)
			return false;
		argument = cursor_string(&strings);
		if (strings.failed) {
			if (start->arguments_size == start->arguments_end - start->arguments_start)
				return false;
			break;
		}
		vector_push(ret, argument);
		address += strlen(argument) + 1;
	}
	if (ret->count < count || pointers.failed) {
		/* Only the next pointer would confirm where the last of them ends. */
		ret->count -= ret->count && pointers.failed;
		return !has_moved;
	}
	*is_whole = true;
	return address == start->arguments_end;
}

/* @fallback is the name where the path gives none. */
static struct program_name name_of_file(const char *path, const char *fallback)
{
	bool needs_directory;
	_cleanup_(freep) char *text = script_name(path, &needs_directory);
	struct program_name name = name_make(text ?: fallback, !needs_directory);

	name.relative_script = needs_directory ? xstrdup(path) : NULL;
	return name;
}

struct program_name program_name_from_start(const char *executable, struct cursor bytes)
{
	_cleanup_(vector_freep) struct string_vector arguments = {};
	const void *header = cursor_bytes(&bytes, sizeof(struct process_start));
	const struct interpreter *interpreter;
	struct process_start start = {};
	const char *path, *base, *started;
	struct cursor pointers;
	struct script script;
	bool is_whole;

	if (header)
		memcpy(&start, header, sizeof(start));
	pointers = cursor_slice(&bytes, start.pointers_size);
	path = path_check(&start, cursor_slice(&bytes, start.path_size));
	if (!path)
		return name_make(NULL, false);
	base = text_base_name(path);
	started = started_name(executable, base);
	interpreter = interpreter_of(executable, base);
	if (!interpreter)
		return name_make(started, true);
	/* The path is that of a script with a #! line, or of a link that names the service. */
	if (started && interpreter_by_name(started) != interpreter)
		return name_of_file(path, NULL);
	if (!arguments_list(&start, pointers, cursor_slice(&bytes, start.arguments_size),
			    &arguments, &is_whole))
		return name_make(started, false);
	script = script_find(interpreter, &arguments);
	if (script.kind == SCRIPT_FILE)
		return name_of_file(script.text, started);
	if (script.kind == SCRIPT_MODULE)
		return name_make(script.text, true);
	return name_make(started, script.kind == SCRIPT_NONE || is_whole);
}

void program_name_set_directory(struct program_name *name, const char *working_directory)
{
	_cleanup_(freep) char *path = xasprintf("%s/%s", working_directory, name->relative_script);
	struct program_name whole = name_of_file(path, name->text);

	program_name_deinit(name);
	*name = whole;
}

int program_name_read(struct opener *opener, uint32_t tid, const char *executable,
		      struct program_name *ret)
{
	_cleanup_(program_name_deinit) struct program_name name = {};
	_cleanup_(vector_freep) struct buffer text = {};
	int err = opener_read_start(opener, tid, &text);

	if (err)
		return err;
	name = program_name_from_start(executable, cursor_over(text.items, text.count));
	if (name.relative_script) {
		err = opener_read_working_directory(opener, tid, name.relative_script, &text);
		if (!err)
			program_name_set_directory(&name, buffer_string(&text));
		else if (err != -ENOENT)
			return err;
	}
	*ret = (struct program_name){ .text = TAKE_PTR(name.text),
				      .is_final = true,
				      .is_lost = !name.is_final && interpreter_of(executable, "") };
	return 0;
}
