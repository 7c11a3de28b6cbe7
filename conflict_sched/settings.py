"""What all tables of a scenario have in common."""

from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, Strict

# Ten thousand years. A double still resolves 0.1 ms there, so a delay always moves the clock.
MAX_SECONDS = 3e11


class Settings(BaseModel):
    """A table of a scenario. Every key has a default, and an unknown key is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class FileText(str):
    """Text from a scenario file, which remembers the file's folder."""

    folder: Path


def folder_of(text: object) -> Path:
    return text.folder if isinstance(text, FileText) else Path.cwd()


def located(path: str | Path) -> Path:
    return (folder_of(path) / Path(path).expanduser()).resolve()


def _beside_scenario(path: object) -> object:
    return located(path) if isinstance(path, str | Path) else path


#: A path that counts from the scenario file's folder, or in an override from the working one.
Location = Annotated[Path, BeforeValidator(_beside_scenario)]
Seconds = Annotated[float, Strict(), Field(ge=0, le=MAX_SECONDS)]
Share = Annotated[float, Strict(), Field(ge=0, le=1)]
Seed = Annotated[int, Field(ge=0, lt=2**63)]
Positive = Annotated[float, Strict(), Field(gt=0, le=1e12)]
