#include "daemon/live/display.h"

#include <signal.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/io.h"
#include "daemon/live/draw.h"
#include "daemon/live/keys.h"

#define PLAIN_ROWS 10
#define NOTICE_TIME (10 * SECOND)

/* The rest of an escape sequence comes within this time. */
#define ESCAPE_WAIT (50 * MILLISECOND)

/* A job that is woken in the background has this long to learn that it was woken to be ended. */
#define BACKGROUND_GRACE (SECOND / 4)

struct session {
	const struct display *display;
	struct browser browser;
	VECTOR(char *) lines; /* logged, the oldest first */
	uint64_t notice_until;
	struct buffer typed;
	uint64_t typed_at;
	uint64_t stop_at; /* while in the background; else NEVER */
	enum ending ending;
	bool has_checked_keys;
	bool has_changed;
};

/* A label may yet come, so its lack is no error. Returns whether @window could tell. */
static bool keys_check(const struct display *display, const struct profile *window)
{
	if (!profile_sample_count(window))
		return false;
	vector_foreach(key, display->view.keys)
		if (!profile_has_label(window, *key))
			log_line("no sample has the label '%.100s' so far; check --by", *key);
	return true;
}

static int tables_print(const struct display *display, const struct profile *window,
			const struct filter *filter, struct view view)
{
	_cleanup_(profile_destroyp) struct profile *profile = profile_narrow(window, filter, NULL);
	_cleanup_(freep) char *text = NULL;
	_cleanup_(vector_freep) struct buffer title = {};
	size_t size;
	FILE *out;

	if (!profile)
		return -EOVERFLOW;
	buffer_append_string(&title, display->title);
	filter_describe(filter, &title);
	buffer_printf(&title, ", %s", dates_format(window->time, profile_end(window)).text);
	view.title = buffer_string(&title);
	view.rows = view.rows ?: PLAIN_ROWS;
	view.terminal = terminal_of(STDOUT_FILENO);
	out = xopen_memstream(&text, &size);
	top_write(profile, &view, out);
	fputc('\n', out);
	fclose(out);
	free(view.note);
	return io_write_all(STDOUT_FILENO, text, size);
}

/* A reader that has had enough is no failure. */
static int write_outcome(int err)
{
	return err && err != -EPIPE ?
		       fail(EXIT_FAILED, "cannot write standard output: %s; redirect it",
			    error_text(err)) :
		       0;
}

static int plain_run(const struct display *display)
{
	bool has_checked_keys = false;

	for (;;) {
		struct pollfd fds[] = { { .fd = display->mailbox->fd, .events = POLLIN },
					{ .fd = STDOUT_FILENO } };
		_cleanup_(mail_deinit) struct mail mail = {};
		int err = 0;

		poll(fds, ARRAY_SIZE(fds), -1);
		mail = mailbox_take(display->mailbox);
		vector_foreach(line, &mail.lines)
			log_write(LEVEL_WARNING, *line);
		if (fds[1].revents || mail.ending == ENDING_AT_ONCE)
			return 0;
		if (mail.dropped_windows)
			log_line("intervals left out, since the output was not read in time: %zu",
				 mail.dropped_windows);
		vector_foreach(window, &mail.windows) {
			has_checked_keys = has_checked_keys || keys_check(display, *window);
			if (!err)
				err = tables_print(display, *window, &display->filter,
						   display->view);
		}
		if (err || mail.ending)
			return write_outcome(err);
	}
}

static void session_deinit(struct session *session)
{
	browser_deinit(&session->browser);
	vector_foreach(line, &session->lines)
		free(*line);
	vector_free(&session->lines);
	vector_free(&session->typed);
}

static void mail_read(struct session *session)
{
	_cleanup_(mail_deinit) struct mail mail = mailbox_take(session->display->mailbox);
	struct browser *browser = &session->browser;

	vector_foreach(line, &mail.lines) {
		if (session->lines.count == MAX_MAIL_LINES) {
			free(session->lines.items[0]);
			vector_remove(&session->lines, 0, 1);
		}
		vector_push(&session->lines, TAKE_PTR(*line));
		session->notice_until = clock_now() + NOTICE_TIME;
	}
	vector_foreach(window, &mail.windows) {
		session->has_checked_keys =
			session->has_checked_keys || keys_check(session->display, *window);
		recent_add(&browser->recent, TAKE_PTR(*window));
	}
	session->ending = MAX(session->ending, mail.ending);
	browser->has_ended = mail.ending != ENDING_NOT_YET;
	if (mail.windows.count)
		browser_update(browser);
	session->has_changed = true;
}

