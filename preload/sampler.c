#include "preload/sampler.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "bpf/abi/throttle.h"
#include "preload/system.h"
#include "preload/table.h"

/* Bounds the wait for senders: a signal handler could be waiting for its own thread. */
#define MAX_SPINS (1UL << 24)

/* A token bucket in nanoseconds: 4,000 samples a second for each process, with a burst of 4 s. */
#define SAMPLE_COST 250000L
#define CREDIT 4000000000L
#define DEBT_PER_HALVING 50000000L
#define MAX_HALVINGS 16
#define MAX_THINNED_BYTES (1L << 36)

/*
 * A thread's samples may cost 40 ms at once, and after that the share that bpf/abi/throttle.h sets.
 */
#define THREAD_CREDIT 1000000000L
#define MAX_STRIDE (1L << 32)

#define BAD_INTERVAL \
	HEAP_LIBRARY ": bad " HEAP_INTERVAL_VARIABLE ", so it is 512K; give a size from 1 to 1G\n"

/*
 * One byte is picked at random from each interval of those that a thread allocates. That gives
 * every byte the same chance, like a Poisson process, but the total varies by no more than one
 * interval.
 */
struct picker {
	uint64_t random;   /* 0 before its first use */
	uint64_t distance; /* to the next pick, beyond bytes_to_skip */
	uint64_t rest;	   /* of the interval, after that pick */
};

__thread size_t bytes_to_skip __attribute__((tls_model("initial-exec")));
static __thread struct picker picker __attribute__((tls_model("initial-exec")));

static __thread struct {
	int64_t paid_until;
	struct throttle throttle; /* in bytes */
} thread __attribute__((tls_model("initial-exec")));

static struct {
	uint64_t interval;
	uint64_t seeds;
	uint64_t serial;
	uint64_t inherited; /* serials up to this are the parent's */
	struct heap_amount in_use;
	int64_t paid_until;
	uint64_t senders;
	bool has_interval;
	bool is_disabled;
} process = { .interval = HEAP_DEFAULT_INTERVAL };

/*
 * What glibc's pthread_atfork() calls. musl lacks it, and would refuse to start a program for a
 * strong reference. Under musl the library is disabled, and only passes calls on.
 */
extern int register_atfork(void (*prepare)(void), void (*parent)(void), void (*child)(void),
			   void *library) __asm__("__register_atfork") __attribute__((weak));

#define ADD(counter, value) __atomic_add_fetch(&(counter), value, __ATOMIC_SEQ_CST)

/* SplitMix64. */
static uint64_t random_below(uint64_t limit)
{
	uint64_t bits = picker.random += 0x9e3779b97f4a7c15;

	bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
	bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
	return (unsigned __int128)(bits ^ bits >> 31) * limit >> 64;
}

static void pick(void)
{
	uint64_t point = random_below(process.interval);

	picker.distance = picker.rest + point;
	picker.rest = process.interval - 1 - point;
}

static uint64_t interval_parse(const char *text)
{
	static const char units[] = "kmg";
	char *rest;
	uint64_t number = strtoull(text, &rest, 10);
	const char *unit = *rest ? strchr(units, *rest | 0x20) : NULL;

	if (number > HEAP_MAX_INTERVAL || rest[unit != NULL])
		return 0;
	number <<= unit ? 10 * (unit - units + 1) : 0;
	return number <= HEAP_MAX_INTERVAL ? number : 0;
}

/* Other libraries may allocate before this one starts, and the loader before environ is set. */
static void interval_read(void)
{
	const char *text = getenv(HEAP_INTERVAL_VARIABLE);
	int saved = errno;

	process.has_interval = environ != NULL;
	if (text && *text && interval_parse(text))
		process.interval = interval_parse(text);
	else if (text && *text)
		(void)!write(STDERR_FILENO, BAD_INTERVAL, strlen(BAD_INTERVAL));
	errno = saved;
}

/* The kernel's random bytes also make the stack's canary, so only their mix is kept. */
static void picker_seed(void)
{
	uint64_t words[2];

	if (!process.has_interval)
		interval_read();
	memcpy(words, (const void *)getauxval(AT_RANDOM), sizeof(words));
	picker = (struct picker){ .random = words[0] + words[1] +
					    ADD(process.seeds, 1) * 0xd1342543de82ef95 };
	bytes_to_skip = 0;
	pick();
}

/*
 * A block of an interval or more weighs its size. A smaller one weighs an interval for each pick in
 * it.
 */
struct heap_amount sampler_weigh(size_t size)
{
	uint64_t bytes = 0, left = size;

	if (!picker.random)
		picker_seed();
	if (size >= process.interval)
		return (struct heap_amount){ (int64_t)size, 1 };
	picker.distance += bytes_to_skip;
	for (; left > picker.distance; pick()) {
		left -= picker.distance + 1;
		bytes += process.interval;
	}
	picker.distance -= left;
	bytes_to_skip = picker.distance < process.interval ? picker.distance : process.interval - 1;
	picker.distance -= bytes_to_skip;
	return (struct heap_amount){ (int64_t)bytes,
				     bytes ? (int64_t)((bytes + random_below(size)) / size) : 0 };
}

/* A wait for a CPU is not part of a sample's cost. */
static int64_t thread_cpu_time(long mark)
{
	struct timespec time = {};

	system_call(SYS_clock_gettime, CLOCK_THREAD_CPUTIME_ID, (long)&time, 0, mark, 0, 0);
	return time.tv_sec * 1000000000L + time.tv_nsec;
}

static void thread_charge(int64_t cost)
{
	thread.paid_until += (cost < THROTTLE_MAX_COST ? cost : THROTTLE_MAX_COST) * THROTTLE_RATIO;
}

