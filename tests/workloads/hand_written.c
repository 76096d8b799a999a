/* hand_written: calls each of the kernels in hand_written.S, for a judge that steps through them.
 */
#include "burn.h"

void kernel_plain(long count);
void kernel_in_register(long count);
void kernel_in_slot(long count);
void kernel_with_helper(long count);
void kernel_with_shared_end(long count);

FRAME void kernels_run(void)
{
	kernel_plain(3);
	kernel_in_register(3);
	kernel_in_slot(3);
	kernel_with_helper(3);
	kernel_with_shared_end(3);
	KEEP_FRAME();
}

int main(void)
{
	kernels_run();
	KEEP_FRAME();
	return 0;
}
