#include "daemon/config/command_table.h"

#include <string.h>

#include "daemon/common/log.h"

/* clang-format off */
const struct command_entry command_table[] = {
	{ .mode = MODE_DAEMON, .name = "daemon",
	  .usage = "[OPTIONS]",
	  .summary = "profile this host until stopped; push if --url is set",
	  .details = "The daemon keeps each window of samples in a history on disk, and pushes it "
		     "to a backend if it has a URL.",
	  .see = "rollout.md",
	  .examples = {
		{ "Profile this host, and push to Pyroscope",
		  "sudo lsprofd --url http://localhost:4040" },
		{ "Keep the host's CPU time and one unit's waits",
		  "sudo lsprofd --profile cpu,wall --wall-select unit=api" } } },

	{ .mode = MODE_SNAPSHOT, .name = "snapshot",
	  .usage = "--once [OPTIONS] [-- CMD ...]",
	  .summary = "take a snapshot of the host, or of CMD",
	  .details = "A snapshot writes one profile of the host, of a selection, or of CMD and its "
		     "children, and exits.",
	  .see = "first-profile.md",
	  .examples = {
		{ "Make a flame graph of one command and its children",
		  "sudo lsprofd -o build.html -- make -j8" },
		{ "Profile the whole host for 10 seconds",
		  "sudo lsprofd --once" },
		{ "Profile one service for 30 seconds",
		  "sudo lsprofd -d 30s --unit nginx -o nginx.pb.gz" },
		{ "See where a process waits",
		  "sudo lsprofd --profile wall --pid 1234 -o waits.html" } } },

	{ .mode = MODE_TOP, .name = "top", .is_subcommand = true,
	  .usage = "top [OPTIONS] [-- CMD ...]",
	  .summary = "watch the hottest services and functions, live",
	  .details = "`top` shows the last ten intervals of the host, of a selection or of CMD, "
		     "and needs no daemon. Press `?` for its keys. Into a pipe or a file, it prints the tables "
		     "of each interval.",
	  .see = "live.md",
	  .examples = {
		{ "Watch what uses the CPU now",
		  "sudo lsprofd top" },
		{ "Watch one service's Python functions",
		  "sudo lsprofd top --service api --language python" },
		{ "Watch one command and its children",
		  "sudo lsprofd top -- python3 train.py" },
		{ "Watch for a minute, with an update every 10 seconds",
		  "sudo lsprofd top -d 1m --interval 10s" } } },

	{ .mode = MODE_DUMP, .name = "dump", .is_subcommand = true,
	  .usage = "dump [OPTIONS] [PID ...]",
	  .summary = "show what each thread is doing now, and any deadlock",
	  .details = "`dump` prints the stack of each selected thread, what the thread waits for, "
		     "and who holds that lock. It needs no daemon, and does not stop the process.",
	  .see = "dump.md",
	  .examples = {
		{ "See why a process hangs",
		  "sudo lsprofd dump 1234" },
		{ "See only the Java frames of one unit",
		  "sudo lsprofd dump --unit api --language java" },
		{ "Give the threads to a script",
		  "sudo lsprofd dump 1234 --json" } } },

	{ .mode = MODE_REPORT, .name = "report", .is_subcommand = true, .takes_files = true,
	  .usage = "report [OPTIONS] [FILE ...]",
	  .summary = "show or convert saved profiles, or the history",
	  .details = "`report` shows the files, or without any the daemon's history, as tables, a "
		     "flame graph, a timeline or annotated source.",
	  .see = "reports.md",
	  .examples = {
		{ "See what used the CPU at 03:00",
		  "lsprofd report --since 03:00 --until 03:10" },
		{ "Make a flame graph of a saved profile",
		  "lsprofd report nginx.pb.gz -o nginx.html" },
		{ "See how one service has changed since yesterday",
		  "lsprofd report --since 10m --base-since 23h --service nginx" },
		{ "See when the load changed",
		  "lsprofd report --since 3h -f timeline" } } },

	{ .mode = MODE_PUSH, .name = "push", .is_subcommand = true, .takes_files = true,
	  .usage = "push [OPTIONS] [FILE ...]",
	  .summary = "send the history, or saved profiles, to a backend",
	  .details = "`push` sends the files, or without any the history between `--since` and "
		     "`--until`, even if the backend has them already. It can run beside the "
		     "daemon, and changes nothing in the state folder.",
	  .see = "pushing.md#sending-again",
	  .examples = {
		{ "Send the last three hours to the configured backend again",
		  "sudo lsprofd push --since 3h" },
		{ "Send a saved profile",
		  "lsprofd push --url http://localhost:4040 -l service_name=build build.pb.gz" } } },

	{ .mode = MODE_CHECK, .name = "check", .is_subcommand = true,
	  .usage = "check [OPTIONS] [--pid PID]",
	  .summary = "test the configuration, the host and the backend",
	  .details = "`check` tries each thing that the daemon needs, and gives the fix for each "
		     "that is missing. It takes all of the daemon's options too. With `--pid` it "
		     "pushes nothing, and says where that process's stacks and names come from.",
	  .see = "monitoring.md#lsprofd-check",
	  .examples = {
		{ "Find out whether this host can be profiled",
		  "sudo lsprofd check" },
		{ "Find out why a process has short stacks or no names",
		  "sudo lsprofd check --pid 1234" },
		{ "Look for errors in the configuration",
		  "lsprofd check --config-only" } } },

	{ .mode = MODE_STATUS, .name = "status", .is_subcommand = true,
	  .usage = "status [OPTIONS]",
	  .summary = "show what the running daemon collects, loses and costs",
	  .details = "`status` asks the daemon that holds the state folder whether it is healthy, "
		     "what it has queued, and why a push or a reload last failed. It is for root "
		     "and the daemon's group.",
	  .see = "monitoring.md#lsprofd-status",
	  .examples = {
		{ "See whether the daemon is healthy",
		  "sudo lsprofd status" },
		{ "Give the same to a script",
		  "sudo lsprofd status --json" } } },
	{},
};

const struct exit_entry exit_table[] = {
	{ 0, "done" },
	{ EXIT_FAILED, "failed, as when the backend refuses check or push, or status finds no "
		       "healthy daemon" },
	{ EXIT_USAGE, "wrong usage or configuration" },
	{ EXIT_GREW, "report: the total grew by more than --fail-above" },
	{ EXIT_UNFIT_HOST, "this host cannot be profiled" },
	{ EXIT_OWN_FAILURE, "with CMD: lsprofd failed in any way" },
	{ EXIT_CANNOT_RUN, "CMD cannot be run" },
	{ EXIT_NOT_FOUND, "CMD was not found" },
	{},
};
/* clang-format on */

const struct command_entry *command_by_mode(enum mode mode)
{
	for (const struct command_entry *command = command_table; command->name; command++)
		if (command->mode == mode)
			return command;
	return NULL;
}

const struct command_entry *subcommand_by_name(const char *name)
{
	for (const struct command_entry *command = command_table; command->name; command++)
		if (command->is_subcommand && strcmp(command->name, name) == 0)
			return command;
	return NULL;
}
