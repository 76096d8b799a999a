#include "proto/profile/wait_frames.h"

#include <fnmatch.h>

#include "base/text.h"
#include "proto/profile/origin.h"

#define LIST(...) ((const char *const[]){ __VA_ARGS__, NULL })

/* Frames above the system call that are looked at. */
#define MAX_FRAMES 32

enum strength {
	UNSEEN,	   /* no rule has been tried */
	SILENT,	   /* the function says nothing */
	TENTATIVE, /* a primitive, from which a caller may build something else */
	DECISIVE,
};

enum trait {
	GLOBAL_LOCK = 1, /* it waits for an interpreter's global lock */
	CONDITION_VARIABLE = 2,
	ALSO_POLLS = 4, /* the rule holds for a poll too */
};

/* The first rule that fits a function holds for it. Native rules serve Go and Rust too. */
/* clang-format off */
static const struct rule {
	enum frame_kind kind;
	enum wait_reason reason;
	enum strength strength;
	const char *const *names;
	const char *const *files; /* if given, one of these must fit too */
	unsigned int traits;
} rules[] = {
	/* PostgreSQL waits for a lock on a row or a table in epoll, and for others on a semaphore. */
	{ FRAME_KIND_NATIVE, WAIT_LOCK, DECISIVE,
	  LIST("ProcSleep", "LWLockAcquire*", "LWLockWaitForVar"), NULL, ALSO_POLLS },
	{ FRAME_KIND_NATIVE, WAIT_CONDITION, TENTATIVE, LIST("PGSemaphoreLock"), NULL, 0 },
	{ FRAME_KIND_NATIVE, WAIT_CHILD, DECISIVE, LIST("node::SyncProcessRunner::*"), NULL, ALSO_POLLS },

	{ FRAME_KIND_NATIVE, WAIT_LOCK, DECISIVE,
	  LIST("take_gil", "PyEval_RestoreThread", "PyEval_AcquireThread"), NULL, GLOBAL_LOCK },
	{ FRAME_KIND_NATIVE, WAIT_CHILD, DECISIVE,
	  LIST("*pthread_*join*", "thrd_join", "std::thread::join*", "ThreadHandle_join",
	       "*ThreadHandle*_join*", "thread_join*"), NULL, 0 },
	{ FRAME_KIND_NATIVE, WAIT_TIMER, DECISIVE, LIST("JVM_Sleep*", "JavaThread::sleep*"), NULL, 0 },
	{ FRAME_KIND_NATIVE, WAIT_CONDITION, DECISIVE,
	  LIST("_queue_SimpleQueue_get*", "ObjectMonitor::wait*", "JVM_MonitorWait", "JVM_WaitFor*",
	       "Monitor::wait*", "uv_cond_*wait", "std::*[cC]ondvar*::wait*", "*Parker::park_*",
	       "std::thread::park*", "std::thread::Thread::park*", "std::sync::mpmc::*",
	       "parking_lot::condvar::*", "runtime.note*sleep*", "gomp_*barrier_wait*",
	       "*pthread_barrier_wait*"), NULL, 0 },
	/* The BEAM's schedulers sleep on an event while they have no work. */
	{ FRAME_KIND_NATIVE, WAIT_CONDITION, TENTATIVE, LIST("ethr_event_*wait"), NULL, 0 },
	{ FRAME_KIND_ERLANG, WAIT_CONDITION, DECISIVE, LIST("\\[scheduler]"), NULL, 0 },
	{ FRAME_KIND_NATIVE, WAIT_LOCK, DECISIVE,
	  LIST("erts_proc_lock_failed", "ethr_rwmutex_r*lock", "ethr_mutex_lock*"), NULL, 0 },
	{ FRAME_KIND_NATIVE, WAIT_OTHER, DECISIVE,
	  LIST("SafepointSynchronize::block*", "SafepointMechanism::process*"), NULL, 0 },
	{ FRAME_KIND_NATIVE, WAIT_LOCK, DECISIVE,
	  LIST("*pthread_mutex_*lock*", "*pthread_rwlock_*lock*", "*lll_lock_wait*", "mtx_*lock",
	       "__lock", "__lockfile", "__cxa_guard_acquire", "*pthread_once*",
	       "ObjectMonitor::[eE]nter*",
	       "*::lock_contended*", "*::read_contended*", "*::write_contended*", "*::lock_slow*",
	       "*::lock_shared_slow*", "*::lock_exclusive_slow*", "absl::*Mutex::*Lock*",
	       "runtime.lock*"), NULL, 0 },
	{ FRAME_KIND_NATIVE, WAIT_CONDITION, TENTATIVE, LIST("*pthread_cond_*wait*"), NULL,
	  CONDITION_VARIABLE },
	{ FRAME_KIND_NATIVE, WAIT_CONDITION, TENTATIVE,
	  LIST("*sem_*wait*", "cnd_*wait", "std::condition_variable::*",
	       "std::__atomic_futex*", "*::__atomic_wait*"), NULL, 0 },
	{ FRAME_KIND_NATIVE, WAIT_LOCK, TENTATIVE,
	  LIST("*[mM]utex*[lL]ock*", "*_lock", "*::lock", "*::lock(*", "lock"), NULL, 0 },

	/* Python builds conditions from locks, locks from semaphores, and the GIL from a condition. */
	{ FRAME_KIND_PYTHON, WAIT_CHILD, DECISIVE,
	  LIST("*_wait_for_tstate_lock", "*join", "_shutdown"), LIST("*/threading.py"), 0 },
	{ FRAME_KIND_PYTHON, WAIT_CONDITION, DECISIVE, LIST("*wait"),
	  LIST("*/threading.py", "*/multiprocessing/synchronize.py"), 0 },
	{ FRAME_KIND_PYTHON, WAIT_CONDITION, DECISIVE, LIST("_worker", "worker", "*_handle_tasks", "*get"),
	  LIST("*/concurrent/futures/thread.py", "*/multiprocessing/pool.py",
	       "*/multiprocessing/queues.py"), 0 },
	{ FRAME_KIND_PYTHON, WAIT_LOCK, DECISIVE, LIST("*"), NULL, GLOBAL_LOCK },

	{ FRAME_KIND_RUBY, WAIT_TIMER, DECISIVE, LIST("Kernel[#.]sleep", "sleep"), NULL, 0 },
	{ FRAME_KIND_RUBY, WAIT_CHILD, DECISIVE, LIST("Thread#join", "Thread#value"), NULL, 0 },
	{ FRAME_KIND_RUBY, WAIT_CONDITION, DECISIVE,
	  LIST("*Queue#*", "*ConditionVariable#wait", "*Mutex#sleep", "Monitor#wait_for_cond",
	       "Thread.stop", "Ractor[#.]*"), NULL, 0 },
	{ FRAME_KIND_RUBY, WAIT_LOCK, DECISIVE, LIST("*Mutex#*", "Monitor#*"), NULL, 0 },
	{ FRAME_KIND_RUBY, WAIT_LOCK, DECISIVE, LIST("*"), NULL, GLOBAL_LOCK },

	/* .NET 10 waits for a monitor in a frame of its own, and .NET 8 below the caller's. */
	{ FRAME_KIND_DOTNET, WAIT_TIMER, DECISIVE, LIST("System.Threading.Thread.Sleep*"), NULL, 0 },
	{ FRAME_KIND_DOTNET, WAIT_CHILD, DECISIVE, LIST("System.Threading.Thread.*Join*"), NULL, 0 },
	{ FRAME_KIND_DOTNET, WAIT_LOCK, DECISIVE,
	  LIST("System.Threading.Monitor.*Enter*", "System.Threading.Lock.*Enter*",
	       "System.Threading.ReaderWriterLockSlim.*"), NULL, 0 },
	{ FRAME_KIND_DOTNET, WAIT_CONDITION, TENTATIVE,
	  LIST("System.Threading.*Wait*", "Interop.*", "IL_STUB_*"), NULL, 0 },
	{ FRAME_KIND_DOTNET, WAIT_LOCK, DECISIVE, LIST("*"), NULL, 0 },

	/* Java parks for locks and conditions alike. A frame that has called nothing wants a monitor. */
	{ FRAME_KIND_JAVA, WAIT_TIMER, DECISIVE, LIST("java.lang.Thread.sleep*"), NULL, 0 },
	{ FRAME_KIND_JAVA, WAIT_CONDITION, DECISIVE,
	  LIST("java.lang.Object.wait*", "java.lang.ref.Reference.waitFor*",
	       "*$ConditionObject.await*", "java.util.concurrent.CountDownLatch.await"), NULL, 0 },
	{ FRAME_KIND_JAVA, WAIT_LOCK, DECISIVE,
	  LIST("java.util.concurrent.locks.Reentrant*.*[lL]ock*", "java.util.concurrent.locks.StampedLock.*",
	       "java.util.concurrent.Semaphore.*"), NULL, 0 },
	{ FRAME_KIND_JAVA, WAIT_CONDITION, TENTATIVE, LIST("*.misc.Unsafe.park"), NULL, 0 },
	{ FRAME_KIND_JAVA, WAIT_LOCK, DECISIVE, LIST("*"), NULL, 0 },
};
/* clang-format on */

