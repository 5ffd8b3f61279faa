"""What the command line chose."""
from dataclasses import dataclass
from pathlib import Path
from typing import Optional


@dataclass(frozen=True)
class Settings:
    sea: Path
    slowfs: Path
    conda: Optional[Path]
    jobs: list[str]
    ways: list[str]
    bases: list[str]
    movers: list[str]
    once: list[str]
    rounds: int
    scale: float
    timeout: float

    def scaled(self, size: int, least: int = 1) -> int:
        return max(least, round(size * self.scale))

    def rounds_for(self, name: str) -> int:
        return 1 if name in self.once else self.rounds