static void notice_send(enum heap_notice_type type, struct sampled_block about)
{
	struct heap_notice notice = {
		.serial = about.serial,
		.amount = about.amount,
		.in_use = { __atomic_load_n(&process.in_use.bytes, __ATOMIC_RELAXED),
			    __atomic_load_n(&process.in_use.objects, __ATOMIC_RELAXED) }
	};

	ADD(process.senders, 1);
	if (!sampler_is_disabled()) {
		int64_t start = type == HEAP_ALLOCATED ? thread_cpu_time(HEAP_CLOCK_MARK) : 0;

		system_call(SYS_wait4, HEAP_NOTICE_PID + (long)type, 0, WNOHANG, (long)&notice, 0,
			    0);
		if (start)
			thread_charge(thread_cpu_time(0) - start);
	}
	ADD(process.senders, -1);
}

static void in_use_add(struct heap_amount amount, int64_t sign)
{
	ADD(process.in_use.bytes, sign * amount.bytes);
	ADD(process.in_use.objects, sign * amount.objects);
}

/* While a thread's samples cost too much, as under a deep stack, its interval doubles in steps. */
static struct heap_amount thread_throttle(struct heap_amount amount, int64_t now)
{
	int64_t debt, stride = 0, bytes;

	if (thread.paid_until < now)
		thread.paid_until = now;
	for (debt = thread.paid_until - now - THREAD_CREDIT; debt > 0 && stride < MAX_STRIDE;
	     debt -= DEBT_PER_HALVING)
		stride = 2 * (stride ?: (int64_t)process.interval);
	thread.throttle.debt = stride < MAX_STRIDE ? stride : MAX_STRIDE;
	bytes = (int64_t)throttle_weigh(&thread.throttle, amount.bytes, 1, random_below(1UL << 32));
	return (struct heap_amount){ bytes, (int64_t)(((__int128)amount.objects * bytes +
						       random_below(amount.bytes)) /
						      amount.bytes) };
}

/*
 * In a burst, such as a large buffer that grows by small steps, fewer samples get larger weights.
 */
static struct heap_amount rate_limit(struct heap_amount amount)
{
	int64_t debt, now, halvings = 0;
	struct timespec time;

	if (process.interval < HEAP_DEFAULT_INTERVAL ||
	    clock_gettime(CLOCK_MONOTONIC_COARSE, &time))
		return amount;
	now = time.tv_sec * 1000000000L + time.tv_nsec;
	amount = thread_throttle(amount, now);
	if (!amount.bytes)
		return amount;
	debt = __atomic_load_n(&process.paid_until, __ATOMIC_RELAXED) - now;
	while (halvings < MAX_HALVINGS && debt > CREDIT + halvings * DEBT_PER_HALVING &&
	       amount.bytes < MAX_THINNED_BYTES >> halvings)
		halvings++;
	if (random_below(1UL << halvings))
		return (struct heap_amount){};
	__atomic_store_n(&process.paid_until, now + (debt > 0 ? debt : 0) + SAMPLE_COST,
			 __ATOMIC_RELAXED);
	return (struct heap_amount){ amount.bytes << halvings, amount.objects << halvings };
}

void *sampler_record(void *block, struct heap_amount amount)
{
	struct sampled_block sampled = {};

	if (!block || !amount.bytes || sampler_is_disabled())
		return block;
	sampled.amount = amount = rate_limit(amount);
	if (!amount.bytes)
		return block;
	/*
	 * An earlier block at this address may have been freed without passing through this
	 * library.
	 */
	sampler_record_free(sampler_untrack(block));
	sampled.serial = ADD(process.serial, 1);
	if (!table_add(block, sampled))
		sampled.serial = 0;
	notice_send(HEAP_ALLOCATED, sampled);
	if (sampled.serial)
		in_use_add(amount, 1);
	return block;
}

struct sampled_block sampler_untrack(const void *block)
{
	return table_may_hold(block) ? table_remove(block) : (struct sampled_block){};
}

void *sampler_record_realloc(const void *block, struct sampled_block old, void *moved, size_t size)
{
	bool has_failed = !moved && size;

	if (!has_failed || (old.serial && !table_add(block, old)))
		sampler_record_free(old);
	return has_failed ? NULL : sampler_record(moved, sampler_count(size));
}

void sampler_record_free(struct sampled_block sampled)
{
	if (sampled.serial <= process.inherited)
		return;
	in_use_add(sampled.amount, -1);
	notice_send(HEAP_FREED, sampled);
}

static void fork_prepare(void)
{
	ADD(process.seeds, 1UL << 32);
}

/* Blocks that a child inherits stay charged to its parent. */
static void fork_child(void)
{
	process.inherited = process.serial;
	process.in_use = (struct heap_amount){};
	process.senders = 0;
	picker_seed();
}

void sampler_start(bool is_in_use)
{
	picker_seed();
	if (register_atfork)
		register_atfork(fork_prepare, NULL, fork_child, NULL);
	notice_send(HEAP_STARTED, (struct sampled_block){});
	if (!is_in_use)
		notice_send(HEAP_BYPASSED, (struct sampled_block){});
}

bool sampler_is_disabled(void)
{
	return __atomic_load_n(&process.is_disabled, __ATOMIC_SEQ_CST) || !register_atfork;
}

void sampler_disable(enum heap_notice_type last)
{
	notice_send(last, (struct sampled_block){});
	__atomic_store_n(&process.is_disabled, true, __ATOMIC_SEQ_CST);
	for (size_t i = 0; i < MAX_SPINS && __atomic_load_n(&process.senders, __ATOMIC_SEQ_CST);
	     i++)
		;
}
