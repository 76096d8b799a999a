#include "daemon/run/signals.h"

#include <errno.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>

#include "base/cleanup.h"
#include "base/macros.h"

/* A closed pipe and a full quota become errors, and children must be waited for. */
static const int changed[] = { SIGPIPE, SIGXFSZ, SIGCHLD };

int signals_init(struct signals *signals)
{
	struct sigaction hangup;
	sigset_t taken;

	sigemptyset(&taken);
	sigaddset(&taken, SIGINT);
	sigaddset(&taken, SIGQUIT);
	sigaddset(&taken, SIGTERM);
	sigaddset(&taken, SIGCHLD);
	/* Under nohup, SIGHUP stays ignored. */
	sigaction(SIGHUP, NULL, &hangup);
	if (hangup.sa_handler != SIG_IGN || signals->hangup_reloads)
		sigaddset(&taken, SIGHUP);
	for (size_t i = 0; i < ARRAY_SIZE(changed); i++)
		sigaction(changed[i],
			  &(struct sigaction){ .sa_handler =
						       changed[i] == SIGCHLD ? SIG_DFL : SIG_IGN },
			  &signals->old_actions[i]);
	sigprocmask(SIG_BLOCK, &taken, &signals->old_mask);
	signals->fd = signalfd(-1, &taken, SFD_CLOEXEC | SFD_NONBLOCK);
	return signals->fd < 0 ? -errno : 0;
}

void signals_deinit(struct signals *signals)
{
	closep(&signals->fd);
}

void signals_restore(const struct signals *signals)
{
	for (size_t i = 0; i < ARRAY_SIZE(changed); i++)
		sigaction(changed[i], &signals->old_actions[i], NULL);
	sigprocmask(SIG_SETMASK, &signals->old_mask, NULL);
}

bool signals_poll(struct signals *signals)
{
	struct signalfd_siginfo info;
	bool stop = false;

	while (read(signals->fd, &info, sizeof(info)) == sizeof(info)) {
		bool reloads = info.ssi_signo == SIGHUP && signals->hangup_reloads;

		signals->wants_reload |= reloads;
		if (info.ssi_signo == SIGCHLD || reloads)
			continue;
		if (info.ssi_signo == SIGQUIT && info.ssi_code == SI_KERNEL && signals->has_command)
			continue;
		stop = true;
		signals->received = (int)info.ssi_signo;
		signals->from_terminal = info.ssi_code == SI_KERNEL;
	}
	return stop;
}

void signals_die_by(int number)
{
	sigset_t only;

	prctl(PR_SET_DUMPABLE, 0);
	signal(number, SIG_DFL);
	sigemptyset(&only);
	sigaddset(&only, number);
	sigprocmask(SIG_UNBLOCK, &only, NULL);
	raise(number);
}
