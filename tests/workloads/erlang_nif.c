/* The NIFs of frames.erl. */
#include <erl_nif.h>
#include <unistd.h>

static ERL_NIF_TERM nif_spin(ErlNifEnv *env, int count, const ERL_NIF_TERM *arguments)
{
	int rounds = 0;

	enif_get_int(env, arguments[0], &rounds);
	for (volatile int i = 0; i < rounds; i++)
		;
	return enif_make_int(env, count);
}

static ERL_NIF_TERM nif_wait(ErlNifEnv *env, int count, const ERL_NIF_TERM *arguments)
{
	(void)arguments;
	sleep(120);
	return enif_make_int(env, count);
}

static ErlNifFunc functions[] = {
	{ "spin", 1, nif_spin, 0 },
	{ "spin_dirty", 1, nif_spin, ERL_NIF_DIRTY_JOB_CPU_BOUND },
	{ "wait_dirty", 0, nif_wait, ERL_NIF_DIRTY_JOB_IO_BOUND },
};

ERL_NIF_INIT(frames, functions, NULL, NULL, NULL, NULL)
