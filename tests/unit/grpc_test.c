// Checks messages, framing, header encodings and addresses against their specifications.
#include "proto/address.h"
#include "proto/grpc.h"
#include "proto/kiln.pb.h"
#include "tests/unit/unit.h"

#include <arpa/inet.h>
#include <stdlib.h>

#define BYTES(literal) ((struct wire_bytes){(const uint8_t *)(literal), sizeof(literal) - 1})
#define COUNT(array) (sizeof(array) / sizeof *(array))

static void assert_frame(const kiln_v1_CompileResponse *message, struct wire_bytes expected) {
    size_t size;
    uint8_t *frame = grpc_frame(kiln_v1_CompileResponse_fields, message, &size);
    ck_assert_uint_eq(size, expected.size);
    ck_assert_mem_eq(frame, expected.data, size);
    free(frame);
}

START_TEST(messages_encode_as_protobuf_specifies) {
    const uint32_t files[] = {3, 270};
    assert_frame(&(kiln_v1_CompileResponse){kiln_v1_CompileResponse_upload_tag,
                                            .kind.upload.files = WIRE_LIST(files, 2)},
                 BYTES("\0\0\0\0\7\x0a\5\x0a\3\3\x8e\2"));
    assert_frame(&(kiln_v1_CompileResponse){kiln_v1_CompileResponse_chunk_tag,
                                            .kind.chunk = {1, BYTES("xy")}},
                 BYTES("\0\0\0\0\x08\x32\6\x08\1\x12\2xy"));
}
END_TEST

START_TEST(packed_numbers_decode) {
    kiln_v1_CompileResponse message;
    ck_assert(wire_decode(BYTES("\x0a\5\x0a\3\3\x8e\2"), kiln_v1_CompileResponse_fields, &message));
    uint32_t first, second;
    ck_assert_uint_eq(message.kind.upload.files.count, 2);
    ck_assert(wire_next_number(&message.kind.upload.files, &first) && first == 3);
    ck_assert(wire_next_number(&message.kind.upload.files, &second) && second == 270);
    ck_assert(!wire_next_number(&message.kind.upload.files, &second));
}
END_TEST

START_TEST(a_list_may_be_scattered_among_other_fields) {
    kiln_v1_CompileRequest_Start start;
    ck_assert(wire_decode(BYTES("\x1a\1x\x20\1\x1a\0\x7a\2\x1a\0\x1a\2yz\x12\0"),
                          kiln_v1_CompileRequest_Start_fields, &start));
    const char *const expected[] = {"x", "", "yz"};
    struct wire_bytes element;
    for (size_t i = 0; i < COUNT(expected); i++)
        ck_assert(wire_next(&start.held_digests, &element) && wire_equals(element, expected[i]));
    ck_assert(!wire_next(&start.held_digests, &element));
    ck_assert(start.dump && start.options.count == 1 && start.files.count == 0);
}
END_TEST

START_TEST(malformed_messages_are_refused) {
    const struct wire_bytes requests[] = {
        BYTES("\x12\2\x10\5"),             // a number where bytes belong
        BYTES("\x12\3\x0a\1x"),            // and the reverse
        BYTES("\x0a\4\x0a\2\x10\1"),       // the same within a list's element
        BYTES("\x12\5\x12\1x"),            // cut short
        BYTES("\x12\xff\xff\xff\xff\x0f"), // a huge length
        BYTES("\x0a\0\x0a\0"),             // a message that comes twice
        BYTES("\0\0"),                     // tag 0
    };
    kiln_v1_CompileRequest message;
    for (size_t i = 0; i < COUNT(requests); i++)
        ck_assert_msg(!wire_decode(requests[i], kiln_v1_CompileRequest_fields, &message), "%zu", i);
}
END_TEST

START_TEST(messages_are_reassembled_from_pieces_of_any_size) {
    struct wire_bytes stream = BYTES("\0\0\0\0\3one\0\0\0\0\0\0\0\0\0\5three"), message;
    const char *const expected[] = {"one", "", "three"};
    struct grpc_reader reader = {0};
    size_t count = 0, piece = (size_t)_i;
    for (size_t at = 0; at < stream.size; at += piece) {
        size_t rest = stream.size - at;
        struct wire_bytes input = {stream.data + at, rest < piece ? rest : piece};
        while (grpc_read(&reader, &input, &message) == GRPC_READ_MESSAGE)
            ck_assert(count < COUNT(expected) && wire_equals(message, expected[count++]));
        ck_assert_uint_eq(input.size, 0);
    }
    ck_assert(count == COUNT(expected) && grpc_reader_is_idle(&reader));
    grpc_reader_free(&reader);
}
END_TEST

static enum grpc_read_result read_once(struct wire_bytes input) {
    struct grpc_reader reader = {0};
    enum grpc_read_result result = grpc_read(&reader, &input, &(struct wire_bytes){0});
    grpc_reader_free(&reader);
    return result;
}

START_TEST(the_prefix_is_checked) {
    ck_assert_int_eq(read_once(BYTES("\0\0\x40\0\0")), GRPC_READ_MORE);
    ck_assert_int_eq(read_once(BYTES("\0\0\x40\0\1")), GRPC_READ_TOO_LARGE);
    ck_assert_int_eq(read_once(BYTES("\1\0\0\0\0")), GRPC_READ_COMPRESSED);
}
END_TEST

