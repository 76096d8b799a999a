#include "daemon/live/screen.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <termios.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/text.h"

/* A terminal that has no alternate screen then goes on below the last frame. */
#define LAST_LINE_ERASE "\033[9999;1H\033[K"

/* The alternate screen, no cursor and no wrapping; and the way back. */
#define ENTER "\033[?1049h\033[?25l\033[?7l"
#define LEAVE "\033[0m" LAST_LINE_ERASE "\033[?7h\033[?25h\033[?1049l"

#define LEAVE_TIMEOUT (SECOND / 2)
#define MAX_EXTENT 1000

/* What a signal handler needs. @fd is -1 while the terminal is as it was found. */
static struct {
	atomic_int fd;
	struct termios modes;
} entered = { .fd = -1 };

static bool write_in_time(int fd, const char *text)
{
	uint64_t deadline = clock_now() + LEAVE_TIMEOUT;

	while (*text && clock_now() < deadline) {
		ssize_t count = write(fd, text, strlen(text));

		if (count >= 0)
			text += count;
		else if (errno == EAGAIN)
			poll(&(struct pollfd){ .fd = fd, .events = POLLOUT }, 1,
			     clock_timeout_ms(deadline));
		else
			break;
	}
	return !*text;
}

void screen_leave(void)
{
	int fd = atomic_exchange(&entered.fd, -1);
	sigset_t output, old;

	if (fd < 0)
		return;
	/* A job that has lost the foreground must not stop here. */
	sigemptyset(&output);
	sigaddset(&output, SIGTTOU);
	pthread_sigmask(SIG_BLOCK, &output, &old);
	tcsetattr(fd, TCSANOW, &entered.modes);
	if (!write_in_time(fd, LEAVE)) {
		/* Drops unread frames, and undoes Ctrl-S, which TCOON does only after TCOOFF. */
		tcflush(fd, TCOFLUSH);
		tcflow(fd, TCOOFF);
		tcflow(fd, TCOON);
		write_in_time(fd, LEAVE);
	}
	pthread_sigmask(SIG_SETMASK, &old, NULL);
}

static void fatal_signal_handle(int number)
{
	screen_leave();
	raise(number);
}

static void allocation_failure_handle(void *context)
{
	(void)context;
	screen_leave();
}

static bool is_fatal(int number)
{
	static const int harmless[] = { SIGCHLD, SIGCONT, SIGTSTP, SIGTTIN,
					SIGTTOU, SIGURG,  SIGWINCH };
	struct sigaction action;

	for (size_t i = 0; i < ARRAY_SIZE(harmless); i++)
		if (number == harmless[i])
			return false;
	return sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_DFL;
}

static void endings_catch(void)
{
	struct sigaction action = { .sa_handler = fatal_signal_handle, .sa_flags = SA_RESETHAND };

	for (int number = 1; number < NSIG; number++)
		if (is_fatal(number))
			sigaction(number, &action, NULL);
	alloc_on_failure(allocation_failure_handle, NULL);
}

static sigset_t taken_signals(void)
{
	sigset_t taken;

	sigemptyset(&taken);
	sigaddset(&taken, SIGWINCH);
	sigaddset(&taken, SIGTSTP);
	sigaddset(&taken, SIGCONT);
	return taken;
}

bool screen_open(struct screen *screen)
{
	const char *type = getenv("TERM");
	sigset_t taken = taken_signals();

	*screen = (struct screen){ .fd = -1, .signals = -1 };
	if (!type || !*type || text_equal(type, "dumb") || tcgetpgrp(STDOUT_FILENO) < 0)
		return false;
	/* A description of its own, since the shell shares that of standard output. */
	screen->fd = open("/dev/tty", O_RDWR | O_NONBLOCK | O_CLOEXEC);
	screen->signals = signalfd(-1, &taken, SFD_CLOEXEC | SFD_NONBLOCK);
	if (screen->fd < 0 || screen->signals < 0)
		return false;
	sigprocmask(SIG_BLOCK, &taken, NULL);
	endings_catch();
	return true;
}

void screen_forget(struct screen *screen)
{
	vector_foreach(line, &screen->lines)
		free(*line);
	screen->lines.count = 0;
	screen->is_stale = true;
}

void screen_close(struct screen *screen)
{
	sigset_t taken = taken_signals();

	screen_leave();
	pthread_sigmask(SIG_UNBLOCK, &taken, NULL);
	screen_forget(screen);
	vector_free(&screen->lines);
	vector_free(&screen->pending);
	closep(&screen->fd);
	closep(&screen->signals);
}

