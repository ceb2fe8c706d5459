"""The exceptions that users see. Each message names the cause and, where there is one, the remedy."""

import difflib
import linecache
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

_NODE = "<node>"


class SoftHierError(Exception):
    """The root of every error that softhier raises on purpose."""


class MachineError(SoftHierError):
    """A machine description cannot be read, or describes no possible machine."""


class UnknownKeyError(MachineError):
    """A machine description has a key that means nothing."""


class ArgumentError(SoftHierError):
    """A size, an array or an option is missing or wrong."""


class UnsupportedError(SoftHierError):
    """The program uses something that cannot be mapped onto the machine."""


class ProgramError(SoftHierError):
    """Python would raise an exception in the user's function."""


class DescriptionError(SoftHierError):
    """A BSP description would not compute what the program does."""


class TileTaskError(SoftHierError):
    """A kernel that is written as tile tasks has no single meaning, or cannot run."""


class CapacityError(SoftHierError):
    """The data does not fit into one of the machine's memories."""


class HostError(SoftHierError):
    """The host has failed, as when it runs out of memory. That says nothing about the program."""


class ToolchainError(HostError):
    """The host's compiler is missing or failed."""


class SimulationError(SoftHierError):
    """The program went wrong while it ran. `cells` has its wanted arrays of one element, as they were then."""

    cells: Mapping[str, object] = {}


class CycleLimitError(SimulationError):
    """The run passes its limit of cycles, or is certain to."""


class BadIndexError(SimulationError):
    """An index from data is out of bounds."""


class MismatchError(SoftHierError, AssertionError):
    """A transformed program's results differ from the original's."""


class TooSlowError(Exception):
    """A reference has used up its time. No user sees this."""


@dataclass(frozen=True)
class Source:
    """A line of the user's program, or a node of a model."""

    file: str | None = None
    line: int = 0

    @classmethod
    def of_node(cls, name: str) -> "Source":
        """It is kept as a file's name, since that is all which a graph's nodes can hold."""
        return cls(_NODE + "".join(letter if letter.isprintable() else "?" for letter in name), 1)

    @property
    def is_node(self) -> bool:
        return (self.file or "").startswith(_NODE)

    def __str__(self) -> str:
        if self.file and self.is_node:
            return self.file.removeprefix(_NODE)
        return f"{Path(self.file).name}:{self.line}" if self.file else "unknown line"

    @property
    def text(self) -> str:
        return linecache.getline(self.file, self.line).strip() if self.file and not self.is_node else ""

    def annotate(self, message: str) -> str:
        """The message, preceded by this place and followed by the code that stands there."""
        if not self.file:
            return message
        return f"{self}: {message}" + (f"\n    {self.text}" if self.text else "")


def suggestion(word: str, choices: Iterable[str]) -> str:
    """The end of a sentence about an unknown `word`: the nearest choice, or else all of them."""
    known = sorted(choices)
    if close := difflib.get_close_matches(word, known, n=1):
        return f"did you mean {close[0]}?"
    return f"the choices are {', '.join(known)}" if known else "there are none to choose from"


class NotApplicableError(Exception):
    """A rewrite does not apply at this place. The message says why, and its step records it."""
