#!/bin/bash
# Compiles a model for a Cortex-M, builds the example firmware around it, and runs that in QEMU.
set -euo pipefail
here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
root=$(cd "$here/../../.." && pwd)

usage() {
    cat <<'END'
usage: run.sh [-t TARGET] [-i INPUT] [-o FOLDER] [-m MAIN] [MODEL [KILN_OPTION...]]

  -t  cortex-m0plus, -m4 (the default), -m7, -m33 or -m55
  -i  a file with the raw bytes of one or more input tensors; by default one of zeros
  -o  where the source, firmware.elf and output.bin go; default build-firmware
  -m  another C file in place of main.c

With --backend cmsis-nn it links $CMSIS_NN_PREFIX/lib/TARGET/libcmsis-nn.a.
It runs $KILN, or else the kiln on PATH, or else builds one.
END
}

fail() {
    echo "error: $1" >&2
    exit 2
}

target=cortex-m4 input="" out=$root/build-firmware main=$here/main.c
while getopts t:i:o:m:h option; do
    case $option in
    t) target=$OPTARG ;;
    i) input=$OPTARG ;;
    o) out=$OPTARG ;;
    m) main=$OPTARG ;;
    h) usage && exit 0 ;;
    *) usage >&2 && exit 2 ;;
    esac
done
shift $((OPTIND - 1))
(($#)) || set -- "$here/../strokes.onnx"

# QEMU's board, its clock in MHz, the float ABI, and where the code, the weights and the RAM start.
# No board with enough memory has an M0+, so its code runs on an M3.
case $target in
cortex-m0plus) board=(mps2-an385 25 soft 0 0x80000 0x20000000) ;;
cortex-m4) board=(mps2-an386 25 hard 0 0x80000 0x20000000) ;;
cortex-m7) board=(mps2-an500 25 hard 0 0x80000 0x20000000) ;;
cortex-m33) board=(mps2-an505 20 hard 0x10000000 0x10080000 0x38000000) ;;
cortex-m55) board=(mps3-an547 32 hard 0 0x28000000 0x21000000) ;;
*) fail "there is no board for the target '$target'" ;;
esac

"$root/deploy/install-deps.sh" --only gcc-arm-none-eabi libnewlib-arm-none-eabi qemu-system-arm
kiln=${KILN:-$(command -v kiln || true)}
if [[ -z $kiln ]]; then
    "$root/deploy/install-deps.sh"
    [[ -f $out/kiln/build.ninja ]] ||
        meson setup "$out/kiln" "$root" --prefix "$(realpath -m "$out")" -Dunit_tests=disabled >&2
    meson install -C "$out/kiln" --quiet >&2
    kiln=$out/bin/kiln
fi

mkdir -p "$out"
rm -f "$out/output.bin"
[[ $input -ef $out/input.bin ]] || rm -f "$out/input.bin"
[[ -z $input || $input -ef $out/input.bin ]] || cp "$input" "$out/input.bin"
"$kiln" compile "$@" --target "$target" -o "$out"

cc=(arm-none-eabi-gcc -mcpu="$target" -mthumb -mfloat-abi="${board[2]}" -O2 -Wall -Wextra
    -ffunction-sections -fdata-sections -I "$here" -I "$out")
libraries=(-lm)
if grep -q '^#include "arm_nnfunctions.h"' "$out/model.c"; then
    [[ -f ${CMSIS_NN_PREFIX:-}/lib/$target/libcmsis-nn.a ]] ||
        fail "set CMSIS_NN_PREFIX to a folder with include/ and lib/$target/libcmsis-nn.a"
    cc+=(-isystem "$CMSIS_NN_PREFIX/include")
    libraries+=("$CMSIS_NN_PREFIX/lib/$target/libcmsis-nn.a")
fi
"${cc[@]}" -c "$out/model.c" -o "$out/model.o"
"${cc[@]}" -DMODEL_WEIGHTS_SECTION='".weights"' -DCLOCK_MHZ="${board[1]}" \
    "$here/board.c" "$main" "$out/model.o" "$out/model_weights.c" "${libraries[@]}" \
    -Wl,--defsym=FLASH_START="${board[3]}",--defsym=WEIGHTS_START="${board[4]}" \
    -Wl,--defsym=RAM_START="${board[5]}",--gc-sections -T "$here/link.ld" \
    -nostartfiles --specs=nano.specs -o "$out/firmware.elf"

arm-none-eabi-size -A "$out/firmware.elf" | awk '
    $1 == ".text" { print "code bytes: " $2 }
    $1 == ".weights" { print "weight bytes: " $2 }
    $1 == ".data" || $1 == ".bss" { ram += $2 }
    END { print "static RAM bytes: " ram }'
cd "$out"
qemu-system-arm -machine "${board[0]}" -kernel firmware.elf -icount shift=0,align=off,sleep=off \
    -display none -monitor none -serial none -chardev stdio,id=console \
    -semihosting-config enable=on,target=native,chardev=console </dev/null
