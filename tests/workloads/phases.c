/* Spins in one function until SIGUSR1, and then in another until it is killed. */
#include <signal.h>

#include "burn.h"

static volatile sig_atomic_t is_late;

static void late_note(int number)
{
	is_late = number;
}

FRAME static void early(void)
{
	while (!is_late)
		;
}

FRAME static void late(void)
{
	while (is_late)
		;
}

int main(void)
{
	signal(SIGUSR1, late_note);
	early();
	late();
	return 0;
}
