// Checks the cache: whole entries or none, eviction, pins, and use from several threads.
#include "storage/cache.h"
#include "tests/unit/unit.h"

#include <fcntl.h>
#include <glob.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MIB = 1 << 20, LIMIT = 8 * MIB };

static struct folder folder;
static struct cache *cache;

static void set_up(void) {
    char path[] = "kiln-storage-test-XXXXXX";
    struct storage_error error;
    ck_assert(mkdtemp(path) && folder_open(&folder, path, &error) == FOLDER_OPENED);
    cache = cache_open(&folder, LIMIT, NULL, &error);
    ck_assert_ptr_nonnull(cache);
}

static void tear_down(void) {
    cache_close(cache);
    folder_close(&folder);
    folder_remove_scratch(folder.path);
}

static struct cache_address address_of(uint64_t number) {
    return (struct cache_address){"test", CACHE_ARTIFACT, digest_of(&number, sizeof number)};
}

static uint8_t byte_of(uint64_t number, uint64_t offset) {
    return (uint8_t)(number + offset + offset / 4093);
}

static bool supply(const void *number, uint64_t offset, uint8_t *bytes, size_t size) {
    for (size_t i = 0; i < size; i++)
        bytes[i] = byte_of(*(const uint64_t *)number, offset + i);
    return true;
}

static bool store(uint64_t number, uint64_t size) {
    struct cache_address address = address_of(number);
    struct cache_source source = {&number, sizeof number, size, supply, &number, 0};
    return cache_store(cache, &address, &source, &(struct storage_error){0});
}

static struct cache_entry *find_at(struct cache_address address) {
    struct cache_entry *entry;
    struct storage_error error;
    if (!cache_find(cache, &address, &entry, &error))
        ck_abort_msg("%s", error.text);
    return entry;
}

static bool has(uint64_t number) {
    struct cache_entry *entry = find_at(address_of(number));
    cache_release(entry);
    return entry != NULL;
}

static bool is_whole(struct cache_entry *entry, uint64_t number) {
    uint8_t *bytes = malloc(CACHE_CHUNK_SIZE);
    bool whole = bytes && entry->record_size == sizeof number &&
                 memcmp(entry->record, &number, sizeof number) == 0;
    for (uint64_t offset = 0; whole && offset < entry->size; offset += CACHE_CHUNK_SIZE) {
        whole = cache_read(entry, offset, bytes, &(struct storage_error){0});
        for (size_t i = 0, size = cache_chunk_size(entry->size, offset); whole && i < size; i++)
            whole = bytes[i] == byte_of(number, offset + i);
    }
    free(bytes);
    return whole;
}

static const uint64_t sizes[] = {0, 1, MIB - 1, MIB, MIB + 1, 2 * (uint64_t)MIB};

START_TEST(entries_come_back_whole_after_reopening) {
    ck_assert(store(7, sizes[_i]) && store(7, sizes[_i]));
    struct cache_totals before = cache_measure(cache, NULL);
    cache_close(cache);
    cache = cache_open(&folder, LIMIT, NULL, &(struct storage_error){0});
    struct cache_entry *entry = find_at(address_of(7));
    ck_assert(entry && entry->size == sizes[_i] && is_whole(entry, 7));
    cache_release(entry);
    ck_assert_uint_eq(before.entries[CACHE_ARTIFACT], 1);
    ck_assert_uint_eq(cache_measure(cache, NULL).entries[CACHE_ARTIFACT], 1);
    ck_assert_uint_eq(cache_measure(cache, NULL).bytes, before.bytes);
}
END_TEST

START_TEST(namespace_and_kind_are_part_of_the_address) {
    ck_assert(store(1, 10) && has(1));
    struct digest key = address_of(1).key;
    ck_assert_ptr_null(find_at((struct cache_address){"test' OR '1", CACHE_ARTIFACT, key}));
    ck_assert_ptr_null(find_at((struct cache_address){"test", CACHE_KERNEL, key}));
}
END_TEST

