#include "daemon/cli/check_process.h"

#include <errno.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/interner.h"
#include "base/text.h"
#include "daemon/files/mapping.h"
#include "daemon/log.h"
#include "symbolize/helper/reader.h"

/* A share of the code, in percent, below which a gap is not worth a user's time. */
#define NOTABLE_SHARE 1.0

struct checker {
	struct helper helper;
	struct opener opener;
	uint32_t tid;
};

static void field_show(const char *name, const char *text)
{
	_cleanup_(vector_freep) struct buffer inert = {};

	text_append_inert(&inert, text, PATH_MAX);
	if (name)
		printf("  %-9s %s\n", name, buffer_string(&inert));
	else
		printf("\n%s\n", buffer_string(&inert));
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

static void rules_show(const struct file_facts *facts)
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
	field_show("unwind", line.count ? buffer_string(&line) : "none");
}

static const char *names_source(const struct file_facts *facts)
{
	if (facts->name_sources & NAMES_FROM_GO)
		return facts->name_sources & NAMES_FROM_SYMTAB ? "Go's function table, .symtab" :
								 "Go's function table";
	if (facts->name_sources & NAMES_FROM_SYMTAB)
		return ".symtab";
	return facts->name_sources & NAMES_FROM_DYNSYM ? ".dynsym (exported functions only)" :
							 "none";
}

static void facts_show(const struct file_facts *facts, bool is_vdso)
{
	char build_id[2 * MAX_BUILD_ID_SIZE + 1];

	file_facts_build_id(facts, build_id);
	field_show("build ID", *build_id ? build_id : "none");
	rules_show(facts);
	field_show("names", names_source(facts));
	if (is_vdso)
		return;
	if (facts->format == FORMAT_FOREIGN_ELF)
		field_show("improve",
			   "stacks in 32-bit code have only their leaf; build it for 64 bits");
	if (share_of(facts, facts->uncovered) >= NOTABLE_SHARE)
		field_show(
			"improve",
			"stacks end in code without rules; build it with -fasynchronous-unwind-tables, and give assembly .cfi directives");
	if (share_of(facts, facts->unsupported) >= NOTABLE_SHARE)
		field_show(
			"improve",
			"stacks end in code whose CFI is not supported; build it with -fno-omit-frame-pointer");
	if (!(facts->name_sources & (NAMES_FROM_SYMTAB | NAMES_FROM_GO)))
		field_show(
			"improve",
			"functions without a symbol show as FILE+0xSTART; run a build that is not stripped");
	if (!*build_id)
		field_show("improve",
			   "link it with --build-id, so that its debug information can be found");
}

static int file_open(struct checker *checker, const struct map_entry *entry, struct file_id *id)
{
	struct open_request request = { .tid = checker->tid,
					.start = entry->start,
					.end = entry->end,
					.device = entry->device,
					.inode = entry->inode,
					.mapped_at = clock_read(CLOCK_REALTIME) };

	if (text_equal(entry->path, "[vdso]"))
		return entry->start > UINT32_MAX ? vdso_open(id) : -ENOEXEC;
	snprintf(request.path, sizeof(request.path), "%.*s", map_path_length(entry->path),
		 entry->path);
	return opener_open(&checker->opener, &request, id);
}

static void file_show(struct checker *checker, const struct map_entry *entry)
{
	_cleanup_(unwind_table_deinit) struct unwind_table table = {};
	struct file_facts facts = {};
	struct file_id id;
	_cleanup_(closep) int fd = file_open(checker, entry, &id);
	int err = fd < 0 ? fd :
			   reader_read_table(&checker->helper, fd, &id, MAX_FILE_ROWS, &facts,
					     &table);

	field_show(NULL, entry->path);
	if (!err && facts.format) {
		facts_show(&facts, !entry->inode);
		return;
	}
	field_show("unwind", "none");
	field_show("names", "none");
	field_show("problem", reader_explain(err ?: -ENOEXEC));
}

static void mappings_show(struct checker *checker, char *rest)
{
	_cleanup_(interner_deinit) struct interner seen = {};
	uint64_t anonymous = 0;
	struct map_entry entry;

	for (char *line; (line = strsep(&rest, "\n"));) {
		uint32_t known = interner_count(&seen);

		if (!map_entry_parse(line, &entry) || entry.end > INT64_MAX)
			continue;
		if (map_entry_is_anonymous(&entry))
			anonymous += entry.end - entry.start;
		else if (interner_add(&seen, (uint64_t[]){ entry.device, entry.inode },
				      2 * sizeof(uint64_t)) == known)
			file_show(checker, &entry);
	}
	if (!anonymous)
		return;
	printf("\n[jit] (%lu KiB of anonymous code)\n", anonymous / KIB);
	field_show("unwind", "frame pointers");
	field_show("names", "none");
	field_show(
		"improve",
		"have the runtime keep frame pointers, as java does with -XX:+PreserveFramePointer");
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

int check_process(uint32_t pid, uint64_t helper_memory_limit)
{
	_cleanup_(vector_freep) struct buffer text = {};
	struct checker checker = { .opener = { &checker.helper, -1 } };
	int err = helper_start(&checker.helper, helper_memory_limit) ?:
			  threads_scan(&checker, pid, &text);

	if (!err) {
		char *executable = buffer_string(&text);
		_cleanup_(freep) char *title =
			xasprintf("Process %u runs %s, and maps:", pid, executable);

		field_show(NULL, title);
		mappings_show(&checker, executable + strlen(executable) + 1);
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
