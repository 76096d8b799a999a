/*
 * Publishes OpenTelemetry's process context, with no thread context. It is busy a third of the
 * time: in early() before it publishes, and in late() from then on.
 *
 * Usage: publisher [SECONDS FILE]... SECONDS, where each FILE has a ProcessContext message.
 */
#include <fcntl.h>
#include <stdint.h>
#include <sys/mman.h>

#include "burn.h"

static void publish(const char *path)
{
	static struct {
		char signature[8];
		uint32_t version;
		uint32_t size;
		volatile uint64_t published_at;
		uint8_t *payload;
	} * header;
	static uint8_t message[4096];
	static uint64_t count;

	if (!header) {
		int fd = memfd_create("OTEL_CTX", MFD_CLOEXEC);

		CHECK(ftruncate(fd, 4096) == 0);
		header = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE, fd, 0);
	}
	header->published_at = 0;
	memcpy(header->signature, "OTEL_CTX", sizeof(header->signature));
	header->version = 2;
	header->size = read(open(path, O_RDONLY), message, sizeof(message));
	header->payload = message;
	__atomic_thread_fence(__ATOMIC_SEQ_CST);
	header->published_at = ++count;
}

#define PHASE(name)                                                               \
	static FRAME void name(const char *seconds)                               \
	{                                                                         \
		double end = seconds_on(CLOCK_MONOTONIC) + strtod(seconds, NULL); \
                                                                                  \
		while (seconds_on(CLOCK_MONOTONIC) < end) {                       \
			burn(0.002);                                              \
			usleep(4000);                                             \
		}                                                                 \
	}

PHASE(early)
PHASE(late)

int main(int count, char **arguments)
{
	early(arguments[1]);
	for (int i = 2; i + 1 < count; i += 2) {
		publish(arguments[i]);
		late(arguments[i + 1]);
	}
	return 0;
}
