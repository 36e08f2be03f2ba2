"""Writes the installed onnx's node tests to a folder, runs them, and counts the outcomes."""

import argparse
import enum
import shutil
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
import onnx
from onnx.backend.test.case.node import collect_testcases
from onnx.backend.test.case.test_case import TestCase

from harness.cases import check_folder, numbered, prepare, read_tensor
from harness.client import Kiln, temporary_client
from suite.node_tests import classify


class Outcome(enum.Enum):
    PASSED = "pass"
    OUT_OF_SCOPE = "are out of scope"
    UNDEFINED = "differ only where the standard defines no result"
    REFUSED = "are refused"
    FAILED = "are wrong or crash"


def write_tensors(folder: Path, word: str, tensors: Any) -> None:
    folder.mkdir(exist_ok=True)
    for index, x in enumerate(tensors):
        proto = x if isinstance(x, onnx.TensorProto) else onnx.numpy_helper.from_array(np.array(x))
        onnx.save_tensor(proto, folder / f"{word}_{index}.pb")


def write_case(case: TestCase, folder: Path) -> None:
    assert case.model and case.data_sets
    folder.mkdir()
    onnx.save(case.model, folder / "model.onnx")
    if classify(case.model) == "in scope":
        for index, (inputs, outputs) in enumerate(case.data_sets):
            write_tensors(folder / f"test_data_set_{index}", "input", inputs)
            write_tensors(folder / f"test_data_set_{index}", "output", outputs)


def write_cases(parent: Path) -> Path:
    """Return the folder of this release's cases. One from an earlier run is used again."""
    folder = parent / f"onnx-{onnx.__version__}"
    if not folder.exists():
        partial = folder.with_name(f"{folder.name}.partial")
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir(parents=True)
        with warnings.catch_warnings(action="ignore"):
            cases = collect_testcases()  # type: ignore[call-arg]  # older releases need a filter
        for case in cases:
            write_case(case, partial / case.name.removeprefix("test_"))
        partial.rename(folder)
    return folder


def opset_of(folder: Path) -> int:
    imports = onnx.load(folder / "model.onnx").opset_import
    return max((int(entry.version) for entry in imports if not entry.domain), default=0)


def is_cast_that_matches_in_range(kiln: Kiln, folder: Path) -> bool:
    """A float beyond an integer type has no defined cast, yet cases expect what ml_dtypes gives."""
    model, data = onnx.load(folder / "model.onnx"), folder / "test_data_set_0"
    if [node.op_type for node in model.graph.node] not in (["Cast"], ["CastLike"]):
        return False
    x, wanted = (read_tensor(numbered(data, word)[0]) for word in ("input", "output"))
    if "float" not in x.dtype.name or "int" not in wanted.dtype.name:
        return False
    options, inputs = prepare(model, data)
    (got,) = kiln.run(kiln.compile(folder / "model.onnx", *options), inputs)
    limits = ml_dtypes.iinfo(wanted.dtype)  # type: ignore[no-untyped-call]
    fits = (x >= limits.min) & (x <= limits.max)
    return (got.dtype, got.shape) == (wanted.dtype, wanted.shape) and all((got == wanted)[fits])


def judge(kiln: Kiln, folder: Path) -> tuple[Outcome, str]:
    """Return what became of the case, and why."""
    scope = classify(onnx.load(folder / "model.onnx"))
    try:
        if scope != "in scope":
            assert "error: " in kiln.refusal(folder / "model.onnx")
            return Outcome.OUT_OF_SCOPE, scope
        check_folder(kiln, folder)
    except AssertionError as error:
        command, _, message = str(error).partition(" ended with 1, not 0:\n")
        if "Arrays are not equal" in command and is_cast_that_matches_in_range(kiln, folder):
            return Outcome.UNDEFINED, "it casts floats that are out of range"
        is_refusal = message and command.startswith(f"{kiln.program} compile ")
        outcome = Outcome.REFUSED if is_refusal else Outcome.FAILED
        return outcome, " ".join((message or command).split())[:300]
    return Outcome.PASSED, ""


def run_cases(folders: list[Path], jobs: int) -> list[tuple[Outcome, str]]:
    with temporary_client() as kiln, ThreadPoolExecutor(jobs) as pool:
        return list(pool.map(lambda folder: judge(kiln, folder), folders))


def main() -> int:
    parser = argparse.ArgumentParser(prog="tests/suite/newest_onnx.sh", description=__doc__)
    parser.add_argument("folder", type=Path, help="where to keep the cases")
    parser.add_argument("--since", type=int, default=0, help="leave out cases of older opsets")
    parser.add_argument("--jobs", type=int, default=2, help="cases to run at once")
    arguments = parser.parse_args()
    written = sorted(write_cases(arguments.folder.resolve()).iterdir())
    folders = [folder for folder in written if opset_of(folder) >= arguments.since]
    results = dict(zip(folders, run_cases(folders, arguments.jobs), strict=True))
    print(f"Of {len(folders)} cases in onnx {onnx.__version__}:")
    for outcome in Outcome:
        reasons = {folder.name: why for folder, (got, why) in results.items() if got is outcome}
        print(f"{len(reasons)} {outcome.value}")
        if outcome is not Outcome.PASSED:
            sys.stdout.writelines(f"  {name}: {why}\n" for name, why in reasons.items())
    return any(outcome is Outcome.FAILED for outcome, _ in results.values())


if __name__ == "__main__":
    sys.exit(main())
