/* Calls into Go from its first thread and from another, and from there once more through C. */
#include <pthread.h>

#include "burn.h"
#include "go/allocate.h"

void Score(void (*next)(void));

FRAME void refine(void)
{
	allocate_without_g();
	Score(NULL);
	KEEP_FRAME();
}

FRAME void *search(void *seconds)
{
	FOR_CPU_SECONDS(strtod(seconds, NULL))
		Score(refine);
	return NULL;
}

int main(int count, char **arguments)
{
	pthread_t thread;

	CHECK(count == 2 && pthread_create(&thread, NULL, search, arguments[1]) == 0);
	search(arguments[1]);
	return pthread_join(thread, NULL);
}
