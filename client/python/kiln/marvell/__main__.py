"""Convert an artifact's regions to Marvell's files, or print the path of the description."""

import argparse
import sys

from kiln import Error, marvell


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m kiln.marvell", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("description", help="print the path to give to --backend")
    convert = commands.add_parser("convert", help="write each region's nodes and constants")
    convert.add_argument("regions", help="the file NAME_regions.json")
    convert.add_argument("-o", "--output", metavar="DIR", required=True)
    arguments = parser.parse_args()
    if arguments.command == "description":
        print(marvell.DESCRIPTION)
        return
    try:
        for symbol in marvell.convert(arguments.regions, arguments.output):
            print(symbol)
    except (Error, OSError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
