/* A library for Python. Like uWSGI, it makes thread states in one thread for others to run in. */
#include <pthread.h>

void *PyInterpreterState_Get(void);
void *PyThreadState_New(void *interpreter);
void PyEval_RestoreThread(void *state);
void *PyEval_SaveThread(void);
int PyRun_SimpleStringFlags(const char *source, void *flags);

struct loan {
	void *state;
	const char *source;
};

static void *borrow(void *argument)
{
	const struct loan *loan = argument;

	PyEval_RestoreThread(loan->state);
	PyRun_SimpleStringFlags(loan->source, NULL);
	PyEval_SaveThread();
	return NULL;
}

/* Call it once, with the GIL. */
void lend(const char *source)
{
	static struct loan loan;
	pthread_t thread;

	loan = (struct loan){ PyThreadState_New(PyInterpreterState_Get()), source };
	pthread_create(&thread, NULL, borrow, &loan);
}
