"""The results as Markdown and as JSON."""
import json
import textwrap
from dataclasses import asdict, dataclass, field
from pathlib import Path

from results import Cell, Table

VERSION = 1
WIDTH = 120


@dataclass
class Report:
    conditions: str
    scale: float
    tables: list[Table] = field(default_factory=list)

    def save(self, path: Path) -> None:
        path.write_text(json.dumps({"version": VERSION, **asdict(self)}, indent=1) + "\n")

    @staticmethod
    def load(path: Path) -> "Report":
        try:
            saved = json.loads(path.read_bytes())
            if saved["version"] != VERSION:
                raise ValueError(f"its version is {saved['version']}")
            tables = [Table(**table) for table in saved["tables"]]
            for table, fields in zip(tables, saved["tables"]):
                table.rows = {row: {column: Cell(**cell) for column, cell in cells.items()}
                              for row, cells in fields["rows"].items()}
            return Report(saved["conditions"], saved["scale"], tables)
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise ValueError(f"{path} is not a file that --json wrote ({error})") from error


def paragraph(text: str) -> str:
    return textwrap.fill(text, WIDTH, break_long_words=False, break_on_hyphens=False) + "\n"


def runs_behind(table: Table) -> str:
    runs = {column: len(cell.samples) for cells in table.rows.values() for column, cell in cells.items()
            if cell.samples}
    if max(runs.values(), default=1) == 1:
        return "Single runs." if runs else ""
    single = [column for column, count in runs.items() if count == 1]
    return f"Medians of {max(runs.values())} interleaved runs" + (f"; one run of {', '.join(single)}." if single
                                                                  else ".")


def markdown(table: Table) -> str:
    def text(cell: Cell) -> str:
        # Adding zero turns -0.0 into 0.0.
        return cell.status if cell.median is None else f"{round(cell.median, table.decimals) + 0:,.{table.decimals}f}"

    columns = list(next(iter(table.rows.values())))
    lines = [f"## {table.title}\n", paragraph(f"{table.note} {runs_behind(table)}"),
             f"| {' | '.join([table.corner, *columns])} |", "|---|" + "---:|" * len(columns)]
    lines += [f"| {' | '.join([row, *map(text, cells.values())])} |" for row, cells in table.rows.items()]
    reasons = dict.fromkeys(f"- {column}{'' if cell.status == 'skipped' else f' ({row})'}: {cell.status}: {cell.reason}"
                            for row, cells in table.rows.items() for column, cell in cells.items() if cell.reason)
    return "\n".join([*lines, *(["", *reasons] if reasons else [])]) + "\n"
