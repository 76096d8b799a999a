#include "daemon/live/mailbox.h"

#include <errno.h>
#include <sys/eventfd.h>

#include "base/alloc.h"
#include "base/lock.h"

static void line_take(struct log_sink *sink, const char *text)
{
	struct mailbox *mailbox = (struct mailbox *)sink;
	LOCK_SCOPE(&mailbox->lock);

	if (mailbox->mail.lines.count < MAX_MAIL_LINES)
		vector_push(&mailbox->mail.lines, xstrdup(text));
	eventfd_write(mailbox->fd, 1);
}

int mailbox_init(struct mailbox *mailbox, struct recent bounds)
{
	*mailbox = (struct mailbox){ .sink.take = line_take,
				     .lock = PTHREAD_MUTEX_INITIALIZER,
				     .fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
				     .mail.windows = bounds };
	return mailbox->fd < 0 ? -errno : 0;
}

void mailbox_deinit(struct mailbox *mailbox)
{
	vector_foreach(line, &mailbox->mail.lines)
		log_write(LEVEL_WARNING, *line);
	mail_deinit(&mailbox->mail);
	closep(&mailbox->fd);
}

void mailbox_send(struct mailbox *mailbox, struct profile *window)
{
	LOCK_SCOPE(&mailbox->lock);

	mailbox->mail.dropped_windows += recent_add(&mailbox->mail.windows, window);
	eventfd_write(mailbox->fd, 1);
}

void mailbox_end(struct mailbox *mailbox, enum ending ending)
{
	LOCK_SCOPE(&mailbox->lock);

	mailbox->mail.ending = MAX(mailbox->mail.ending, ending);
	eventfd_write(mailbox->fd, 1);
}

struct mail mailbox_take(struct mailbox *mailbox)
{
	LOCK_SCOPE(&mailbox->lock);
	struct mail mail = mailbox->mail;

	eventfd_read(mailbox->fd, &(eventfd_t){ 0 });
	mailbox->mail = (struct mail){ .windows = { .span = mail.windows.span,
						    .memory_limit = mail.windows.memory_limit },
				       .ending = mail.ending };
	return mail;
}

void mail_deinit(struct mail *mail)
{
	recent_clear(&mail->windows);
	vector_foreach(line, &mail->lines)
		free(*line);
	vector_free(&mail->lines);
}
