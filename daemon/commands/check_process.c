#include "daemon/commands/check_process.h"

#include <errno.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/interner.h"
#include "base/text.h"
#include "daemon/common/log.h"
#include "daemon/host/processes/jits.h"
#include "symbolize/sandbox/reader.h"

/* A share of the code, in percent, below which a gap is not worth a user's time. */
#define NOTABLE_SHARE 1.0

struct checker {
	struct helper helper;
	struct opener opener;
	const struct debug_places *places;
	uint32_t tid;
	struct jit_request jit;
	json_t *files;
	enum runtime_kind runtime; /* that of the first file whose frames can be walked */
};

/* "problem" and "improve" are arrays, since a file may have several. */
static void field_show(json_t *fields, const char *name, const char *text)
{
	if (!text_equal(name, "problem") && !text_equal(name, "improve"))
		return (void)json_object_set_new(fields, name, json_inert(text));
	if (!json_object_get(fields, name))
		json_object_set_new(fields, name, json_array());
	json_array_append_new(json_object_get(fields, name), json_inert(text));
}

static json_t *file_add(const struct checker *checker, const char *path)
{
	json_t *fields = json_pack("{so}", "path", json_inert(path));

	json_array_append_new(checker->files, fields);
	return fields;
}

static double share_of(const struct file_facts *facts, uint64_t bytes)
{
	uint64_t all = facts->uncovered + facts->unsupported;

	for (size_t i = 0; i < RULE_SOURCES; i++)
		all += facts->covered[i];
	return 100.0 * (double)bytes / (double)MAX(all, 1);
}

static void share_append(struct buffer *line, const struct file_facts *facts, const char *name,
			 uint64_t bytes)
{
	_cleanup_(freep) char *text =
		xasprintf("%s%s %.1f%%", line->count ? ", " : "", name, share_of(facts, bytes));

	if (bytes)
		buffer_append_string(line, text);
}

static void rules_show(json_t *fields, const struct file_facts *facts)
{
	static const char *const sources[RULE_SOURCES] = {
		[RULES_FROM_EH_FRAME] = ".eh_frame",
		[RULES_FROM_DEBUG_FRAME] = ".debug_frame",
		[RULES_FROM_GO] = "Go's function table",
		[RULES_FROM_CODE] = "reading the code",
		[RULES_FROM_FRAME_POINTERS] = "frame pointers",
	};
	_cleanup_(vector_freep) struct buffer line = {};

	for (size_t i = 0; i < RULE_SOURCES; i++)
		share_append(&line, facts, sources[i], facts->covered[i]);
	share_append(&line, facts, "unsupported", facts->unsupported);
	share_append(&line, facts, "none", facts->uncovered);
	field_show(fields, "unwind", line.count ? buffer_string(&line) : "none");
}

static void names_show(json_t *fields, const struct file_facts *facts,
		       const struct debug_choice *choice)
{
	static const struct {
		enum name_source source;
		const char *text;
	} sources[] = { { NAMES_FROM_GO, "Go's function table" },
			{ NAMES_FROM_DWARF, "DWARF" },
			{ NAMES_FROM_SYMTAB, ".symtab" },
			{ NAMES_FROM_MINI_DEBUG, "MiniDebugInfo" } };
	uint32_t found = facts->name_sources | choice->name_sources;
	_cleanup_(vector_freep) struct buffer line = {};

	for (size_t i = 0; i < ARRAY_SIZE(sources); i++) {
		if (!(found & sources[i].source))
			continue;
		buffer_append_string(&line, line.count ? ", " : "");
		buffer_append_string(&line, sources[i].text);
	}
	field_show(fields, "names",
		   line.count		     ? buffer_string(&line) :
		   found & NAMES_FROM_DYNSYM ? ".dynsym (exported functions only)" :
					       "none");
	if (choice->path)
		field_show(fields, "debug", choice->path);
	if (choice->refused) {
		_cleanup_(freep) char *text =
			xasprintf("%s is from another build, and is not used", choice->refused);

		field_show(fields, "problem", text);
	}
}

