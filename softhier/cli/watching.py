"""What softhier-opt does between the steps: printing, saving and verifying."""

import functools
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import dace

from softhier.cli.failing import note
from softhier.errors import ArgumentError, MismatchError, SoftHierError
from softhier.ir.text import format_ir
from softhier.kernel.verifying import Verifier
from softhier.pipeline import step_named
from softhier.report import saving
from softhier.sim import Settings
from softhier.transformations import Bind
from softhier.transformations.step import Step


@dataclass(frozen=True)
class Watching:
    """The flags of those names."""

    print_ir_after: tuple[str, ...] = ()
    print_ir_after_all: bool = False
    save_ir: Path | None = None
    verify_each: bool = False
    prints_to_stderr: bool = False

    def __post_init__(self) -> None:
        for name in set(self.print_ir_after) - {Bind.name}:
            step_named(name)
        if self.save_ir:
            saving.check_writable(self.save_ir.absolute() / "00-bind.txt")

    def earlier_files(self) -> list[Path]:
        """Those that another run has saved in the folder."""
        texts = self.save_ir.glob("[0-9][0-9]-*.txt") if self.save_ir else ()
        own = [path for path in texts if path.is_file() and re.match(rb"ir \d+: ", path.read_bytes())]
        return [path.with_suffix(suffix) for path in own for suffix in (".txt", ".sdfgz")]

    def __bool__(self) -> bool:
        return bool(self.print_ir_after or self.print_ir_after_all or self.save_ir or self.verify_each)


class Watch:
    """`verifier` is made anew for each graph, since the ranges of indices may only be known after some steps."""

    def __init__(self, wanted: Watching, verifier: Callable[[dace.SDFG], Verifier], settings: Settings) -> None:
        self._wanted, self._verifier, self._settings, self._seen = wanted, verifier, settings, list[str]()

    def __call__(self, step: Step, sdfg: dace.SDFG, has_changed: bool) -> None:
        wanted, number, text = self._wanted, len(self._seen), functools.cache(lambda: format_ir(sdfg))
        self._seen.append(step.name)
        if step.name in wanted.print_ir_after or (wanted.print_ir_after_all and (has_changed or not number)):
            print(f"# after {step.name}\n{text()}", file=sys.stderr if wanted.prints_to_stderr else sys.stdout)
        for path in () if number else wanted.earlier_files():
            path.unlink(missing_ok=True)
        if wanted.save_ir and (has_changed or not number):
            stem = wanted.save_ir.absolute() / f"{number:02}-{step.name}"
            saving.write_files({stem.with_suffix(".sdfgz"): lambda path: sdfg.save(str(path), compress=True)})
            saving.write_files({stem.with_suffix(".txt"): saving.text_writer(text())})
        if wanted.verify_each and has_changed and number:
            self._verify(f"step {number}, {step.name},", sdfg)

    def _verify(self, name: str, sdfg: dace.SDFG) -> None:
        try:
            sdfg.validate()
            mismatch = self._verifier(sdfg).compare(sdfg, self._settings).mismatch
        except (SoftHierError, dace.sdfg.InvalidSDFGError) as error:
            raise MismatchError(f"{name} is the first to leave a graph that does not run: {error}") from None
        if mismatch:
            raise MismatchError(f"{name} is the first to change the results: {mismatch}")
        note(f"{name} keeps the results")

    def check_all_were_seen(self) -> None:
        if missing := set(self._wanted.print_ir_after) - set(self._seen):
            raise ArgumentError(f"--print-ir-after names {min(missing)}, but that step is not in the pipeline")
