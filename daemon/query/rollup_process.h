/*
 * The process that makes one rollup. Its arguments are the rollup's file name, a limit on memory
 * and a limit on the file's size. It has the history folder as standard input, and the file as
 * standard output.
 */
#pragma once

/* Its argv[0]. */
#define ROLLUP_PROCESS_NAME "lsprofd-rollup"

/* The exit status if the file cannot be written. After any other failure, a retry is futile. */
#define ROLLUP_NOT_WRITTEN 2

int rollup_process_main(int count, char **arguments);