static void names_advise(json_t *fields, const struct file_facts *facts,
			 const struct debug_choice *choice)
{
	uint32_t found = facts->name_sources | choice->name_sources;

	if (!(found & (NAMES_FROM_SYMTAB | NAMES_FROM_GO | NAMES_FROM_MINI_DEBUG)))
		field_show(
			fields, "improve",
			"functions without a symbol show as FILE+0xSTART; run a build that is not stripped");
	if (!(found & (NAMES_FROM_DWARF | NAMES_FROM_GO)))
		field_show(
			fields, "improve",
			"for lines and inlined calls, install its debug package, build it with -g, or give --debug-dir or --debuginfod");
	if (choice->lacks_shared)
		field_show(fields, "improve",
			   "for inlined calls, install the dwz file that its DWARF refers to");
	if (!facts->build_id.size)
		field_show(fields, "improve",
			   "link it with --build-id, so that its debug information can be found");
}

static void interpreter_show(json_t *fields, const struct runtime_facts *facts)
{
	_cleanup_(freep) char *text = NULL;

	if (!facts->runtime.kind)
		return;
	text = xasprintf("%s %s", runtime_title(facts->runtime.kind), facts->version);
	field_show(fields, "runtime", text);
	if (!facts->is_known)
		field_show(
			fields, "problem",
			"lsprofd does not know this version or build, so stacks have native frames only");
}

static void facts_show(json_t *fields, const struct file_facts *facts,
		       const struct debug_choice *choice, bool is_vdso)
{
	char build_id[BUILD_ID_TEXT_SIZE];

	build_id_format(&facts->build_id, build_id);
	field_show(fields, "build_id", *build_id ? build_id : "none");
	rules_show(fields, facts);
	names_show(fields, facts, choice);
	interpreter_show(fields, &facts->interpreter);
	if (is_vdso)
		return;
	if (facts->format == FORMAT_FOREIGN_ELF)
		field_show(
			fields, "improve",
			"stacks in 32-bit code are never whole; build it for 64 bits, or on x86 with -fno-omit-frame-pointer for its callers");
	if (share_of(facts, facts->uncovered) >= NOTABLE_SHARE)
		field_show(
			fields, "improve",
			"stacks end in code without rules; build it with -fasynchronous-unwind-tables, and give assembly .cfi directives");
	if (share_of(facts, facts->unsupported) >= NOTABLE_SHARE)
		field_show(
			fields, "improve",
			"stacks end in code whose CFI is not supported; build it with -fno-omit-frame-pointer");
	names_advise(fields, facts, choice);
}

static void request_make(const struct checker *checker, const struct map_entry *entry,
			 struct open_request *ret)
{
	*ret = (struct open_request){ .root.tid = checker->tid,
				      .start = entry->start,
				      .end = entry->end,
				      .device = entry->device,
				      .inode = entry->inode,
				      .mapped_at = clock_read(CLOCK_REALTIME) };
	snprintf(ret->path, sizeof(ret->path), "%.*s", map_path_length(entry->path), entry->path);
}

