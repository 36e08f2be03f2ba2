"""Writes the manual pages and the shell completion from the help that the programs print.

generate.py KILN KILND FOLDER
"""

import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

FLAG = re.compile(r"  (?:(-\w), )?(--[\w-]+)(?: (\S+))? +(\S.*)")
COMMAND = re.compile(r"  (\w+)  +(\S.*)")
CHOICES = re.compile(r"[a-z-]+(\|[a-z-]+)+")
HEADING = re.compile(r"([A-Z]\w+):")


@dataclass(frozen=True)
class Help:
    usage: list[str]
    body: list[str]

    @property
    def flags(self) -> list[re.Match[str]]:
        return [match for line in self.body if (match := FLAG.fullmatch(line))]

    @property
    def commands(self) -> list[str]:
        """Those that an overview lists."""
        lines = self.body[self.body.index("Commands:") + 1 :]
        return [line.split()[0] for line in lines[: lines.index("")]]


def output_of(*command: str) -> str:
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def read_help(*command: str) -> Help:
    usage, body = output_of(*command, "--help").split("\n\n", 1)
    return Help([line[len("usage: ") :] for line in usage.splitlines()], body.splitlines())


# Manual pages.


def escape(text: str) -> str:
    return r"\&" + text.replace("\\", r"\e").replace("-", r"\-").replace("'", r"\(aq")


def typeset_line(line: str, heading: str) -> str:
    if flag := FLAG.fullmatch(line):
        names = escape(", ".join(filter(None, flag.group(1, 2))))
        return f".TP\n\\fB{names}\\fR \\fI{escape(flag[3] or '')}\\fR\n{escape(flag[4])}"
    if command := COMMAND.fullmatch(line):
        return f".TP\n\\fB{command[1]}\\fR\n{escape(command[2])}"
    if title := HEADING.fullmatch(line):
        return f"{heading} {title[1].upper()}"
    if line.startswith("  "):
        return f".IP\n{escape(line.strip())}"
    return escape(line) if line else ".PP"


def typeset(text: Help, heading: str, titles: tuple[str, str]) -> str:
    lines = [f"{heading} {titles[0]}", "\n.br\n".join(map(escape, text.usage)), titles[1]]
    lines += [typeset_line(line, ".SH" if heading == ".SH" else ".PP\n.B") for line in text.body]
    return re.sub(r"\.PP\n(?=\.(SH|TP|IP|PP))", "", "\n".join(lines)) + "\n"


def page(name: str, summary: str, version: str, text: Help, rest: str) -> str:
    head = f'.TH {name.upper()} 1 "" "{version}"\n.nh\n.ad l\n.SH NAME\n{name} \\- {summary}\n'
    return head + typeset(text, ".SH", ("SYNOPSIS", ".SH DESCRIPTION")) + rest


def client_page(version: str, overview: Help, commands: dict[str, Help]) -> str:
    sections = [typeset(text, ".SS", (f"kiln {name}", ".PP")) for name, text in commands.items()]
    rest = f".SH COMMAND REFERENCE\n{''.join(sections)}.SH SEE ALSO\n.BR kilnd (1)\n"
    return page("kiln", "compile and run machine-learning models", version, overview, rest)


def daemon_page(version: str, text: Help) -> str:
    rest = ".SH SEE ALSO\n.BR kiln (1)\n"
    return page("kilnd", "compilation server for machine-learning models", version, text, rest)


# Completion. Where it offers nothing, bash offers the names of files.


def complete_command(text: Help) -> str:
    """Return the body of a case that sets `words`, from the previous word and the current one."""
    lines = ['case "$3 $2" in']
    for flag in text.flags:
        if flag[3]:
            choices = flag[3].replace("|", " ") if CHOICES.fullmatch(flag[3]) else ""
            lines.append(f"'{flag[2]} '*) words='{choices}' ;;")
    names = sorted({"--help", *(flag[2] for flag in text.flags)})
    lines.append(f"*' -'*) words='{' '.join(names)}' ;;")
    _, *operands = text.usage[0].split()
    if operands[1:] and CHOICES.fullmatch(operands[1]):
        lines.append(f"'{operands[0]} '*) words='{operands[1].replace('|', ' ')}' ;;")
    return "\n".join([*lines, "esac"])


def completion(program: str, body: str) -> str:
    return (
        f"# Completion of {program} for bash.\n_{program}() {{\nlocal words=\n{body}\n"
        'mapfile -t COMPREPLY < <(compgen -W "$words" -- "$2")\n'
        f"}}\ncomplete -o default -F _{program} {program}\n"
    )


def client_completion(commands: dict[str, Help]) -> str:
    cases = "".join(f"*:{name})\n{complete_command(text)} ;;\n" for name, text in commands.items())
    first = f"1:*) words='{' '.join(commands)} --help --version' ;;"
    return completion("kiln", f'case "$COMP_CWORD:${{COMP_WORDS[1]}}" in\n{first}\n{cases}esac')


def main(kiln: str, kilnd: str, folder: str) -> None:
    version = output_of(kiln, "--version").strip()
    overview, daemon = read_help(kiln), read_help(kilnd)
    commands = {name: read_help(kiln, name) for name in overview.commands}
    Path(folder, "kiln.1").write_text(client_page(version, overview, commands))
    Path(folder, "kilnd.1").write_text(daemon_page(version, daemon))
    Path(folder, "kiln").write_text(client_completion(commands))
    Path(folder, "kilnd").write_text(completion("kilnd", complete_command(daemon)))


if __name__ == "__main__":
    main(*sys.argv[1:])
