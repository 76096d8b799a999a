/* inlined SECONDS: main -> outer, which holds middle, which holds inner. */
#include "burn.h"

ALWAYS_INLINE unsigned long inner(unsigned long state)
{
	for (int i = 0; i < 1000000; i++) {
		state = state * 3 + 1;
		__asm__ volatile("" : "+r"(state));
	}
	return state;
}

ALWAYS_INLINE unsigned long middle(unsigned long state)
{
	return inner(state) + 1; /* calls inner */
}

FRAME static void outer(double seconds)
{
	FOR_CPU_SECONDS(seconds)
		__asm__ volatile("" ::"r"(middle(1))); /* calls middle */
}

int main(int count, char **arguments)
{
	outer(count > 1 ? strtod(arguments[1], NULL) : 1); /* calls outer */
	KEEP_FRAME();
	return 0;
}