static bool give_up_unseen(const void *number, uint64_t offset, uint8_t *bytes, size_t size) {
    ck_assert(!has(*(const uint64_t *)number));
    return offset < 2 * (uint64_t)MIB && supply(number, offset, bytes, size);
}

START_TEST(a_partial_entry_is_never_seen_and_leaves_nothing) {
    uint64_t number = 1;
    struct cache_address address = address_of(number);
    struct cache_source source = {
        .size = 3 * (uint64_t)MIB, .read = give_up_unseen, .user = &number};
    ck_assert(!cache_store(cache, &address, &source, &(struct storage_error){0}));
    ck_assert(!has(1) && cache_measure(cache, NULL).bytes == 0);
    ck_assert(store(1, 5) && has(1));
}
END_TEST

START_TEST(the_least_recently_used_goes_first) {
    for (uint64_t number = 0; number < 7; number++)
        ck_assert(store(number, MIB));
    ck_assert(has(0) && has(2));
    ck_assert(store(7, 2 * (uint64_t)MIB));
    for (uint64_t number = 0; number < 8; number++)
        ck_assert_int_eq(has(number), number != 1 && number != 3);
    ck_assert_uint_eq(cache_measure(cache, NULL).evictions, 2);
}
END_TEST

START_TEST(many_small_entries_make_way_for_a_large_one) {
    for (uint64_t number = 1; number <= 300; number++)
        ck_assert(store(number, 100));
    ck_assert(!store(0, LIMIT) && !store(0, UINT64_MAX) && has(1));
    ck_assert(store(0, LIMIT - 1000) && has(0));
    ck_assert_uint_le(cache_measure(cache, NULL).bytes, LIMIT);
    ck_assert_uint_ge(cache_measure(cache, NULL).evictions, 298);
}
END_TEST

START_TEST(a_pinned_entry_outstays_the_cap) {
    ck_assert(store(1, 5 * (uint64_t)MIB));
    struct cache_entry *entry = find_at(address_of(1));
    ck_assert(store(2, 5 * (uint64_t)MIB) && is_whole(entry, 1));
    cache_release(entry);
    ck_assert(cache_maintain(cache, &(struct storage_error){0}));
    ck_assert(!has(1) && has(2));
}
END_TEST

static struct cache_address kernel_address(uint64_t number) {
    return (struct cache_address){"test", CACHE_KERNEL, digest_of(&number, sizeof number)};
}

static void store_kernel(uint64_t number) {
    struct cache_address address = kernel_address(number);
    struct cache_source source = {&number, sizeof number, MIB / 2, supply, &number, 0};
    ck_assert(cache_store(cache, &address, &source, &(struct storage_error){0}));
}

START_TEST(kernels_outlive_artifacts_within_their_share) {
    for (uint64_t number = 0; number < 8; number++)
        store_kernel(number);
    for (uint64_t number = 100; number < 120; number++)
        ck_assert(store(number, MIB));
    struct cache_totals totals = cache_measure(cache, NULL);
    ck_assert_uint_eq(totals.entries[CACHE_KERNEL], 3);
    ck_assert_uint_le(totals.kernel_bytes, LIMIT / 4);
    ck_assert(has(119) && !has(100));

    ck_assert(store(200, LIMIT - MIB));
    ck_assert(has(200));
    ck_assert_uint_lt(cache_measure(cache, NULL).entries[CACHE_KERNEL], 3);
}
END_TEST

// Whatever is found must be whole, however the other threads evict and store the same keys.
static void *churn(void *seed) {
    unsigned state = *(unsigned *)seed;
    for (int round = 0; round < 25; round++) {
        uint64_t number = (uint64_t)rand_r(&state) % 10;
        struct cache_entry *entry = find_at(address_of(number));
        bool fine = entry ? is_whole(entry, number) : store(number, MIB + 100);
        cache_release(entry);
        if (!fine)
            return seed;
    }
    return NULL;
}