struct verdict {
	uint8_t strength;
	uint8_t reason;
	uint8_t is_fallback; /* of an interpreted frame, for when no such frame is below it */
	uint8_t is_interpreted;
	uint8_t is_own;
	uint8_t traits;
};

void wait_frames_deinit(struct wait_frames *frames)
{
	vector_free(&frames->verdicts);
}

static bool is_listed(const char *const *globs, const char *text)
{
	for (; *globs; globs++)
		if (!fnmatch(*globs, text, 0))
			return true;
	return false;
}

static struct verdict verdict_find(const struct profile *profile, uint32_t number,
				   const struct profile_mapping *mapping)
{
	const struct profile_function *function = profile_function(profile, number);
	const char *name = profile_string(profile, function->name);
	const char *file = profile_string(profile, function->file);
	const char *module = profile_string(profile, mapping ? mapping->path : 0);
	enum frame_kind kind = frame_kind_find(profile, function, mapping);
	struct verdict verdict = {
		.strength = SILENT,
		.is_interpreted = frame_kind_is_interpreted(kind),
		.is_own = origin_find(kind, name, file, module) >= ORIGIN_DEPENDENCY,
	};

	if (kind == FRAME_KIND_GO || kind == FRAME_KIND_RUST)
		kind = FRAME_KIND_NATIVE;
	/* A stripped CPython has no name for SimpleQueue.get, but its module has one. */
	if (kind == FRAME_KIND_NATIVE && text_after(text_base_name(module), "_queue."))
		name = "_queue_SimpleQueue_get";
	for (const struct rule *rule = rules; rule < rules + ARRAY_SIZE(rules); rule++) {
		if (rule->kind != kind || !is_listed(rule->names, name) ||
		    (rule->files && !is_listed(rule->files, file)))
			continue;
		verdict.strength = rule->strength;
		verdict.reason = rule->reason;
		verdict.traits = rule->traits;
		verdict.is_fallback = text_equal(rule->names[0], "*");
		break;
	}
	return verdict;
}

