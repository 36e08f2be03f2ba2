// Creates, locks and sweeps the cache's folder.
#include "storage/folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define SCRATCH_PREFIX "kiln-scratch-"

enum { SCRATCH_MARGIN = 64 << 20, OWNER_SIZE = 512 };

// The cache holds users' weights, so the folder itself is private. Its parents need not be.
static bool make_directories(const char *path) {
    char partial[PATH_MAX];
    for (size_t end = 1; path[end - 1] && end < sizeof partial; end++) {
        if (path[end] != '/' && path[end] != '\0')
            continue;
        bool is_last = path[end + strspn(path + end, "/")] == '\0';
        snprintf(partial, end + 1, "%s", path);
        if (mkdir(partial, is_last ? 0700 : 0777) != 0 && errno != EEXIST)
            return false;
    }
    return true;
}

static bool resolve(struct folder *folder, const char *path, struct storage_error *error) {
    char absolute[PATH_MAX];
    if (!make_directories(path) || !realpath(path, absolute))
        return storage_fail(error, "can't create the cache folder '%s': %m", path);
    if (strlen(absolute) >= sizeof folder->path)
        return storage_fail(error, "the cache folder's path is too long");
    memcpy(folder->path, absolute, strlen(absolute) + 1);
    return true;
}

static void describe_owner(const struct folder *folder, struct storage_error *error) {
    char owner[OWNER_SIZE];
    ssize_t size = pread(folder->lock, owner, sizeof owner - 1, 0);
    owner[size > 0 ? size : 0] = '\0';
    storage_fail(error,
                 "another kilnd (%s) is using the cache folder '%s'\n"
                 "  connect to that one, stop it, or choose another --cache-dir",
                 size > 0 ? owner : "still starting", folder->path);
}

static const char *lock_path(const struct folder *folder, char path[PATH_MAX]) {
    snprintf(path, PATH_MAX, "%s/kilnd.lock", folder->path);
    return path;
}

