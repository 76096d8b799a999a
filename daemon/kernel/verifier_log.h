/* Picks the reason for which the kernel's verifier refused a program out of libbpf's messages. */
#pragma once

struct refusal {
	char program[32];
	char reason[160];
};

/*
 * Call it before each load, from the thread that loads. libbpf's messages are shown only if
 * LSPROFD_DEBUG is set.
 */
void verifier_log_watch(void);

/* The refusal that this thread's last load has met, or NULL. */
const struct refusal *verifier_log_refusal(void);
