/* Stays on one instruction until it is killed. */
int main(void)
{
	/* clang-format off */
	for (;;) {}
	/* clang-format on */
}
