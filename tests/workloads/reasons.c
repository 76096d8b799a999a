/*
 * Threads that each wait in one way, and are named after it. The thread "ringer" ends all waits
 * once in each period. Two threads want a mutex that "holder" keeps, for three quarters of the time
 * in slow_read() and for one in slow_sleep(). With a period of over a second, a child stops itself.
 *
 * Usage: reasons SECONDS PERIOD_MS
 */
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <netinet/in.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define FRAME __attribute__((noinline, used))
#define AFTER_CALL __asm__ volatile("")

enum {
	TCP,
	UNIX,
	POLLED,
	SELECTED,
	PIPE,
	POLLED_PIPE,
	SEVERAL,
	SILENT,
	CHANNELS
};

static int channels[CHANNELS][2], listener, faults = -1;
static int period;
static char *page;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER, guard = PTHREAD_MUTEX_INITIALIZER;
static pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;
static pthread_cond_t work = PTHREAD_COND_INITIALIZER;

static void drain(int channel)
{
	char bytes[64];

	if (read(channels[channel][0], bytes, sizeof(bytes)) <= 0)
		abort();
}

static void poll_and_drain(int channel, nfds_t count)
{
	struct pollfd polled[] = { { .fd = channels[channel][0], .events = POLLIN },
				   { .fd = channels[SILENT][0], .events = POLLIN } };

	if (poll(polled, count, -1) > 0)
		drain(channel);
}

static void tcp(void)
{
	drain(TCP);
}

static void unix_socket(void)
{
	drain(UNIX);
}

static void pipe_read(void)
{
	drain(PIPE);
}

static void poll_socket(void)
{
	poll_and_drain(POLLED, 1);
}

static void poll_pipe(void)
{
	poll_and_drain(POLLED_PIPE, 1);
}

static void poll_several(void)
{
	poll_and_drain(SEVERAL, 2);
}

static void select_socket(void)
{
	fd_set set;

	FD_ZERO(&set);
	FD_SET(channels[SELECTED][0], &set);
	if (select(channels[SELECTED][0] + 1, &set, NULL, NULL, NULL) > 0)
		drain(SELECTED);
}

static void poll_listener(void)
{
	poll(&(struct pollfd){ .fd = listener, .events = POLLIN }, 1, period);
}

static void poll_nothing(void)
{
	poll(NULL, 0, period);
}

static void event_loop(void)
{
	int loop = epoll_create1(0);

	epoll_wait(loop, &(struct epoll_event){}, 1, period);
	close(loop);
	AFTER_CALL;
}

static void acceptor(void)
{
	accept(listener, NULL, NULL);
	AFTER_CALL;
}

static void nap(void)
{
	usleep(period * 1000);
}

static void pool(void)
{
	pthread_mutex_lock(&guard);
	pthread_cond_wait(&work, &guard);
	pthread_mutex_unlock(&guard);
}

static void *worker(void *unused)
{
	prctl(PR_SET_NAME, "worker");
	nap();
	return unused;
}

static void join(void)
{
	pthread_t thread;

	pthread_create(&thread, NULL, worker, NULL);
	pthread_join(thread, NULL);
}

static void parent(void)
{
	pid_t child = fork();

	if (!child) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		prctl(PR_SET_NAME, period > 1000 ? "stopped" : "offspring");
		if (period > 1000)
			raise(SIGSTOP);
		usleep(200000);
		_exit(0);
	}
	waitpid(child, NULL, 0);
}

static void spawner(void)
{
	/* NOLINTBEGIN(clang-analyzer-*): the child only sleeps. */
	pid_t child = vfork();

	if (!child) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		prctl(PR_SET_NAME, "borrower");
		poll(NULL, 0, 10 * period);
		_exit(0);
	}
	/* NOLINTEND(clang-analyzer-*) */
	waitpid(child, NULL, 0);
}

static void fault(void)
{
	(void)*(volatile char *)page;
	madvise(page, getpagesize(), MADV_DONTNEED);
}

static void sync_file(void)
{
	static int file = -1;

	file = file < 0 ? open(".", O_TMPFILE | O_WRONLY, 0600) : file;
	if (pwrite(file, &file, sizeof(file), 0) > 0)
		fsync(file);
	nap();
}

