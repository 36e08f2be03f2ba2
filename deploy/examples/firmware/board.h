/* What the example needs of its board. Under QEMU, files and the console are the host's. */
#ifndef BOARD_H
#define BOARD_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

void board_print(const char *text);
/* Prints "LABEL: NUMBER" on a line. */
void board_report(const char *label, uint32_t number);

/* Returns a handle, or -1. */
int board_open(const char *name, bool for_writing);
/* These return whether all the bytes were moved. */
bool board_read(int file, void *bytes, size_t size);
bool board_write(int file, const void *bytes, size_t size);

struct cost {
    uint32_t instructions; /* to within a tick of the clock; UINT32_MAX past its 2^24 ticks */
    uint32_t stack_bytes;
};

/* Calls `work`, and returns its result. */
int board_measure(int (*work)(void), struct cost *cost);

#endif
