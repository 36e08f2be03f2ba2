#!/usr/bin/env python3
"""Write the C file that defines what print/embedded.h declares.

embed.py OUTPUT ABI_HEADER DRIVER_HEADER RUNTIME_FILE... -- SOURCE...
"""

import hashlib
import re
import sys
from collections.abc import Iterator
from pathlib import Path


def c_string(text: str) -> str:
    lines = text.replace("\\", "\\\\").replace('"', '\\"').replace("?", "\\?").splitlines()
    return "\n".join(f'     "{line}\\n"' for line in lines)


def sections(path: Path) -> Iterator[tuple[str, str]]:
    pieces = re.split(r"^/\* == (\w+) == \*/\n", path.read_text(), flags=re.MULTILINE)
    for name, text in zip(pieces[1::2], pieces[2::2], strict=True):
        if name != "end":
            yield name, text.rstrip()


def digest(paths: list[Path]) -> bytes:
    """Depends on the files' contents alone, so that equal checkouts build equal compilers."""
    digests = sorted(hashlib.sha256(path.read_bytes()).digest() for path in paths)
    return hashlib.sha256(b"".join(digests)).digest()


def main() -> None:
    divide = sys.argv.index("--")
    output, header, driver, *runtime = map(Path, sys.argv[1:divide])
    sources = [header, driver, *runtime, *map(Path, sys.argv[divide + 1 :])]
    table = [
        f'    {{"{name}",\n{c_string(text)}}},\n' for p in runtime for name, text in sections(p)
    ]
    digest_bytes = ", ".join(map(str, digest(sources)))
    output.write_text(
        '#include "server/compiler/print/embedded.h"\n\n'
        f"const struct digest compiler_sources_digest = {{{{{digest_bytes}}}}};\n"
        f"const char artifact_abi_text[] =\n{c_string(header.read_text())};\n"
        f"const char driver_abi_text[] =\n{c_string(driver.read_text())};\n"
        f"const struct runtime_section runtime_sections[] = {{\n{''.join(table)}}};\n"
        f"const size_t runtime_section_count = {len(table)};\n"
    )


if __name__ == "__main__":
    main()