static void file_show(struct checker *checker, const struct map_entry *entry)
{
	_cleanup_(debug_choice_deinit) struct debug_choice choice = DEBUG_CHOICE_INIT;
	_cleanup_(vector_freep) struct debug_verdicts verdicts = {};
	_cleanup_(unwind_table_deinit) struct unwind_table table = {};
	struct file_facts facts = {};
	struct open_request request;
	struct opened opened = {};
	struct open_file file;
	json_t *fields;
	int err;

	request_make(checker, entry, &request);
	if (text_equal(entry->path, "[vdso]"))
		file.fd = entry->start > UINT32_MAX ? vdso_open(&opened.id) : -ENOEXEC;
	else
		file.fd = opener_open(&checker->opener, &request, &opened);
	file.id = opened.id;
	err = MIN(file.fd, 0) ?:
				reader_read_table(&checker->helper,
						  &(struct table_request){ .file = file,
									   .max_rows = MAX_FILE_ROWS,
									   .is_whole = true },
						  &facts, &table);
	closep(&file.fd);
	fields = file_add(checker, entry->path);
	if (facts.is_assembly) {
		field_show(fields, "unwind", "by the .NET runtime that has loaded it");
		field_show(fields, "names", "its metadata");
		return;
	}
	if (err || !facts.format) {
		field_show(fields, "unwind", "none");
		field_show(fields, "names", "none");
		field_show(fields, "problem", reader_explain(err ?: -ENOEXEC));
		return;
	}
	debug_search(&checker->opener, checker->places,
		     &(struct debug_subject){ .path = request.path,
					      .id = &file.id,
					      .facts = &facts,
					      .root = request.root },
		     &verdicts, &choice);
	facts_show(fields, &facts, &choice, !entry->inode);
	if (facts.interpreter.is_known && checker->runtime)
		field_show(
			fields, "problem",
			"the process has another runtime too, and only that one's frames are shown");
	else if (facts.interpreter.is_known)
		checker->runtime = facts.interpreter.runtime.kind;
}

static void jit_show(struct checker *checker, const char *executable, uint64_t size)
{
	static const struct {
		const char *runtime;
		const char *advice;
	} flags[] = {
		{ "node", "run node with --perf-basic-prof --interpreted-frames-native-stack" },
		{ "dotnet", "run dotnet with DOTNET_PerfMapEnabled=1" },
		{ "beam", "run erl with +JPperf true" },
		{ "",
		  "have the runtime keep frame pointers, and write a perf map or a jitdump file" },
	};
	struct jit_place none = { .directory = -1, .log.fd = -1 }, place = none;
	int err = opener_find_jit(&checker->opener, &checker->jit, &none, &place);
	_cleanup_(freep) char *map = xasprintf("/tmp/perf-%u.map", place.owner.pid);
	_cleanup_(freep) char *title = xasprintf("[jit] (%lu KiB of anonymous code)", size / KIB);
	json_t *fields = file_add(checker, title);
	size_t i = 0;

	field_show(fields, "unwind", "frame pointers");
	field_show(fields, "names",
		   place.log.fd < 0	    ? "none" :
		   place.format == JIT_DUMP ? checker->jit.dump.path :
					      map);
	if (err == -EKEYREJECTED)
		field_show(fields, "problem", JIT_REFUSED);
	while (!text_after(text_base_name(executable), flags[i].runtime))
		i++;
	if (place.log.fd < 0)
		field_show(fields, "improve", flags[i].advice);
	closep(&place.log.fd);
	closep(&place.directory);
}

/* What the walker of each runtime makes of generated code. */
static const struct {
	const char *unwind;
	const char *names;
	const char *leaves; /* or NULL */
} generated[RUNTIME_KINDS] = {
	[RUNTIME_JAVA] = { "the JVM's own tables", "the JVM's own tables",
			   "exact only with -XX:+UnlockDiagnosticVMOptions -XX:+DebugNonSafepoints" },
	[RUNTIME_JAVASCRIPT] = { "V8's own frames", "V8's own tables", NULL },
	[RUNTIME_DOTNET] = { "the runtime's own map of code", "the metadata of its assemblies",
			     "inlined calls count as their callers; lines need a portable PDB" },
	[RUNTIME_PHP] = { "the interpreter's frame, or for PCRE's patterns their code",
			  "PHP's own frames",
			  "under opcache's JIT, the innermost frame has no line" },
	[RUNTIME_ERLANG] = { "the Erlang process's own stack", "the BEAM's own tables", NULL },
	[RUNTIME_LUA] = { "the interpreter's frame", "the snapshots of LuaJIT's traces",
			  "in a trace, the innermost frame has no line" },
};

