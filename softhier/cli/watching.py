"""What softhier-opt does between the steps: printing, saving and verifying."""

import functools
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

import dace

from softhier.cli.failing import note
from softhier.errors import ArgumentError, CycleLimitError, HostError, MismatchError, SoftHierError
from softhier.ir.text import format_program
from softhier.kernel.verifying import Verifier
from softhier.pipeline import step_named, step_names
from softhier.report import saving
from softhier.report.destinations import Destinations
from softhier.sdfg.converter import Converter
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
    stream: TextIO | None = None  # to which the graphs are printed

    def __post_init__(self) -> None:
        for name in set(self.print_ir_after) - {Bind.name}:
            step_named(name)

    def file_names(self) -> list[str]:
        """Those that this run or an earlier one may have saved in the folder."""
        steps = "|".join(map(re.escape, [Bind.name, *step_names()]))
        names = (path.name for path in self.save_ir.glob("*")) if self.save_ir else ()
        saved = (name for name in names if re.fullmatch(rf"\d\d+-({steps})\.(txt|sdfgz)", name))
        return sorted({f"00-{Bind.name}.txt", *saved})

    def __bool__(self) -> bool:
        return bool(self.print_ir_after or self.print_ir_after_all or self.save_ir or self.verify_each)


class Watch:
    """`verifier` is made anew for each graph, since the ranges of indices may only be known after some steps."""

    def __init__(
        self,
        wanted: Watching,
        verifier: Callable[[dace.SDFG], Verifier],
        settings: Settings,
        destinations: Destinations,
    ) -> None:
        self._destinations, self._earlier = destinations, wanted.file_names()
        self._wanted, self._verifier, self._settings, self._seen = wanted, verifier, settings, list[str]()

    def __call__(self, step: Step, stage: Converter, has_changed: bool) -> None:
        wanted, number, text = self._wanted, len(self._seen), functools.cache(lambda: format_program(stage.program))
        self._seen.append(step.name)
        if step.name in wanted.print_ir_after or (wanted.print_ir_after_all and (has_changed or not number)):
            print(f"# after {step.name}\n{text()}", file=wanted.stream)
        if wanted.save_ir and (has_changed or not number):
            self._save(wanted.save_ir, f"{number:02}-{step.name}", stage.sdfg, text())
        if wanted.verify_each and has_changed and number:
            self._verify(f"step {number}, {step.name},", stage.sdfg)

    def _save(self, folder: Path, stem: str, sdfg: dace.SDFG, text: str) -> None:
        while self._earlier:
            self._destinations.check(path := folder / self._earlier.pop())
            path.unlink(missing_ok=True)
        writers = {
            f"{stem}.sdfgz": lambda path: sdfg.save(str(path), compress=True),
            f"{stem}.txt": saving.text_writer(text),
        }
        self._destinations.add_folder(folder, writers)
        saving.write_files({folder / name: write for name, write in writers.items()}, self._destinations)

    def _verify(self, name: str, sdfg: dace.SDFG) -> None:
        try:
            sdfg.validate()
            mismatch = self._verifier(sdfg).compare(sdfg, self._settings).mismatch
        except (CycleLimitError, HostError):
            raise
        except (SoftHierError, dace.sdfg.InvalidSDFGError) as error:
            raise MismatchError(f"{name} is the first to leave a graph that does not run: {error}") from None
        if mismatch:
            raise MismatchError(f"{name} is the first to change the results: {mismatch}")
        note(f"{name} keeps the results")

    def check_all_were_seen(self) -> None:
        if missing := set(self._wanted.print_ir_after) - set(self._seen):
            raise ArgumentError(f"--print-ir-after names {min(missing)}, but that step is not in the pipeline")
