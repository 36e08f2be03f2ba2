// A library to preload, which fails one of the allocations that a program's own code makes.
//
// The file that COUNTDOWN names holds a `struct countdown`. Each such allocation takes 1 from it,
// and the one that makes it 0 fails. Only the first few from each place in the code count: all of a
// compilation's come from one, and the compiler's unit tests fail those.
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { PLACES = 4093, MOST_FROM_A_PLACE = 6 };

static struct countdown {
    _Atomic int64_t left;
    _Atomic uint32_t seen[PLACES];
} * countdown;

static uintptr_t code_start, code_size;

// The program comes first.
static int find_code(struct dl_phdr_info *program, size_t size, void *user) {
    (void)size, (void)user;
    for (size_t i = 0; i < program->dlpi_phnum; i++) {
        if (program->dlpi_phdr[i].p_type == PT_LOAD && program->dlpi_phdr[i].p_flags & PF_X) {
            code_start = program->dlpi_addr + program->dlpi_phdr[i].p_vaddr;
            code_size = program->dlpi_phdr[i].p_memsz;
        }
    }
    return 1;
}

__attribute__((constructor)) static void start(void) {
    int file = open(getenv("COUNTDOWN"), O_RDWR);
    countdown = mmap(NULL, sizeof *countdown, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (countdown == MAP_FAILED)
        abort();
    close(file);
    unsetenv("LD_PRELOAD"); // for the C compiler's sake
    dl_iterate_phdr(find_code, NULL);
}

static bool fails(const void *caller) {
    uintptr_t place = (uintptr_t)caller - code_start;
    if (place >= code_size || countdown->seen[place % PLACES]++ >= MOST_FROM_A_PLACE ||
        --countdown->left != 0)
        return false;
    errno = ENOMEM;
    return true;
}

int asprintf(char **text, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int length = fails(__builtin_return_address(0)) ? -1 : vasprintf(text, format, arguments);
    va_end(arguments);
    return length;
}

#define INTERCEPT(type, name, failure, parameters, ...)                             \
    type name parameters {                                                          \
        static _Atomic(__typeof__(name) *) real;                                    \
        if (!real)                                                                  \
            real = (__typeof__(name) *)dlsym(RTLD_NEXT, #name);                     \
        return fails(__builtin_return_address(0)) ? failure : (*real)(__VA_ARGS__); \
    }

// clang-format off
INTERCEPT(void *, malloc, NULL, (size_t size), size)
INTERCEPT(void *, calloc, NULL, (size_t count, size_t size), count, size)
INTERCEPT(void *, realloc, NULL, (void *old, size_t size), old, size)
INTERCEPT(void *, reallocarray, NULL, (void *old, size_t count, size_t size), old, count, size)
INTERCEPT(void *, aligned_alloc, NULL, (size_t step, size_t size), step, size)
INTERCEPT(int, posix_memalign, ENOMEM, (void **place, size_t step, size_t size), place, step, size)
INTERCEPT(char *, strdup, NULL, (const char *text), text)
INTERCEPT(char *, strndup, NULL, (const char *text, size_t size), text, size)
INTERCEPT(FILE *, open_memstream, NULL, (char **text, size_t *size), text, size)
// clang-format on
