// Checks digests against the SHA-256 examples of FIPS 180-2, and the framing of fields.
#include "proto/digest.h"
#include "tests/unit/unit.h"

#include <string.h>

static const struct {
    const char *message, *hex;
} examples[] = {
    {"", "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"},
    {"abc", "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"},
    {"abcdbcdecdefdefgefghfghighijhijkijkljklmklmnlmnomnopnopq",
     "248d6a61d20638b8e5c026930c3e6039a33ce45964ff2167f6ecedd419db06c1"},
};

static void assert_digest(struct digest digest, const char *expected) {
    char hex[DIGEST_HEX_SIZE];
    ck_assert_str_eq(digest_to_hex(&digest, hex), expected);
}

static struct digest digest_of_strings(const char *first, const char *second) {
    struct digester digester;
    digester_start(&digester);
    digester_add_string(&digester, first);
    digester_add_string(&digester, second);
    return digester_finish(&digester);
}

START_TEST(published_examples) {
    const char *message = examples[_i].message;
    assert_digest(digest_of(message, strlen(message)), examples[_i].hex);
}
END_TEST

START_TEST(a_million_letters_in_pieces) {
    char piece[125];
    memset(piece, 'a', sizeof piece);
    struct digester digester;
    digester_start(&digester);
    for (size_t added = 0; added < 1000000; added += sizeof piece)
        digester_add(&digester, piece, sizeof piece);
    assert_digest(digester_finish(&digester),
                  "cdc76e5c9914fb9281a1c7e284d73e67f1809a48a497200e046d39ccc7112cd0");
}
END_TEST

START_TEST(numbers_go_least_significant_first) {
    struct digester digester;
    digester_start(&digester);
    digester_add_number(&digester, 0x0807060504030201);
    struct digest actual = digester_finish(&digester);
    struct digest expected = digest_of("\1\2\3\4\5\6\7\10", 8);
    ck_assert(digest_equal(&actual, &expected));
}
END_TEST

START_TEST(fields_keep_their_boundaries) {
    struct digest early = digest_of_strings("a", "bc");
    struct digest late = digest_of_strings("ab", "c");
    ck_assert(!digest_equal(&early, &late));
}
END_TEST

Suite *unit_suite(void) {
    TCase *tests = tcase_create("digest");
    tcase_add_loop_test(tests, published_examples, 0, sizeof examples / sizeof *examples);
    tcase_add_test(tests, a_million_letters_in_pieces);
    tcase_add_test(tests, numbers_go_least_significant_first);
    tcase_add_test(tests, fields_keep_their_boundaries);
    Suite *suite = suite_create("proto");
    suite_add_tcase(suite, tests);
    return suite;
}