START_TEST(threads_store_read_and_evict_at_once) {
    unsigned seeds[] = {1, 1, 2, 3};
    pthread_t threads[4];
    for (size_t i = 0; i < 4; i++)
        ck_assert_int_eq(pthread_create(&threads[i], NULL, churn, &seeds[i]), 0);
    void *failed[4];
    for (size_t i = 0; i < 4; i++)
        pthread_join(threads[i], &failed[i]);
    ck_assert(!failed[0] && !failed[1] && !failed[2] && !failed[3]);
    uint64_t present = 0;
    for (uint64_t number = 0; number < 10; number++)
        present += has(number);
    ck_assert_uint_eq(cache_measure(cache, NULL).entries[CACHE_ARTIFACT], present);
    ck_assert_uint_eq(cache_measure(cache, NULL).bytes / MIB, present);
}
END_TEST

static void flip(off_t offset, uint8_t bits) {
    char path[PATH_MAX];
    uint8_t byte;
    snprintf(path, sizeof path, "%s/cache.db", folder.path);
    int file = open(path, O_RDWR);
    ck_assert(pread(file, &byte, 1, offset) == 1);
    byte ^= bits;
    ck_assert(pwrite(file, &byte, 1, offset) == 1 && close(file) == 0);
}

static size_t count_set_aside(void) {
    char pattern[PATH_MAX];
    glob_t found = {0};
    snprintf(pattern, sizeof pattern, "%s/damaged-*.db", folder.path);
    size_t count = glob(pattern, 0, NULL, &found) == 0 ? found.gl_pathc : 0;
    globfree(&found);
    return count;
}

enum { HEADER_SIZE = 100, VERSION_LOW_BYTE = 63 };

// Some damage shows only in a write, which may then fail once.
START_TEST(the_cache_outlives_any_flip_in_its_header) {
    struct storage_error error;
    ck_assert(store(1, 10));
    cache_close(cache);
    if (_i < HEADER_SIZE)
        flip(_i, 0xff);
    else
        flip(VERSION_LOW_BYTE, 1U << (_i - HEADER_SIZE));
    cache = cache_open(&folder, LIMIT, NULL, &error);
    ck_assert_msg(cache, "%s", error.text);
    ck_assert(store(2, MIB) || store(2, MIB));
    ck_assert_msg(cache_maintain(cache, &error), "%s", error.text);
    struct cache_entry *entry = find_at(address_of(2));
    ck_assert(entry && is_whole(entry, 2));
    cache_release(entry);
    ck_assert_uint_eq(count_set_aside(), !has(1));
}
END_TEST

START_TEST(a_folder_has_one_owner) {
    struct folder second;
    struct storage_error error;
    folder_note_address(&folder, "unix:somewhere");
    ck_assert_int_eq(folder_open(&second, folder.path, &error), FOLDER_BUSY);
    ck_assert_ptr_nonnull(strstr(error.text, "unix:somewhere"));
}
END_TEST

Suite *unit_suite(void) {
    TCase *tests = tcase_create("cache");
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_loop_test(tests, entries_come_back_whole_after_reopening, 0,
                        sizeof sizes / sizeof *sizes);
    tcase_add_test(tests, namespace_and_kind_are_part_of_the_address);
    tcase_add_test(tests, a_partial_entry_is_never_seen_and_leaves_nothing);
    tcase_add_test(tests, the_least_recently_used_goes_first);
    tcase_add_test(tests, kernels_outlive_artifacts_within_their_share);
    tcase_add_test(tests, many_small_entries_make_way_for_a_large_one);
    tcase_add_test(tests, a_pinned_entry_outstays_the_cap);
    tcase_add_test(tests, threads_store_read_and_evict_at_once);
    tcase_add_loop_test(tests, the_cache_outlives_any_flip_in_its_header, 0, HEADER_SIZE + 8);
    tcase_add_test(tests, a_folder_has_one_owner);
    Suite *suite = suite_create("storage");
    suite_add_tcase(suite, tests);
    return suite;
}
