/* Start-up code for a Cortex-M, semihosting, and the measuring of a call. */
#include "board.h"

#include <string.h>

#define COPROCESSOR_ACCESS (*(volatile uint32_t *)0xE000ED88)
#define SYSTICK_CONTROL (*(volatile uint32_t *)0xE000E010)
#define SYSTICK_RELOAD (*(volatile uint32_t *)0xE000E014)
#define SYSTICK_VALUE (*(volatile uint32_t *)0xE000E018)

enum { FLOAT_AND_VECTOR_UNITS = 0xF << 20 };
enum { SYSTICK_ON_CORE_CLOCK = 5, SYSTICK_WRAPPED = 1 << 16, SYSTICK_MAX = 0xFFFFFF };
enum { SYS_OPEN = 1, SYS_WRITE0 = 4, SYS_WRITE, SYS_READ, SYS_EXIT_EXTENDED = 0x20 };
enum { MODE_READ = 1, MODE_WRITE = 5, APPLICATION_EXIT = 0x20026 };
enum { UNTOUCHED = 0x5EA15EA1 };

/* From link.ld. */
extern char data_start[], data_end[], data_image[], bss_start[], bss_end[];
extern uint32_t stack_bottom[], stack_top[];

int main(void);

static int call_host(int operation, const void *argument) {
    register int result __asm__("r0") = operation;
    register const void *block __asm__("r1") = argument;
    __asm__ volatile("bkpt 0xab" : "+r"(result) : "r"(block) : "memory");
    return result;
}

void board_print(const char *text) {
    call_host(SYS_WRITE0, text);
}

void board_report(const char *label, uint32_t number) {
    char digits[12] = {[10] = '\n'}, *first = digits + 10;
    do
        *--first = (char)('0' + number % 10);
    while ((number /= 10) > 0);
    board_print(label);
    board_print(": ");
    board_print(first);
}

int board_open(const char *name, bool for_writing) {
    const uintptr_t block[] = {(uintptr_t)name, for_writing ? MODE_WRITE : MODE_READ, strlen(name)};
    return call_host(SYS_OPEN, block);
}

bool board_read(int file, void *bytes, size_t size) {
    return call_host(SYS_READ, (uintptr_t[]){(uintptr_t)file, (uintptr_t)bytes, size}) == 0;
}

bool board_write(int file, const void *bytes, size_t size) {
    return call_host(SYS_WRITE, (uintptr_t[]){(uintptr_t)file, (uintptr_t)bytes, size}) == 0;
}

/* Under QEMU's `-icount shift=0` an instruction takes a nanosecond. A chip would count cycles. */
int board_measure(int (*work)(void), struct cost *cost) {
    volatile uint32_t *top, *word;
    __asm__ volatile("mov %0, sp" : "=r"(top));
    for (word = stack_bottom; word < top; word++)
        *word = UNTOUCHED;
    SYSTICK_RELOAD = SYSTICK_MAX;
    SYSTICK_VALUE = 0;
    SYSTICK_CONTROL = SYSTICK_ON_CORE_CLOCK;

    const int result = work();

    const uint64_t ticks = (0 - SYSTICK_VALUE) & SYSTICK_MAX;
    cost->instructions =
        SYSTICK_CONTROL & SYSTICK_WRAPPED ? UINT32_MAX : (uint32_t)(ticks * 1000 / CLOCK_MHZ);
    SYSTICK_CONTROL = 0;
    for (word = stack_bottom; word < top && *word == UNTOUCHED;)
        word++;
    cost->stack_bytes = (uint32_t)(top - word) * sizeof *word;
    return result;
}

static void stop(int status) {
    for (;;)
        call_host(SYS_EXIT_EXTENDED, (uintptr_t[]){APPLICATION_EXIT, (uintptr_t)status});
}

static void fault(void) {
    board_print("error: the processor took a fault\n");
    stop(1);
}

void reset(void) {
#if defined(__ARM_FP) || defined(__ARM_FEATURE_MVE)
    COPROCESSOR_ACCESS |= FLOAT_AND_VECTOR_UNITS;
    __asm__ volatile("dsb\n\tisb" ::: "memory");
#endif
    memcpy(data_start, data_image, (size_t)(data_end - data_start));
    memset(bss_start, 0, (size_t)(bss_end - bss_start));
    stop(main());
}

/* Every fault escalates to the hard fault, since none of the others is enabled. */
__attribute__((used, section(".vectors"))) static const struct {
    uint32_t *stack;
    void (*reset)(void), (*non_maskable_interrupt)(void), (*hard_fault)(void);
} vectors = {stack_top, reset, fault, fault};
