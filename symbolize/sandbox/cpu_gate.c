#include "symbolize/sandbox/cpu_gate.h"

#include <signal.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/lock.h"
#include "base/macros.h"

static struct {
	_Atomic bool is_limited;
	_Atomic int64_t credit;
	_Atomic uint64_t charged;
	_Atomic uint64_t refusals;
} uses[CPU_USES];

static struct {
	pthread_mutex_t lock;
	struct ungated_work *open;
	uint64_t ended_time;
} ungated = { .lock = PTHREAD_MUTEX_INITIALIZER };

void cpu_gate_grant(enum cpu_use use, int64_t credit)
{
	uses[use].credit = credit;
	uses[use].is_limited = true;
}

void cpu_gate_lift(void)
{
	for (enum cpu_use use = 0; use < CPU_USES; use++)
		uses[use].is_limited = false;
}

void cpu_gate_charge(enum cpu_use use, uint64_t time)
{
	uses[use].charged += time;
	for (enum cpu_use each = 0; each < CPU_USES; each++)
		uses[each].credit -= (int64_t)time;
}

bool cpu_gate_allows(enum cpu_use use)
{
	bool allows = !uses[use].is_limited || uses[use].credit > 0;

	uses[use].refusals += !allows;
	return allows;
}

uint64_t cpu_gate_charged(enum cpu_use use)
{
	return uses[use].charged;
}

uint64_t cpu_gate_refusals(enum cpu_use use)
{
	return uses[use].refusals;
}

uint64_t gated_process_charge(struct gated_process *process, pid_t pid)
{
	uint64_t used = clock_of_process(pid), more;

	if (!used)
		return 0;
	more = MAX(used, process->cpu_time) - process->cpu_time;
	process->cpu_time += more;
	cpu_gate_charge(process->use, more);
	return more;
}

void gated_process_pace(struct gated_process *process, int pidfd)
{
	bool must_pause = !cpu_gate_allows(process->use);

	if (must_pause != process->is_paused &&
	    syscall(SYS_pidfd_send_signal, pidfd, must_pause ? SIGSTOP : SIGCONT, NULL, 0) == 0)
		process->is_paused = must_pause;
}

void ungated_work_begin(struct ungated_work *work)
{
	LOCK_SCOPE(&ungated.lock);

	pthread_getcpuclockid(pthread_self(), &work->clock);
	work->began = clock_read(work->clock);
	work->next = ungated.open;
	ungated.open = work;
}

void ungated_work_end(struct ungated_work *work)
{
	LOCK_SCOPE(&ungated.lock);
	struct ungated_work **link = &ungated.open;

	while (*link != work)
		link = &(*link)->next;
	*link = work->next;
	ungated.ended_time += clock_read(work->clock) - work->began;
}

uint64_t ungated_work_time(void)
{
	LOCK_SCOPE(&ungated.lock);
	uint64_t time = ungated.ended_time;

	for (const struct ungated_work *each = ungated.open; each; each = each->next)
		time += clock_read(each->clock) - each->began;
	return time;
}
