/*
 * single_step PROGRAM [ARGUMENT...]: steps every thread of a program from its first instruction to
 * its last. The true callers come from watching calls, returns and signals happen; at each
 * instruction, the unwinder must give the same. Prints each address whose caller it misses, as
 * "marked" or "wrong", and then the totals. With --from-entry first, the dynamic loader's start-up,
 * which is most of the steps, is not judged.
 */
#include <sched.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/interner.h"
#include "base/text.h"
#include "tests/judges/tracee.h"

#define LONGEST_INSTRUCTION 15

struct caller {
	uint64_t pc;	 /* as the unwinder should give it */
	uint64_t resume; /* where it goes on */
	uint64_t sp;	 /* with this stack pointer */
};

struct thread {
	pid_t tid;
	struct unwind_state last;
	bool signalled;
	VECTOR(struct caller) callers; /* from the root */
};

struct judge {
	struct tracee tracee;
	struct hashmap threads;
	struct u64_vector found;
	struct interner reported;
	uint64_t steps, marked, wrong, landing, signals, unwinds;
};

/* Where the function that has just been entered will return to, and with which stack pointer. */
static struct caller caller_on_entry(const struct judge *judge, const struct unwind_state *state)
{
	uint64_t sp = state->registers[ARCH_SP];
#ifdef ARCH_X86_64
	uint64_t address = tracee_word(&judge->tracee, sp);

	return (struct caller){ address - 1, address, sp + 8 };
#else
	(void)judge;
	return (struct caller){ state->registers[ARCH_LR] - 1, state->registers[ARCH_LR], sp };
#endif
}

static bool has_just_called(const struct judge *judge, const struct thread *thread,
			    const struct unwind_state *state)
{
	const struct unwind_state *last = &thread->last;
	struct caller caller;

	if (state->registers[ARCH_SP] + (ARCH_HAS_LINK_REGISTER ? 0 : 8) !=
	    last->registers[ARCH_SP])
		return false;
	caller = caller_on_entry(judge, state);
#ifdef ARCH_X86_64
	return caller.resume - last->pc - 1 < LONGEST_INSTRUCTION && caller.resume != state->pc;
#else
	uint32_t word = tracee_word(&judge->tracee, last->pc);

	return caller.resume == last->pc + 4 &&
	       (word >> 26 == 0x25 || (word & 0xfeff0000) == 0xd63f0000);
#endif
}

static void report(struct judge *judge, const char *verdict, uint64_t pc)
{
	uint32_t known = interner_count(&judge->reported);
	char text[512];

	if (interner_add(&judge->reported, &pc, sizeof(pc)) != known)
		return;
	tracee_describe(&judge->tracee, pc, text, sizeof(text));
	printf("%s %s\n", verdict, text);
}

static void callers_update(struct judge *judge, struct thread *thread,
			   const struct unwind_state *state)
{
	uint64_t sp = state->registers[ARCH_SP];
	size_t depth = thread->callers.count;

	if (thread->signalled) {
		vector_push(&thread->callers, (struct caller){ thread->last.pc, thread->last.pc,
							       thread->last.registers[ARCH_SP] });
		judge->signals++;
	}
	if (thread->signalled || has_just_called(judge, thread, state)) {
		vector_push(&thread->callers, caller_on_entry(judge, state));
		return;
	}
	/* An exception or a longjmp leaves several functions at once, with a jump. */
	if (state->pc - thread->last.pc <= LONGEST_INSTRUCTION && depth &&
	    state->pc != vector_last(&thread->callers)->resume)
		return;
	while (depth && thread->callers.items[depth - 1].sp < sp)
		depth--;
	if (depth && thread->callers.items[depth - 1].sp == sp &&
	    (!ARCH_HAS_LINK_REGISTER || depth < thread->callers.count ||
	     thread->callers.items[depth - 1].resume == state->pc))
		depth--;
	judge->unwinds += thread->callers.count - depth > 1;
	thread->callers.count = depth;
}

static void step_check(struct judge *judge, struct thread *thread)
{
	struct unwind_state state = tracee_state(thread->tid);
	enum stop stop;
	size_t depth, right = 0;
	bool is_wrong;

	if (thread->last.pc)
		callers_update(judge, thread, &state);
	thread->last = state;
	thread->signalled = false;

	stop = tracee_walk(&judge->tracee, state, &judge->found);
	depth = thread->callers.count;
	while (right < MIN(judge->found.count, depth) &&
	       judge->found.items[right] == thread->callers.items[depth - 1 - right].pc)
		right++;
	is_wrong = right < judge->found.count || (stop == STOP_WHOLE && right < depth);
	judge->steps++;
	judge->wrong += is_wrong;
	judge->marked += !is_wrong && stop != STOP_WHOLE;
	judge->landing += !is_wrong && stop == STOP_LANDING;
	if (is_wrong || (stop != STOP_WHOLE && stop != STOP_LANDING))
		report(judge, is_wrong ? "wrong" : "marked",
		       right ? judge->found.items[right - 1] : state.pc);
}

static struct thread *thread_get(struct judge *judge, pid_t tid)
{
	struct thread *thread = hashmap_get(&judge->threads, &tid);

	if (!thread) {
		thread = NEW(struct thread);
		thread->tid = tid;
		hashmap_put(&judge->threads, thread);
	}
	return thread;
}

static void stop_handle(struct judge *judge, pid_t tid, int status)
{
	struct thread *thread = thread_get(judge, tid);
	long signal =
		WSTOPSIG(status) == SIGTRAP || WSTOPSIG(status) == SIGSTOP ? 0 : WSTOPSIG(status);

	/* An event stops a thread inside a system call. */
	if (!(status >> 16))
		step_check(judge, thread);
	if (!signal && tracee_finish_exclusive(&judge->tracee, tid))
		step_check(judge, thread);
	thread->signalled = signal != 0;
	ptrace(PTRACE_SINGLESTEP, tid, NULL, signal);
}

int main(int count, char **arguments)
{
	static struct judge judge;
	bool skips_loader = count > 1 && text_equal(arguments[1], "--from-entry");
	int status = 0, result = -1;
	cpu_set_t one = {};
	pid_t pid;

	/* On one CPU, a step takes no wake-up of another. */
	CPU_SET(sched_getcpu(), &one);
	sched_setaffinity(0, sizeof(one), &one);
	arguments += skips_loader;
	pid = count > 1 + skips_loader ? fork() : -1;
	if (pid == 0) {
		ptrace(PTRACE_TRACEME, 0, NULL, NULL);
		execv(arguments[1], arguments + 1);
		_exit(127);
	}
	if (pid < 0 || waitpid(pid, &status, 0) < 0 || !WIFSTOPPED(status))
		return 2;
	ptrace(PTRACE_SETOPTIONS, pid, NULL, PTRACE_O_TRACECLONE | PTRACE_O_EXITKILL);
	tracee_init(&judge.tracee, pid);
	if (skips_loader && !tracee_run_to_entry(&judge.tracee))
		return 2;
	judge.threads = HASHMAP_INIT(pid_t);
	for (pid_t tid = pid; tid > 0; tid = waitpid(-1, &status, __WALL)) {
		if (WIFSTOPPED(status))
			stop_handle(&judge, tid, status);
		else if (tid == pid)
			result = status;
	}
	printf("total steps=%lu marked=%lu wrong=%lu landing=%lu threads=%zu signals=%lu unwinds=%lu status=%d\n",
	       judge.steps, judge.marked, judge.wrong, judge.landing, judge.threads.count,
	       judge.signals, judge.unwinds, result);
	return 0;
}
