/*
 * Runs fibers that begin as those of real libraries do, and stacks that only look like theirs. The
 * thread's name tells the case. Build it with fibers.S.
 */
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <ucontext.h>

#include "burn.h"

#define FIBER_STACK_SIZE (64UL << 10)
#define THREAD_STACK_SIZE (4UL << 20)

/* Jumps to @function on the stack that ends at @top, with that return address. */
void enter(char *top, void (*function)(void), uintptr_t return_address);
void with_wrong_cfi(void (*callee)(void));
void ends_with_a_call(void (*callee)(void));
extern const char unpadded[], label[];

struct fiber {
	const char *name;
	void (*start)(const struct fiber *fiber);
	uintptr_t return_address;
	void (*via)(void (*callee)(void));
};

static double seconds_each;
static bool sleeps;
static __thread const struct fiber *running;
static __thread char *spare_stack;
static __thread jmp_buf scheduler;

FRAME void leaf(void)
{
	if (sleeps)
		usleep((useconds_t)(seconds_each * 1e6));
	/* In steps, so that time which a hypervisor steals cannot use up the whole turn. */
	for (int i = 0; i < 10 && !sleeps; i++)
		burn(seconds_each / 10);
	longjmp(scheduler, 1);
}

FRAME void first(void)
{
	if (running->via)
		running->via(leaf);
	else
		leaf();
	KEEP_FRAME();
}

/* A greenlet shares its thread's stack, and is known by the name of its first function. */
FRAME void bootstrap(void (*callee)(void)) __asm__("_ZN8greenlet12UserGreenlet15inner_bootstrapEv");

FRAME void bootstrap(void (*callee)(void))
{
	callee();
	KEEP_FRAME();
}

FRAME __attribute__((aligned(64))) void padded(void)
{
	abort();
}

static void by_hand(const struct fiber *fiber)
{
	enter(spare_stack + FIBER_STACK_SIZE - 64, first, fiber->return_address);
}

/* musl has no makecontext(). */
#ifdef __GLIBC__
static void context_enter(char *stack)
{
	ucontext_t context;

	CHECK(getcontext(&context) == 0);
	context.uc_stack = (stack_t){ .ss_sp = stack, .ss_size = FIBER_STACK_SIZE };
	makecontext(&context, first, 0);
	setcontext(&context);
}

static void by_context(const struct fiber *fiber)
{
	(void)fiber;
	context_enter(spare_stack);
}

static void by_context_in_a_local(const struct fiber *fiber)
{
	char stack[FIBER_STACK_SIZE];

	(void)fiber;
	context_enter(stack);
}
#endif

/* This is how a stack looks whose return address has been overwritten. */
static void by_damage(const struct fiber *fiber)
{
	char frame[THREAD_STACK_SIZE / 2] __attribute__((aligned(16)));

	enter(frame + FIBER_STACK_SIZE, first, fiber->return_address);
}

static void handler(int number)
{
	(void)number;
	enter(spare_stack + FIBER_STACK_SIZE / 2, first, running->return_address);
}

static void by_damage_in_a_handler(const struct fiber *fiber)
{
	(void)fiber;
	sigaltstack(&(stack_t){ .ss_sp = spare_stack, .ss_size = FIBER_STACK_SIZE }, NULL);
	sigaction(SIGUSR1,
		  &(struct sigaction){ .sa_handler = handler, .sa_flags = SA_ONSTACK | SA_NODEFER },
		  NULL);
	raise(SIGUSR1);
}

static const struct fiber fibers[] = {
#ifdef __GLIBC__
	{ "context", by_context },
	{ "local context", by_context_in_a_local },
#endif
	{ "zero", by_hand, 0 },
	{ "poison", by_hand, 0xdeaddeaddeaddead },
	{ "padded", by_hand, (uintptr_t)padded },
	{ "unpadded", by_hand, (uintptr_t)unpadded },
	{ "label", by_hand, (uintptr_t)label },
	{ "last call", by_hand, 0, ends_with_a_call },
	{ "greenlet", by_damage, (uintptr_t)&seconds_each, bootstrap },
	{ "bad data", by_hand, (uintptr_t)&seconds_each },
	{ "bad CFI", by_hand, 0, with_wrong_cfi },
	{ "bad zero", by_damage, 0 },
	{ "bad function", by_damage, (uintptr_t)padded },
	{ "bad handler", by_damage_in_a_handler, 0 },
};

#define FIBERS (sizeof(fibers) / sizeof(*fibers))

/* A new thread's first mapping lies just below its own stack. */
static void *fiber_run(void *fiber)
{
	running = fiber;
	spare_stack = mmap(NULL, FIBER_STACK_SIZE, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	CHECK(spare_stack != MAP_FAILED && prctl(PR_SET_NAME, running->name) == 0);
	if (!setjmp(scheduler))
		running->start(running);
	return NULL;
}

static void in_main(double seconds, char **arguments)
{
	(void)arguments;
	seconds_each = seconds;
	for (size_t i = 0; i < FIBERS; i++)
		fiber_run((void *)&fibers[i]);
}

static void in_threads(double seconds, char **arguments)
{
	pthread_attr_t attributes;
	pthread_t threads[FIBERS];

	seconds_each = seconds;
	sleeps = arguments[0];
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, THREAD_STACK_SIZE);
	for (size_t i = 0; i < FIBERS; i++)
		CHECK(pthread_create(&threads[i], &attributes, fiber_run, (void *)&fibers[i]) == 0);
	for (size_t i = 0; i < FIBERS; i++)
		pthread_join(threads[i], NULL);
}

/* With any further argument, the threads sleep. */
int main(int count, char **arguments)
{
	static const struct mode modes[] = { { "main", in_main }, { "threads", in_threads }, {} };

	return mode_run(modes, count, arguments);
}
