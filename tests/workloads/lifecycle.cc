// Start-up, a signal, an exception and a thread: short enough to step through.
#include <csignal>
#include <pthread.h>
#include <stdexcept>

namespace
{
volatile sig_atomic_t events;

void note(int /*number*/)
{
	events = events + 1;
}

struct Guard {
	~Guard()
	{
		note(0);
	}
};

__attribute__((noinline)) void fail()
{
	throw std::runtime_error("expected");
}

__attribute__((noinline)) void guarded()
{
	Guard guard;

	fail();
}

void *thread_main(void * /*argument*/)
{
	note(0);
	return nullptr;
}
} // namespace

int main()
{
	pthread_t thread;

	signal(SIGUSR1, note);
	raise(SIGUSR1);
	try {
		guarded();
	} catch (const std::exception &) {
		note(0);
	}
	pthread_create(&thread, nullptr, thread_main, nullptr);
	pthread_join(thread, nullptr);
	return events == 4 ? 0 : 1;
}