/* COLUMNS and LINES do not follow a resize, so they count only if the terminal has no size. */
static void size_read(struct screen *screen)
{
	struct winsize size = {};

	ioctl(screen->fd, TIOCGWINSZ, &size);
	screen->terminal = terminal_of(screen->fd);
	/* Erasing the rest of a full line would take its last character. */
	screen->terminal.columns =
		MAX(MIN(size.ws_col ?: screen->terminal.columns, MAX_EXTENT), 2) - 1;
	screen->terminal.rows = MIN(size.ws_row ?: screen->terminal.rows, MAX_EXTENT);
	screen_forget(screen);
}

bool screen_is_entered(void)
{
	return entered.fd >= 0;
}

bool screen_enter(struct screen *screen)
{
	pid_t foreground = tcgetpgrp(screen->fd);
	struct termios modes;

	screen->has_hung_up |= foreground < 0;
	if (foreground != getpgrp() ||
	    (!screen_is_entered() && tcgetattr(screen->fd, &entered.modes)))
		return false;
	modes = entered.modes;
	modes.c_lflag &= ~(ICANON | ECHO);
	modes.c_cc[VMIN] = 1;
	modes.c_cc[VTIME] = 0;
	screen->pending.count = 0;
	buffer_append_string(&screen->pending, ENTER);
	entered.fd = screen->fd;
	tcsetattr(screen->fd, TCSANOW, &modes);
	size_read(screen);
	return true;
}

static void suspend(void)
{
	sigset_t stop;

	screen_leave();
	sigemptyset(&stop);
	sigaddset(&stop, SIGTSTP);
	raise(SIGTSTP);
	pthread_sigmask(SIG_UNBLOCK, &stop, NULL);
	pthread_sigmask(SIG_BLOCK, &stop, NULL);
}

void screen_poll_fds(const struct screen *screen, struct pollfd *ret)
{
	ret[0] = (struct pollfd){ .fd = screen->signals, .events = POLLIN };
	ret[1] = (struct pollfd){ .fd = screen_is_entered() ? screen->fd : -1,
				  .events = screen->pending.count ? POLLIN | POLLOUT : POLLIN };
}

static void pending_write(struct screen *screen)
{
	ssize_t count = screen->pending.count ?
				write(screen->fd, screen->pending.items, screen->pending.count) :
				0;

	if (count > 0)
		vector_remove(&screen->pending, 0, count);
	screen->has_hung_up |= count < 0 && errno != EAGAIN && errno != EINTR;
}

void screen_serve(struct screen *screen, struct buffer *typed)
{
	struct signalfd_siginfo info;
	char bytes[256];
	ssize_t count;

	while (read(screen->signals, &info, sizeof(info)) == sizeof(info)) {
		if (info.ssi_signo == SIGTSTP)
			suspend();
		else if (info.ssi_signo == SIGWINCH)
			size_read(screen);
		/* After SIGSTOP, the shell has put its own modes back. */
		else if (screen_is_entered() && !screen_enter(screen))
			screen_leave();
	}
	if (!screen_is_entered())
		return;
	pending_write(screen);
	count = read(screen->fd, bytes, sizeof(bytes));
	if (count > 0)
		buffer_append(typed, bytes, count);
	screen->has_hung_up |= !count || (count < 0 && errno != EAGAIN && errno != EINTR);
}

/* A terminal that does not know UTF-8 takes some of its bytes for controls, such as 0x9b. */
static void ascii_append(struct buffer *out, const char *text)
{
	while (*text) {
		char character[5] = { *text++ };

		for (size_t i = 1; i < 4 && (*text & 0xc0) == 0x80; i++)
			character[i] = *text++;
		if (*character & 0x80)
			buffer_printf(out, "%.*s", (int)terminal_width(character), "??");
		else
			vector_push(out, *character);
	}
}

void screen_draw(struct screen *screen, const char *frame)
{
	for (size_t row = 0; row < screen->terminal.rows; row++) {
		size_t size = strcspn(frame, "\n");
		_cleanup_(freep) char *line = xasprintf("%.*s", (int)size, frame);

		frame += size + (frame[size] == '\n');
		if (row == screen->lines.count)
			vector_push(&screen->lines, NULL);
		else if (text_equal(screen->lines.items[row], line))
			continue;
		buffer_printf(&screen->pending, "\033[%zu;1H", row + 1);
		if (screen->terminal.has_unicode)
			buffer_append_string(&screen->pending, line);
		else
			ascii_append(&screen->pending, line);
		buffer_append_string(&screen->pending, "\033[0m\033[K");
		free(screen->lines.items[row]);
		screen->lines.items[row] = TAKE_PTR(line);
	}
	screen->is_stale = false;
	if (screen_is_entered())
		pending_write(screen);
}