START_TEST(status_messages_are_percent_encoded) {
    char text[64];
    grpc_message_encode(" 5% of\n\xc3\xa9 ", text, sizeof text);
    ck_assert_str_eq(text, "%205%25 of%0A%C3%A9%20");
    grpc_message_encode("x\xc3\xa9", text, 7);
    ck_assert_str_eq(text, "x");
    grpc_message_decode(BYTES("5%25 %c3%A9 %zz %4"), text, sizeof text);
    ck_assert_str_eq(text, "5% \xc3\xa9 %zz %4");
    for (size_t capacity = 1; capacity < sizeof text; capacity++) {
        size_t length = grpc_message_encode("a b \xf0\x9f\x94\xa5 c d e f g h i", text, capacity);
        ck_assert(length < capacity && (length == 0 || text[length - 1] != ' '));
    }
}
END_TEST

START_TEST(statuses_parse) {
    ck_assert_str_eq(grpc_status_name(grpc_status_parse(BYTES("14"))), "UNAVAILABLE");
    ck_assert_int_eq(grpc_status_parse(BYTES("0")), GRPC_OK);
    ck_assert_int_eq(grpc_status_parse(BYTES("")), GRPC_UNKNOWN);
    ck_assert_int_eq(grpc_status_parse(BYTES("17")), GRPC_UNKNOWN);
}
END_TEST

START_TEST(timeouts_round_up_and_never_overflow) {
    uint64_t milliseconds;
    ck_assert(grpc_timeout_parse(BYTES("1n"), &milliseconds) && milliseconds == 1);
    ck_assert(grpc_timeout_parse(BYTES("2001u"), &milliseconds) && milliseconds == 3);
    ck_assert(grpc_timeout_parse(BYTES("99999999H"), &milliseconds));
    ck_assert_uint_eq(milliseconds, UINT64_C(359999996400000));
    const char *const wrong[] = {"", "S", "5", "5s", "-5S", "123456789S"};
    for (size_t i = 0; i < COUNT(wrong); i++)
        ck_assert(!grpc_timeout_parse(wire_string(wrong[i]), &milliseconds));

    char text[GRPC_TIMEOUT_SIZE];
    grpc_timeout_format(100000001, text);
    ck_assert_str_eq(text, "100001S");
    grpc_timeout_format(UINT64_MAX, text);
    ck_assert_str_eq(text, "99999999H");
}
END_TEST

START_TEST(addresses_parse) {
    struct address address;
    ck_assert(!address_parse("[::1]:0", &address) && !address.is_unix);
    ck_assert_str_eq(address.host, "::1");
    ck_assert_str_eq(address.port, "0");
    ck_assert(!address_parse("unix:///run/a:b", &address) && address.is_unix);
    ck_assert_str_eq(address.path, "/run/a:b");
    const char *const wrong[] = {"",     "host",  ":1",   "host:", "h:65536",
                                 "h:+1", "::1:1", "[]:1", "unix:"};
    for (size_t i = 0; i < COUNT(wrong); i++)
        ck_assert_msg(address_parse(wrong[i], &address), "%s", wrong[i]);
}
END_TEST

static bool is_loopback(const char *text) {
    struct sockaddr_storage peer = {.ss_family = strchr(text, ':') ? AF_INET6 : AF_INET};
    void *place = peer.ss_family == AF_INET ? (void *)&((struct sockaddr_in *)&peer)->sin_addr
                                            : (void *)&((struct sockaddr_in6 *)&peer)->sin6_addr;
    ck_assert_int_eq(inet_pton(peer.ss_family, text, place), 1);
    return address_is_loopback(&peer);
}

START_TEST(only_loopback_is_local) {
    ck_assert(is_loopback("127.0.0.1") && is_loopback("127.9.9.9"));
    ck_assert(is_loopback("::1") && is_loopback("::ffff:127.0.0.1"));
    ck_assert(!is_loopback("192.0.2.127") && !is_loopback("::ffff:192.0.2.1"));
    ck_assert(!is_loopback("2001:db8::127.0.0.1"));
}
END_TEST

Suite *unit_suite(void) {
    TCase *tests = tcase_create("grpc");
    tcase_add_test(tests, messages_encode_as_protobuf_specifies);
    tcase_add_test(tests, packed_numbers_decode);
    tcase_add_test(tests, a_list_may_be_scattered_among_other_fields);
    tcase_add_test(tests, malformed_messages_are_refused);
    tcase_add_loop_test(tests, messages_are_reassembled_from_pieces_of_any_size, 1, 25);
    tcase_add_test(tests, the_prefix_is_checked);
    tcase_add_test(tests, status_messages_are_percent_encoded);
    tcase_add_test(tests, statuses_parse);
    tcase_add_test(tests, timeouts_round_up_and_never_overflow);
    tcase_add_test(tests, addresses_parse);
    tcase_add_test(tests, only_loopback_is_local);
    Suite *suite = suite_create("grpc");
    suite_add_tcase(suite, tests);
    return suite;
}