static struct verdict verdict_of(struct wait_frames *frames, uint32_t function,
				 const struct profile_mapping *mapping)
{
	uint64_t *word = u64_vector_at(&frames->verdicts, function);
	struct verdict verdict;

	memcpy(&verdict, word, sizeof(verdict));
	if (verdict.strength == UNSEEN)
		verdict = verdict_find(frames->profile, function, mapping);
	memcpy(word, &verdict, sizeof(verdict));
	return verdict;
}

/* In Ruby, the thread that has the turn to watch for signals does all its waiting in ppoll. */
enum wait_reason poll_reason(struct wait_frames *frames, const struct profile_sample *sample)
{
	for (size_t i = 0; i < sample->depth && i < 2UL * MAX_FRAMES; i++) {
		const struct profile_mapping *mapping =
			profile_location_mapping(frames->profile, sample->locations[i]);
		struct profile_lines lines =
			profile_location_lines(frames->profile, sample->locations[i]);
		struct verdict verdict;

		if (mapping && mapping->is_kernel)
			continue;
		verdict = verdict_of(frames, vector_last(&lines)->function, mapping);
		if (verdict.traits & ALSO_POLLS)
			return verdict.reason;
		if (verdict.is_interpreted)
			return verdict.strength == DECISIVE && !verdict.is_fallback ?
				       verdict.reason :
				       WAIT_POLL;
	}
	return WAIT_POLL;
}

struct wait_meaning futex_meaning(struct wait_frames *frames, const struct profile_sample *sample)
{
	enum wait_reason reason = WAIT_OTHER;
	bool was_interpreted = false, is_on_condition = false;
	size_t seen = 0;

	for (size_t i = 0; i < sample->depth && seen < MAX_FRAMES; i++) {
		const struct profile_mapping *mapping =
			profile_location_mapping(frames->profile, sample->locations[i]);
		struct profile_lines lines =
			profile_location_lines(frames->profile, sample->locations[i]);

		if (mapping && mapping->is_kernel)
			continue;
		vector_foreach(line, &lines) {
			struct verdict verdict = verdict_of(frames, line->function, mapping);

			if (verdict.strength >= TENTATIVE &&
			    !(verdict.is_fallback && was_interpreted)) {
				reason = verdict.reason;
				is_on_condition |= verdict.traits & CONDITION_VARIABLE;
				if (verdict.strength == DECISIVE)
					return (struct wait_meaning){
						reason,
						is_on_condition && verdict.traits & GLOBAL_LOCK
					};
			}
			/* Inlined wrappers and a static C library count as the program's own. */
			if (verdict.is_own && verdict.strength < TENTATIVE &&
			    (was_interpreted || reason != WAIT_OTHER) &&
			    line == vector_last(&lines))
				return (struct wait_meaning){ .reason = reason };
			was_interpreted |= verdict.is_interpreted;
			seen++;
		}
	}
	return (struct wait_meaning){ .reason = reason };
}
