// Reads a shared object's headers and dynamic symbols. dlopen would run a stranger's constructors,
// crash on a truncated file, and report another architecture as a missing file.
#include "client/loader/elf_scan.h"

#include "client/base/error.h"

#include <elf.h>
#include <string.h>

#if defined(__x86_64__)
enum { HOST_MACHINE = EM_X86_64 };
#elif defined(__aarch64__)
enum { HOST_MACHINE = EM_AARCH64 };
#else
#error "the loader supports x86-64 and aarch64"
#endif

static const char descriptor_suffix[] = "_kiln_descriptor";

struct scan {
    const struct contents *file;
    const char *path;
    struct kiln_error *error;
    Elf64_Ehdr header;
    const char *symbol;
};

static bool holds(const struct scan *scan, uint64_t offset, uint64_t size) {
    return offset <= scan->file->size && size <= scan->file->size - offset;
}

// Copies entry `index` of the table at `offset`, which need not be aligned.
static bool read_entry(const struct scan *scan, uint64_t offset, uint64_t index, void *entry,
                       size_t size) {
    if (!holds(scan, offset, (index + 1) * size))
        return false;
    memcpy(entry, scan->file->bytes + offset + index * size, size);
    return true;
}

static bool starts_with(const struct scan *scan, const char *magic) {
    return holds(scan, 0, strlen(magic)) && memcmp(scan->file->bytes, magic, strlen(magic)) == 0;
}

static bool refuse(const struct scan *scan, const char *cause) {
    return fail(scan->error, KILN_REFUSED, "'%s' %s", scan->path, cause);
}

static bool refuse_damaged(const struct scan *scan) {
    return refuse(scan, "is truncated or damaged\n  compile the model again");
}

static const char *machine_name(unsigned machine) {
    return machine == EM_X86_64 ? "x86-64" : machine == EM_AARCH64 ? "aarch64" : "another CPU";
}

static bool check_header(struct scan *scan) {
    const Elf64_Ehdr *header = &scan->header;
    if (starts_with(scan, "!<arch>\n"))
        return refuse(scan, "is a static archive, which can be linked but not loaded\n"
                            "  compile the model with --emit so");
    if (!starts_with(scan, ELFMAG))
        return refuse(scan, "is not a shared object\n"
                            "  make one with: kiln compile MODEL -o model.so");
    if (!read_entry(scan, 0, 0, &scan->header, sizeof scan->header))
        return refuse_damaged(scan);
    bool readable =
        header->e_ident[EI_CLASS] == ELFCLASS64 && header->e_ident[EI_DATA] == ELFDATA2LSB;
    if (!readable || header->e_machine != HOST_MACHINE)
        return fail(scan->error, KILN_REFUSED, "'%s' is for %s, and this machine is %s", scan->path,
                    machine_name(readable ? header->e_machine : EM_NONE),
                    machine_name(HOST_MACHINE));
    return header->e_type == ET_DYN || refuse(scan, "is an ELF file but not a shared object");
}

static bool check_segments(const struct scan *scan) {
    for (size_t i = 0; i < scan->header.e_phnum; i++) {
        Elf64_Phdr segment;
        if (!read_entry(scan, scan->header.e_phoff, i, &segment, sizeof segment) ||
            (segment.p_type == PT_LOAD && !holds(scan, segment.p_offset, segment.p_filesz)))
            return refuse_damaged(scan);
    }
    return true;
}

static bool note_symbol(struct scan *scan, const char *name) {
    size_t length = strlen(name), suffix_length = sizeof descriptor_suffix - 1;
    if (length < suffix_length || strcmp(name + length - suffix_length, descriptor_suffix) != 0)
        return true;
    if (scan->symbol)
        return fail(scan->error, KILN_REFUSED, "'%s' holds more than one model: %s and %s",
                    scan->path, scan->symbol, name);
    scan->symbol = name;
    return true;
}

static bool scan_symbols(struct scan *scan, const Elf64_Shdr *symbols) {
    Elf64_Shdr strings;
    if (!read_entry(scan, scan->header.e_shoff, symbols->sh_link, &strings, sizeof strings) ||
        strings.sh_size == 0 || !holds(scan, strings.sh_offset, strings.sh_size))
        return refuse_damaged(scan);
    const char *names = (const char *)scan->file->bytes + strings.sh_offset;
    if (names[strings.sh_size - 1] != '\0')
        return refuse_damaged(scan);
    for (uint64_t i = 0; i < symbols->sh_size / sizeof(Elf64_Sym); i++) {
        Elf64_Sym symbol;
        if (!read_entry(scan, symbols->sh_offset, i, &symbol, sizeof symbol) ||
            symbol.st_name >= strings.sh_size)
            return refuse_damaged(scan);
        bool data = symbol.st_shndx != SHN_UNDEF && ELF64_ST_TYPE(symbol.st_info) == STT_OBJECT;
        // An identifier from --name has no dot, unlike the marker symbols of a sanitizer.
        const char *name = names + symbol.st_name;
        if (data && !strchr(name, '.') && !note_symbol(scan, name))
            return false;
    }
    return true;
}

static bool scan_sections(struct scan *scan) {
    for (size_t i = 0; i < scan->header.e_shnum; i++) {
        Elf64_Shdr section;
        if (!read_entry(scan, scan->header.e_shoff, i, &section, sizeof section))
            return refuse_damaged(scan);
        if (section.sh_type == SHT_DYNSYM && !scan_symbols(scan, &section))
            return false;
    }
    return scan->symbol ||
           refuse(scan, "is not a kiln artifact: it exports no NAME_kiln_descriptor");
}

bool elf_find_descriptor(const struct contents *file, const char *path, const char **symbol,
                         struct kiln_error *error) {
    struct scan scan = {.file = file, .path = path, .error = error};
    if (!check_header(&scan) || !check_segments(&scan) || !scan_sections(&scan))
        return false;
    *symbol = scan.symbol;
    return true;
}
