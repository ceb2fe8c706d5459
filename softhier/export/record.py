"""What an exported folder remembers for the check of a run."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from softhier.errors import ArgumentError

RECORD, ORIGINAL, TRANSFORMED, INPUTS = "export.json", "original.sdfgz", "transformed.sdfgz", "inputs.npz"


class Record(BaseModel):
    format: Literal[1] = 1
    id: str  # The program prints it, which ties a run's log to this export.
    predicted_cycles: int

    @classmethod
    def read(cls, folder: Path) -> "Record":
        try:
            return cls.model_validate_json((folder / RECORD).read_bytes())
        except OSError as error:
            raise ArgumentError(
                f"cannot read {folder / RECORD} ({error.strerror}): give a folder that --export wrote"
            ) from None
        except ValidationError as error:
            problem = error.errors()[0]
            key = ".".join(map(str, problem["loc"]))
            raise ArgumentError(f"{folder / RECORD} is damaged, or of a later format: {key} {problem['msg']}") from None
