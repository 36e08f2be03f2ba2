/* The memory of Arm's MPS2 and MPS3 boards. Where each part starts differs, so run.sh defines it. */
MEMORY
{
    FLASH (rx) : ORIGIN = FLASH_START, LENGTH = 512K
    WEIGHTS (r) : ORIGIN = WEIGHTS_START, LENGTH = 3584K
    RAM (rw) : ORIGIN = RAM_START, LENGTH = 2M
}

ENTRY(reset)

SECTIONS
{
    .text : { KEEP(*(.vectors)) *(.text*) *(.rodata*) } > FLASH
    .ARM.exidx : { *(.ARM.exidx*) } > FLASH

    /* The section that MODEL_WEIGHTS_SECTION names. A real board might map it to external flash. */
    .weights : { *(.weights) } > WEIGHTS

    .data : ALIGN(4) { data_start = .; *(.data*) data_end = .; } > RAM AT > FLASH
    data_image = LOADADDR(.data);
    .bss (NOLOAD) : { bss_start = .; *(.bss*) *(COMMON) bss_end = .; } > RAM

    .stack (NOLOAD) : ALIGN(8) { stack_bottom = .; . += 16K; stack_top = .; } > RAM
}