static void generated_show(const struct checker *checker, uint64_t size)
{
	enum runtime_kind kind = checker->runtime;
	_cleanup_(freep) char *title =
		xasprintf("[%s] (%lu KiB of generated code)", runtime_name(kind), size / KIB);
	json_t *fields = file_add(checker, title);

	field_show(fields, "unwind", generated[kind].unwind);
	field_show(fields, "names", generated[kind].names);
	if (generated[kind].leaves)
		field_show(fields, "leaves", generated[kind].leaves);
}

static void mappings_show(struct checker *checker, char *executable)
{
	char *rest = executable + strlen(executable) + 1;
	_cleanup_(interner_deinit) struct interner seen = {};
	uint64_t anonymous = 0;
	struct map_entry entry;

	for (char *line; (line = strsep(&rest, "\n"));) {
		uint32_t known = interner_count(&seen);

		if (!map_entry_parse(line, &entry) || entry.end > INT64_MAX)
			continue;
		if (map_entry_is_anonymous(&entry))
			anonymous += entry.end - entry.start;
		else if (jit_dump_pid(entry.path))
			request_make(checker, &entry, &checker->jit.dump);
		else if (interner_add(&seen, (uint64_t[]){ entry.device, entry.inode },
				      2 * sizeof(uint64_t)) == known)
			file_show(checker, &entry);
	}
	checker->jit.dump.root.tid = checker->tid;
	if (anonymous && generated[checker->runtime].unwind)
		generated_show(checker, anonymous);
	else if (anonymous)
		jit_show(checker, executable, anonymous);
}

/* Once the main thread has exited, only the others show the mappings. */
static int threads_scan(struct checker *checker, uint32_t pid, struct buffer *text)
{
	_cleanup_(freep) char *path = xasprintf("/proc/%u/task", pid);
	_cleanup_(closedirp) DIR *threads = opendir(path);
	int err = -ESRCH;
	uint64_t tid;

	for (const struct dirent *entry;
	     err && err != -ETIMEDOUT && threads && (entry = readdir(threads));) {
		if (!text_to_u64(entry->d_name, &tid))
			continue;
		checker->tid = tid;
		err = opener_scan(&checker->opener, tid, text);
	}
	return err;
}

int check_process(uint32_t pid, uint64_t helper_memory_limit, const struct debug_places *places,
		  json_t *processes)
{
	_cleanup_(vector_freep) struct buffer text = {};
	struct checker checker = { .opener = { .helper = &checker.helper },
				   .places = places,
				   .jit.pid = pid };
	int err = helper_start(&checker.helper, helper_memory_limit) ?:
			  threads_scan(&checker, pid, &text);

	if (!err) {
		char *executable = buffer_string(&text);

		checker.files = json_array();
		json_array_append_new(processes,
				      json_pack("{sI,so,so}", "pid", (json_int_t)pid, "executable",
						json_inert(executable), "files", checker.files));
		mappings_show(&checker, executable);
	}
	opener_close(&checker.opener);
	helper_stop(&checker.helper);
	if (err == -ENOENT || err == -ESRCH)
		return fail(
			EXIT_FAILED,
			"process %u maps no files: it is a kernel thread or has exited; choose another",
			pid);
	return err ? fail(EXIT_FAILED,
			  "cannot read the mappings of process %u: %s; run lsprofd as root", pid,
			  error_text(err)) :
		     0;
}

static void fields_print(json_t *fields)
{
	const char *name;
	json_t *value;

	json_object_foreach(fields, name, value) {
		if (text_equal(name, "path"))
			printf("\n%s\n", json_string_value(value));
		else if (json_is_string(value))
			printf("  %-9s %s\n", text_equal(name, "build_id") ? "build ID" : name,
			       json_string_value(value));
		for (size_t i = 0; i < json_array_size(value); i++)
			printf("  %-9s %s\n", name, json_string_value(json_array_get(value, i)));
	}
}

void check_process_print(const json_t *process)
{
	const json_t *files = json_object_get(process, "files");

	printf("\nProcess %.0f runs %s, and maps:\n", json_number_at(process, "pid"),
	       json_text_at(process, "executable"));
	for (size_t i = 0; i < json_array_size(files); i++)
		fields_print(json_array_get(files, i));
}
