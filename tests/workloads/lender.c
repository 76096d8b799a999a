/* A library for Python, which uses thread states as servers such as uWSGI do. */
#include <pthread.h>

void *PyInterpreterState_Get(void);
void *PyThreadState_New(void *interpreter);
void PyEval_RestoreThread(void *state);
void *PyEval_SaveThread(void);
void *PyThreadState_Swap(void *state);
void *Py_NewInterpreter(void);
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

/* Makes a state in this thread for another to run in. Call it once, with the GIL. */
void lend(const char *source)
{
	static struct loan loan;
	pthread_t thread;

	loan = (struct loan){ PyThreadState_New(PyInterpreterState_Get()), source };
	pthread_create(&thread, NULL, borrow, &loan);
}

/* Runs @source in a new sub-interpreter, on this thread. Call it with the GIL. */
void nest(const char *source)
{
	void *outer = PyThreadState_Swap(NULL);

	Py_NewInterpreter();
	PyRun_SimpleStringFlags(source, NULL);
	PyThreadState_Swap(outer);
}
