/*
 * A pool of threads that serves two kinds of request in turn, with the same code, and tells of them
 * as OpenTelemetry's SDKs do. It prints the CPU seconds of each kind.
 *
 * Usage: requests pool|odd|asleep SECONDS [LIBRARY]
 */
#include <dlfcn.h>
#include <pthread.h>
#include <stdint.h>
#include <sys/mman.h>

#include "burn.h"

#define THREADS 3

struct record {
	uint8_t trace_id[16];
	uint8_t span_id[8];
	uint8_t is_valid;
	uint8_t flags;
	uint16_t size;
	uint8_t attributes[2048];
};

struct message {
	uint8_t bytes[2048];
	size_t size;
};

static const char *const routes[] = { "/search", "/cart" };
static void (*attach)(void *record);
static double spent[THREADS][2], length;

static void field_add(struct message *message, int number, const void *bytes, size_t size)
{
	message->bytes[message->size++] = number << 3 | 2;
	message->bytes[message->size++] = size | 0x80;
	message->bytes[message->size++] = size >> 7;
	memcpy(message->bytes + message->size, bytes, size);
	message->size += size;
}

static void pair_add(struct message *context, const char *key, int type, const void *bytes,
		     size_t size)
{
	struct message pair = {}, value = {};

	field_add(&value, type, bytes, size);
	field_add(&pair, 1, key, strlen(key));
	field_add(&pair, 2, value.bytes, value.size);
	field_add(context, 2, pair.bytes, pair.size);
}

/* The keys are those below, and then k0, k1 and so on. */
static void keys_publish(int count)
{
	static const char *const names[] = { "http.route", "service_name", "long", "empty" };
	static struct {
		char signature[8];
		uint32_t version;
		uint32_t size;
		volatile uint64_t published_at;
		uint8_t *payload;
	} * header;
	static struct message context;
	struct message array = {};

	if (!header) {
		int fd = memfd_create("OTEL_CTX", MFD_CLOEXEC);

		CHECK(ftruncate(fd, 4096) == 0);
		header = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE, fd, 0);
		close(fd);
	}
	header->published_at = 0;
	for (int i = 0; i < count; i++) {
		struct message value = {};
		char name[16];

		snprintf(name, sizeof(name), "k%d", i - 4);
		field_add(&value, 1, i < 4 ? names[i] : name, strlen(i < 4 ? names[i] : name));
		field_add(&array, 1, value.bytes, value.size);
	}
	context.size = 0;
	pair_add(&context, "threadlocal.schema_version", 1, "tls_v1", strlen("tls_v1"));
	pair_add(&context, "threadlocal.attribute_key_map", 5, array.bytes, array.size);
	memcpy(header->signature, "OTEL_CTX", sizeof(header->signature));
	header->version = 2;
	header->size = context.size;
	header->payload = context.bytes;
	__atomic_thread_fence(__ATOMIC_SEQ_CST);
	header->published_at = count;
}

static void attribute_add(struct record *record, int key, const char *value)
{
	record->attributes[record->size++] = key;
	record->attributes[record->size++] = strlen(value);
	memcpy(record->attributes + record->size, value, strlen(value));
	record->size += strlen(value);
}

static struct record record_make(int kind)
{
	struct record record = { .is_valid = 1 };

	memset(record.trace_id, 0xa0 + kind, sizeof(record.trace_id));
	memset(record.span_id, 0x10 + kind, sizeof(record.span_id));
	attribute_add(&record, 0, routes[kind]);
	return record;
}

static FRAME void serve(int rounds)
{
	for (volatile int i = 0; i < rounds; i++)
		;
}

static void *worker(void *own)
{
	struct record records[] = { record_make(0), record_make(1) };
	unsigned int seed = (uintptr_t)own;

	FOR_CPU_SECONDS(length / THREADS) {
		int kind = rand_r(&seed) % 2;
		double start = seconds_on(CLOCK_THREAD_CPUTIME_ID);

		attach(&records[kind]);
		serve(kind ? 100000 : 230000);
		attach(NULL);
		((double *)own)[kind] += seconds_on(CLOCK_THREAD_CPUTIME_ID) - start;
	}
	return NULL;
}

static void pool(void)
{
	pthread_t threads[THREADS];
	double sums[2] = {};

	for (int i = 0; i < THREADS; i++)
		pthread_create(&threads[i], NULL, worker, spent[i]);
	for (int i = 0; i < THREADS; i++) {
		pthread_join(threads[i], NULL);
		sums[0] += spent[i][0];
		sums[1] += spent[i][1];
	}
	printf("%s %f\n%s %f\n", routes[0], sums[0], routes[1], sums[1]);
}

#define STAGE(name)                          \
	static FRAME void name(void *record) \
	{                                    \
		attach(record);              \
		burn(length);                \
		attach(NULL);                \
	}

STAGE(warming_up)
STAGE(not_valid)
STAGE(wild_pointer)
STAGE(odd_values)
STAGE(many_values)
STAGE(too_large)

static void odd(void)
{
	struct record record = record_make(0);
	char text[256] = "";

	warming_up(&record);
	record.is_valid = 2;
	not_valid(&record);
	wild_pointer((void *)8);
	keys_publish(30);
	record = record_make(0);
	attribute_add(&record, 0, "\033[2J\xff\n");
	attribute_add(&record, 1, "other");
	attribute_add(&record, 2, memset(text, 'x', sizeof(text) - 1));
	attribute_add(&record, 3, "");
	attribute_add(&record, 200, "unknown");
	attribute_add(&record, 4, "cut short");
	record.size--;
	odd_values(&record);
	record = (struct record){ .is_valid = 1 };
	for (int key = 4; key < 30; key++)
		attribute_add(&record, key, "v");
	many_values(&record);
	record = record_make(1);
	record.size = sizeof(record.attributes);
	too_large(&record);
}

static FRAME void asleep(void)
{
	struct record record = record_make(1);

	attach(&record);
	puts("ready");
	fflush(stdout);
	sleep((unsigned int)length);
	attach(NULL);
}

int main(int count, char **arguments)
{
	attach = dlsym(count > 3 ? dlopen(arguments[3], RTLD_NOW) : RTLD_DEFAULT, "context_attach");
	if (count < 3 || !attach)
		return 2;
	length = strtod(arguments[2], NULL);
	keys_publish(1);
	if (strcmp(arguments[1], "pool") == 0)
		pool();
	else if (strcmp(arguments[1], "odd") == 0)
		odd();
	else
		asleep();
	return 0;
}