FRAME static void slow_read(void)
{
	poll(&(struct pollfd){ .fd = channels[SILENT][0], .events = POLLIN }, 1, 6 * period);
	AFTER_CALL;
}

FRAME static void slow_sleep(void)
{
	usleep(period * 2000);
	AFTER_CALL;
}

FRAME static void holder(void)
{
	pthread_mutex_lock(&mutex);
	pthread_rwlock_wrlock(&rwlock);
	slow_read();
	slow_sleep();
	pthread_rwlock_unlock(&rwlock);
	pthread_mutex_unlock(&mutex);
	usleep(5000);
}

FRAME static void want_mutex(void)
{
	usleep(10000);
	pthread_mutex_lock(&mutex);
	pthread_mutex_unlock(&mutex);
	AFTER_CALL;
}

static void want_rwlock(void)
{
	usleep(10000);
	pthread_rwlock_rdlock(&rwlock);
	pthread_rwlock_unlock(&rwlock);
}

static void ringer(void)
{
	nap();
	for (int channel = 0; channel < SILENT; channel++)
		if (write(channels[channel][1], "", 1) < 0)
			abort();
	pthread_cond_signal(&work);
	ioctl(faults, UFFDIO_ZEROPAGE,
	      &(struct uffdio_zeropage){ .range = { (size_t)page, getpagesize() } });
}

#define WAY(function)               \
	{                           \
#function, function \
	}

/* clang-format off */
static const struct way {
	const char *name;
	void (*wait)(void);
} ways[] = {
	WAY(holder), WAY(want_mutex), WAY(want_mutex), WAY(want_rwlock), WAY(ringer), WAY(tcp),
	WAY(unix_socket), WAY(pipe_read), WAY(poll_socket), WAY(poll_pipe), WAY(poll_several),
	WAY(select_socket), WAY(poll_listener), WAY(poll_nothing), WAY(event_loop), WAY(acceptor),
	WAY(nap), WAY(pool), WAY(join), WAY(parent), WAY(spawner), WAY(fault), WAY(sync_file),
};
/* clang-format on */

static void *repeat(void *argument)
{
	const struct way *way = argument;

	prctl(PR_SET_NAME, way->name);
	for (;;)
		way->wait();
}

static void channels_open(void)
{
	struct sockaddr_in address = { .sin_family = AF_INET,
				       .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	struct sockaddr *generic = (struct sockaddr *)&address;

	for (int i = UNIX; i < CHANNELS; i++)
		if (i == PIPE || i == POLLED_PIPE ?
			    pipe(channels[i]) :
			    socketpair(AF_UNIX, SOCK_STREAM, 0, channels[i]))
			abort();
	listener = socket(AF_INET, SOCK_STREAM, 0);
	channels[TCP][1] = socket(AF_INET, SOCK_STREAM, 0);
	if (bind(listener, generic, sizeof(address)) || listen(listener, 1) ||
	    getsockname(listener, generic, &(socklen_t){ sizeof(address) }) ||
	    connect(channels[TCP][1], generic, sizeof(address)))
		abort();
	channels[TCP][0] = accept(listener, NULL, NULL);
}

/* Without userfaultfd, the thread "fault" does not start. */
static void page_open(void)
{
	page = mmap(NULL, getpagesize(), PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	faults = (int)syscall(SYS_userfaultfd, 0);
	if (faults >= 0 &&
	    (ioctl(faults, UFFDIO_API, &(struct uffdio_api){ .api = UFFD_API }) ||
	     ioctl(faults, UFFDIO_REGISTER,
		   &(struct uffdio_register){ .range = { (size_t)page, getpagesize() },
					      .mode = UFFDIO_REGISTER_MODE_MISSING })))
		abort();
}

int main(int count, char **arguments)
{
	pthread_t thread;

	if (count != 3)
		return 2;
	period = (int)strtol(arguments[2], NULL, 10);
	channels_open();
	page_open();
	for (size_t i = 0; i < sizeof(ways) / sizeof(*ways); i++)
		if (ways[i].wait != fault || faults >= 0)
			pthread_create(&thread, NULL, repeat, (void *)&ways[i]);
	puts(faults >= 0 ? "userfaultfd" : "");
	fflush(stdout);
	usleep((useconds_t)(strtod(arguments[1], NULL) * 1e6));
	_exit(0);
}