static int open_lock(const char *path) {
    return open(path, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
}

// kiln never removes the lock file, or two daemons could each lock a file of that name.
static enum folder_result lock(struct folder *folder, struct storage_error *error) {
    char path[PATH_MAX];
    folder->lock = open_lock(lock_path(folder, path));
    if (folder->lock >= 0 && flock(folder->lock, LOCK_EX | LOCK_NB) == 0) {
        if (ftruncate(folder->lock, 0) == 0)
            dprintf(folder->lock, "pid %ld", (long)getpid());
        return FOLDER_OPENED;
    }
    bool busy = errno == EWOULDBLOCK;
    if (busy)
        describe_owner(folder, error);
    else
        storage_fail(error, "can't lock '%s': %m", path);
    folder_close(folder);
    return busy ? FOLDER_BUSY : FOLDER_FAILED;
}

static void sweep(const char *parent, const char *prefix) {
    DIR *directory = opendir(parent);
    if (!directory)
        return;
    for (const struct dirent *entry; (entry = readdir(directory));) {
        char path[PATH_MAX];
        struct stat status;
        snprintf(path, sizeof path, "%s/%s", parent, entry->d_name);
        if (strncmp(entry->d_name, prefix, strlen(prefix)) == 0 && lstat(path, &status) == 0 &&
            status.st_uid == geteuid())
            folder_remove_scratch(path);
    }
    closedir(directory);
}

// The lock file's identity keeps the names apart from those of every other running daemon.
static void choose_spare(struct folder *folder) {
    const char *temporary = getenv("TMPDIR");
    bool is_usable = temporary && temporary[0] == '/' && strlen(temporary) < sizeof folder->spare;
    struct stat status = {0};
    fstat(folder->lock, &status);
    snprintf(folder->spare, sizeof folder->spare, "%s", is_usable ? temporary : "/tmp");
    snprintf(folder->spare_prefix, sizeof folder->spare_prefix, SCRATCH_PREFIX "%jx-%jx-",
             (uintmax_t)status.st_dev, (uintmax_t)status.st_ino);
}

enum folder_result folder_open(struct folder *folder, const char *path,
                               struct storage_error *error) {
    folder->lock = -1;
    if (!resolve(folder, path, error))
        return FOLDER_FAILED;
    enum folder_result result = lock(folder, error);
    if (result == FOLDER_OPENED) {
        choose_spare(folder);
        sweep(folder->path, SCRATCH_PREFIX);
        sweep(folder->spare, folder->spare_prefix);
    }
    return result;
}

void folder_close(struct folder *folder) {
    if (folder->lock >= 0)
        close(folder->lock);
    folder->lock = -1;
}

bool folder_is_lost(const struct folder *folder) {
    char path[PATH_MAX];
    struct stat held, named;
    if (fstat(folder->lock, &held) != 0)
        return false;
    if (stat(lock_path(folder, path), &named) != 0)
        return errno == ENOENT || errno == ENOTDIR;
    return named.st_dev != held.st_dev || named.st_ino != held.st_ino;
}

// The descriptor keeps its number, since other threads use it.
bool folder_regain(const struct folder *folder) {
    char path[PATH_MAX], owner[OWNER_SIZE] = "";
    int file = make_directories(folder->path) ? open_lock(lock_path(folder, path)) : -1;
    if (file < 0)
        return false;
    bool has_owner = pread(folder->lock, owner, sizeof owner - 1, 0) > 0;
    bool regained = flock(file, LOCK_EX | LOCK_NB) == 0 && dup3(file, folder->lock, O_CLOEXEC) >= 0;
    if (regained && has_owner && ftruncate(file, 0) == 0)
        dprintf(file, "%s", owner);
    close(file);
    return regained;
}

void folder_note_address(const struct folder *folder, const char *address) {
    dprintf(folder->lock, ", at %s", address);
}

struct disk measure_disk(const char *path) {
    struct statvfs status;
    if (statvfs(path, &status) != 0 || status.f_blocks == 0)
        return (struct disk){INT64_MAX, INT64_MAX};
    return (struct disk){(uint64_t)status.f_blocks * status.f_frsize,
                         (uint64_t)status.f_bavail * status.f_frsize};
}

static bool make_scratch_in(const char *parent, const char *prefix, char path[SCRATCH_PATH_SIZE]) {
    snprintf(path, SCRATCH_PATH_SIZE, "%s/%sXXXXXX", parent, prefix);
    return mkdtemp(path) != NULL;
}

bool folder_make_scratch(const struct folder *folder, uint64_t size, char path[SCRATCH_PATH_SIZE],
                         struct storage_error *error) {
    uint64_t available = measure_disk(folder->path).available;
    bool is_short =
        available < size + SCRATCH_MARGIN && measure_disk(folder->spare).available > available;
    if ((is_short && make_scratch_in(folder->spare, folder->spare_prefix, path)) ||
        make_scratch_in(folder->path, SCRATCH_PREFIX, path))
        return true;
    storage_fail(error, "can't create a folder in '%s': %m", folder->path);
    return make_scratch_in(folder->spare, folder->spare_prefix, path);
}

static int remove_one(const char *path, const struct stat *status, int type, struct FTW *walk) {
    (void)status, (void)type, (void)walk;
    remove(path);
    return 0;
}

void folder_remove_scratch(const char *path) {
    enum { OPEN_DIRECTORIES = 4 };
    if (nftw(path, remove_one, OPEN_DIRECTORIES, FTW_DEPTH | FTW_PHYS) != 0)
        rmdir(path); // with no descriptor to list it, there was probably none to fill it either
}

int folder_make_file(const struct folder *folder, uint64_t size, struct storage_error *error) {
    char scratch[SCRATCH_PATH_SIZE], path[PATH_MAX];
    if (!folder_make_scratch(folder, size, scratch, error))
        return -1;
    snprintf(path, sizeof path, "%s/file", scratch);
    int file = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file < 0)
        storage_fail(error, "can't create a file in '%s': %m", folder->path);
    folder_remove_scratch(scratch);
    return file;
}
