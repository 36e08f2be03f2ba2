// The cache's folder: the lock that gives it to one daemon, and scratch space for compiles.
//
// One thread opens and closes a folder. In between, any thread may make and remove scratch space.
#ifndef KILN_STORAGE_FOLDER_H
#define KILN_STORAGE_FOLDER_H

#include "storage/error.h"

#include <limits.h>
#include <stdint.h>

// Leaves room in PATH_MAX for the names that kiln appends.
enum { FOLDER_PATH_SIZE = PATH_MAX / 2, SCRATCH_PATH_SIZE = FOLDER_PATH_SIZE + 96 };

struct folder {
    char path[FOLDER_PATH_SIZE]; // absolute
    int lock;
    // For scratch space when the folder's own disk is full: a directory, and how names there begin.
    char spare[FOLDER_PATH_SIZE], spare_prefix[64];
};

struct disk {
    uint64_t size, available; // both vast if the file system doesn't say
};

struct disk measure_disk(const char *path);

enum folder_result { FOLDER_OPENED, FOLDER_BUSY, FOLDER_FAILED };

// Creates the folder if need be, locks it, and removes the scratch space that a crash left behind.
enum folder_result folder_open(struct folder *folder, const char *path,
                               struct storage_error *error);
void folder_close(struct folder *folder);

// Whether someone has removed or moved the lock file, perhaps with the whole folder. What is at the
// folder's path may then be another daemon's.
bool folder_is_lost(const struct folder *folder);
// Creates and locks a lost folder again. It fails while another daemon has it.
bool folder_regain(const struct folder *folder);

// Adds to what a second daemon is told about this one.
void folder_note_address(const struct folder *folder, const char *address);

// Makes an empty directory for about `size` bytes, which the caller later removes. It is in the
// folder, or in TMPDIR if the folder can't be written, or is short of room and that has more.
bool folder_make_scratch(const struct folder *folder, uint64_t size, char path[SCRATCH_PATH_SIZE],
                         struct storage_error *error);
void folder_remove_scratch(const char *path);
// Opens a nameless file in the same place, to write and read. Returns -1 on failure.
int folder_make_file(const struct folder *folder, uint64_t size, struct storage_error *error);

#endif
