// Checks that a call ends when its daemon freezes, which takes minutes with the real patience.
#include "client/lib/connection.h"
#include "tests/unit/client_suites.h"

#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

// Frames as RFC 9113 lays them out: length, type, flags and stream.
static const uint8_t settings_frame[] = {0, 0, 0, 4, 0, 0, 0, 0, 0};
static const uint8_t ping_header[] = {0, 0, 8, 6, 0, 0, 0, 0, 0};

static bool produce_nothing(void *user) {
    (void)user;
    return true;
}

START_TEST(a_peer_that_greets_and_freezes_is_pinged_and_given_up) {
    int ends[2];
    struct waiter waiter;
    struct kiln_error error;
    ck_assert_int_eq(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), 0);
    ck_assert_int_eq(write(ends[1], settings_frame, sizeof settings_frame), sizeof settings_frame);
    ck_assert(waiter_open(&waiter, &error));
    struct connection *connection = connection_open(ends[0], NULL, "frozen", 1);
    struct stream stream = {.handler = {"/a/b", .produce = produce_nothing}, .error = &error};
    struct stream_headers headers = {.scheme = "http", .authority = "localhost"};

    ck_assert(!connection_drive(connection, &stream, &headers, &waiter));
    ck_assert_int_eq(error.status, KILN_UNAVAILABLE);
    ck_assert_str_eq(error.message, "the daemon at 'frozen' has stopped answering");
    uint8_t sent[1024];
    ssize_t size = read(ends[1], sent, sizeof sent);
    ck_assert(size > 0 && memmem(sent, (size_t)size, ping_header, sizeof ping_header));

    connection_close(connection);
    waiter_close(&waiter);
    close(ends[1]);
}
END_TEST

TCase *connection_tests(void) {
    TCase *tests = tcase_create("connection");
    tcase_add_test(tests, a_peer_that_greets_and_freezes_is_pinged_and_given_up);
    return tests;
}