static void keys_press(struct session *session)
{
	const struct display *display = session->display;
	bool is_overdue = clock_now() >= session->typed_at + ESCAPE_WAIT;

	for (int key; (key = key_take(&session->typed, is_overdue)) != KEY_NONE;) {
		enum browser_request request =
			key == KEY_REDRAW ? REQUEST_NOTHING : browser_press(&session->browser, key);

		if (key == KEY_REDRAW)
			screen_forget(display->screen);
		if (request == REQUEST_SAVE && session->browser.profile)
			display->save(display->context, session->browser.profile);
		else if (request == REQUEST_SAVE)
			log_line("there is nothing to save yet");
		else if (request == REQUEST_QUIT)
			session->ending = ENDING_AT_ONCE;
		session->notice_until = 0;
		session->has_changed = true;
	}
}

static bool is_asked_to_end(void)
{
	sigset_t pending;

	sigpending(&pending);
	return sigismember(&pending, SIGTERM) || sigismember(&pending, SIGHUP) ||
	       sigismember(&pending, SIGINT);
}

/* A background job stops until it gets the terminal. Shells and sudo know that by SIGTTOU. */
static void foreground_await(struct session *session)
{
	struct screen *screen = session->display->screen;

	if (screen_is_entered() || screen_enter(screen)) {
		session->stop_at = NEVER;
		return;
	}
	if (clock_now() >= session->stop_at && !is_asked_to_end())
		raise(SIGTTOU);
	if (clock_now() >= session->stop_at || session->stop_at == NEVER)
		session->stop_at = clock_now() + BACKGROUND_GRACE;
}

static void frame_draw(struct session *session)
{
	struct screen *screen = session->display->screen;
	_cleanup_(freep) char *frame = NULL;

	if (session->notice_until && clock_now() >= session->notice_until) {
		session->notice_until = 0;
		session->has_changed = true;
	}
	if (!screen_is_ready(screen) || !(session->has_changed || screen->is_stale))
		return;
	if (screen->is_stale)
		browser_resize(&session->browser, screen->terminal);
	frame = browser_draw(&session->browser,
			     session->notice_until ? *vector_last(&session->lines) : NULL);
	screen_draw(screen, frame);
	session->has_changed = false;
}

static void session_turn(struct session *session)
{
	struct screen *screen = session->display->screen;
	struct pollfd fds[1 + SCREEN_POLL_FDS] = {
		{ .fd = session->display->mailbox->fd, .events = POLLIN },
	};
	size_t typed = session->typed.count;
	uint64_t deadline;

	foreground_await(session);
	frame_draw(session);
	deadline = MIN(session->notice_until ?: NEVER, session->stop_at);
	screen_poll_fds(screen, fds + 1);
	poll(fds, ARRAY_SIZE(fds),
	     clock_timeout_ms(typed ? MIN(deadline, session->typed_at + ESCAPE_WAIT) : deadline));
	screen_serve(screen, &session->typed);
	if (session->typed.count > typed)
		session->typed_at = clock_now();
	/* Keys go first, since they are meant for the rows that are on the screen. */
	keys_press(session);
	if (fds[0].revents)
		mail_read(session);
}

static int screen_run(const struct display *display)
{
	_cleanup_(session_deinit) struct session session = {
		.display = display,
		.browser = { .title = display->title,
			     .filter = display->filter,
			     .view = display->view,
			     .recent = display->bounds },
		.stop_at = NEVER,
	};

	while (session.ending < ENDING_TIME_IS_UP && !display->screen->has_hung_up)
		session_turn(&session);
	screen_leave();
	display->screen_left(display->context);
	vector_foreach(line, &session.lines)
		log_write(LEVEL_WARNING, *line);
	/* The screen has gone by itself, perhaps while nobody was looking. */
	if (session.ending == ENDING_TIME_IS_UP && session.browser.profile)
		return write_outcome(tables_print(display, session.browser.profile,
						  &session.browser.filter, session.browser.view));
	return 0;
}

int display_run(const struct display *display)
{
	return display->screen ? screen_run(display) : plain_run(display);
}
