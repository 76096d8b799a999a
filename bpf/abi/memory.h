/* The tables of memory profiles, which the kernel side fills and the daemon reads. */
#pragma once

#include <stdint.h>

/* The maps of address spaces and of released ranges have one entry for this many sampled pages. */
#define PAGES_PER_SPACE 4
#define PAGES_PER_RANGE 8

/* The pages that the daemon has inspected at a time. */
#define PAGE_QUERIES 256

#define METER_BITS 11
#define PAGE_FILTER_BITS 13

/* The kernel counts each of these apart. */
enum page_class {
	CLASS_ANONYMOUS,
	CLASS_SHARED,
	CLASS_FILE,
	PAGE_CLASSES,
};

/* The serials of the parts of a process that have no stack. A sample's serial is its time. */
enum space_part {
	PART_UNTRACKED,
	PART_BEFORE,	/* resident before sampling began */
	PART_INHERITED, /* from the parent, at a fork */
	SPACE_PARTS,
};

enum space_ending {
	SPACE_LIVES,
	SPACE_EXITED,
	SPACE_REPLACED, /* by exec */
};

/* An address space, by the key of its process. Only the daemon removes the entry. */
struct space_entry {
	uint64_t signal; /* the address of its process's signal_struct */
	uint64_t started;
	uint64_t listed; /* when it was last listed as alive */
	uint64_t forked; /* when its process last forked, or 0 */
	uint64_t ended;
	uint64_t highest_break;
	uint64_t initial[PAGE_CLASSES];	 /* in pages, when the entry was made */
	uint64_t resident[PAGE_CLASSES]; /* in pages, when it was listed or ended */
	uint32_t pid;
	uint32_t status;      /* of its exit, as wait() gives it */
	uint8_t origin;	      /* the enum space_part of @initial */
	uint8_t ending;	      /* an enum space_ending */
	uint8_t is_announced; /* the daemon has been sent its labels */
	uint8_t has_files;    /* it has sampled pages of files */
	uint8_t needs_ranges; /* it can release anonymous memory that is not freed then */
};

enum page_state {
	PAGE_FOLLOWED, /* its key is its struct page, until the kernel frees that */
	PAGE_UNMAPPED, /* only as listed: a followed page that no process maps */
	PAGE_PLACED,   /* known only by its address: a file's, or one that the kernel has moved */
	PAGE_AT_END,   /* freed by the end of its address space */
};

/* A sampled page. */
struct page_entry {
	uint64_t space;
	uint64_t serial;
	uint64_t address;   /* in its process, or 0 */
	uint32_t weight;    /* the pages that it stands for */
	uint16_t offset;    /* in pages, from the start of the huge page that it was part of */
	uint8_t state;	    /* an enum page_state */
	uint8_t page_class; /* an enum page_class */
	uint8_t is_suspect; /* the daemon has seen its address released */
};

struct listed_page {
	uint64_t key;
	struct page_entry entry;
};

/* Addresses that a system call has released. The map's value is the latest time of that. */
struct released_range {
	uint64_t space;
	uint64_t start;
	uint64_t end;
};

struct memory_status {
	uint64_t changes; /* entries made that only the daemon removes */
	uint64_t refused; /* entries that found their map full */

	/* The daemon sets these. */
	uint64_t capacity;     /* of the map of pages */
	uint64_t listing_time; /* for the samples of a list of processes */
	uint32_t thinning;     /* how often the interval is doubled, since that map is filling */
	uint32_t has_listed;   /* the processes that ran before sampling began */
};
