#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <sys/prctl.h>

#include "base/text.h"
#include "daemon/commands/commands.h"
#include "daemon/commands/help.h"
#include "daemon/common/log.h"
#include "daemon/query/query_process.h"
#include "daemon/query/rollup_process.h"
#include "daemon/run/daemon.h"
#include "daemon/run/setup.h"
#include "daemon/run/signals.h"
#include "symbolize/sandbox/helper.h"

/* As shells report a death by signal. */
#define EXIT_SIGNAL_BASE 128

static void process_prepare(void)
{
	/* With a standard descriptor closed, the next one opened would get its output. */
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		if (fcntl(fd, F_GETFD) < 0)
			open("/dev/null", O_RDONLY);

	/* Memory holds copies of other programs' stacks, which must never reach a disk. */
	prctl(PR_SET_DUMPABLE, 0);

	/* Large buffers go back to the system when they are freed, and threads share one heap. */
	mallopt(M_MMAP_THRESHOLD, 256 * KIB);
	mallopt(M_ARENA_MAX, 1);
}

static bool has_command(int count, char **arguments)
{
	const struct command_entry *subcommand =
		count > 1 ? subcommand_by_name(arguments[1]) : NULL;

	if (subcommand && subcommand->takes_files)
		return false;
	for (int i = 1; i < count - 1; i++)
		if (text_equal(arguments[i], "--"))
			return true;
	return false;
}

static int run(int count, char **arguments)
{
	_cleanup_(options_deinit) struct options options = {};
	int status = options_parse(&options, count, arguments);

	/* check reports a bad configuration among its findings. */
	if (status && !(options.mode == MODE_CHECK && options.error_is_in_file)) {
		/* Any other status could be taken for the command's own. */
		return fail(has_command(count, arguments) ? EXIT_OWN_FAILURE : status, "%s",
			    options.error);
	}
	if (options.help)
		help_write(command_by_mode(options.mode), stdout);
	else if (options.version)
		puts("lsprofd " VERSION);
	else if (options.mode == MODE_CHECK)
		status = check_run(&options);
	else if (options.mode == MODE_REPORT)
		status = report_run(&options);
	else if (options.mode == MODE_PUSH)
		status = push_run(&options);
	else if (options.mode == MODE_STATUS)
		status = status_run(&options);
	else if (options.mode == MODE_TOP)
		status = top_run(&options);
	else if (options.mode == MODE_DUMP)
		status = dump_run(&options);
	else
		return options.mode == MODE_SNAPSHOT ? snapshot_run(&options) :
						       daemon_run(&options, count, arguments);
	if (fflush(stdout) || ferror(stdout))
		return fail(EXIT_FAILED, "cannot write standard output: %s; redirect it",
			    error_text(-errno));
	return status;
}

int main(int count, char **arguments)
{
	int status;

	if (count == 1 && text_equal(arguments[0], HELPER_NAME))
		return helper_main();
	if (count && text_equal(arguments[0], QUERY_PROCESS_NAME))
		return query_process_main(count, arguments);
	if (count && text_equal(arguments[0], ROLLUP_PROCESS_NAME))
		return rollup_process_main(count, arguments);
	process_prepare();
	status = run(count, arguments);
	if (status >= 0)
		return status;
	signals_die_by(-status);
	return EXIT_SIGNAL_BASE - status;
}
