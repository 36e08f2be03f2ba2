// Checks that the scan for a descriptor stays within a file, whichever byte of it is damaged.
#include "client/loader/elf_scan.h"
#include "tests/unit/client_suites.h"

#include <elf.h>
#include <stdlib.h>
#include <string.h>

struct image {
    Elf64_Ehdr header;
    Elf64_Phdr segment;
    Elf64_Sym symbols[2];
    char names[48];
    Elf64_Shdr sections[2];
};

// It defines one descriptor, and imports another.
static const struct image small_library = {
    .header = {.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB},
               .e_type = ET_DYN,
#ifdef __x86_64__
               .e_machine = EM_X86_64,
#else
               .e_machine = EM_AARCH64,
#endif
               .e_phoff = offsetof(struct image, segment),
               .e_phnum = 1,
               .e_shoff = offsetof(struct image, sections),
               .e_shnum = 2},
    .segment = {.p_type = PT_LOAD, .p_filesz = offsetof(struct image, sections)},
    .symbols = {{.st_name = 1, .st_info = STT_OBJECT, .st_shndx = SHN_UNDEF},
                {.st_name = 19, .st_info = STT_OBJECT, .st_shndx = 1}},
    .names = "\0a_kiln_descriptor\0b_kiln_descriptor",
    .sections = {{.sh_type = SHT_DYNSYM,
                  .sh_offset = offsetof(struct image, symbols),
                  .sh_size = sizeof small_library.symbols,
                  .sh_link = 1},
                 {.sh_offset = offsetof(struct image, names),
                  .sh_size = sizeof small_library.names}},
};

// Returns the first letter of the descriptor's symbol, or 0 after a refusal.
static int scan(const struct image *image, size_t size) {
    struct contents file = {.bytes = exact_copy(image, size), .size = size};
    struct kiln_error error = {.status = KILN_OK};
    const char *symbol;
    int letter = elf_find_descriptor(&file, "a.so", &symbol, &error) ? (unsigned char)symbol[0] : 0;
    free(file.bytes);
    ck_assert_int_eq(error.status, letter ? KILN_OK : KILN_REFUSED);
    return letter;
}

START_TEST(the_defined_descriptor_is_found) {
    ck_assert_int_eq(scan(&small_library, sizeof small_library), 'b');
}
END_TEST

START_TEST(every_truncation_is_refused) {
    for (size_t size = 0; size < sizeof small_library; size++)
        ck_assert_int_eq(scan(&small_library, size), 0);
}
END_TEST

START_TEST(a_damaged_byte_is_refused_or_harmless) {
    for (size_t i = 0; i < sizeof small_library; i++) {
        struct image damaged = small_library;
        ((uint8_t *)&damaged)[i] ^= 0xff;
        scan(&damaged, sizeof damaged);
    }
}
END_TEST

TCase *elf_scan_tests(void) {
    TCase *tests = tcase_create("elf_scan");
    tcase_add_test(tests, the_defined_descriptor_is_found);
    tcase_add_test(tests, every_truncation_is_refused);
    tcase_add_test(tests, a_damaged_byte_is_refused_or_harmless);
    return tests;
}
