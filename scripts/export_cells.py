"""Copy the notebooks' tagged cells into the library, so that each model is written only once.

A cell tagged `export:models/scorers` goes below the marker in futreg_keras/models/scorers.py.
The imports above the marker are kept by hand. A test fails while the two differ.
"""

from collections import defaultdict
from pathlib import Path

import nbformat

ROOT = Path(__file__).parents[1]
MARKER = "# The rest is copied from the notebooks by scripts/export_cells.py. Edit it there.\n"


def exported() -> dict[Path, str]:
    """What each generated module should hold."""
    cells = defaultdict(list)
    for path in sorted((ROOT / "notebooks").glob("*.ipynb")):
        for cell in nbformat.read(path, as_version=4).cells:
            for tag in cell.metadata.get("tags", ()):
                if tag.startswith("export:"):
                    module = ROOT / "futreg_keras" / f"{tag.removeprefix('export:')}.py"
                    cells[module].append(f"\n\n{cell.source.strip()}\n")
    return {
        module: module.read_text("utf-8").split(MARKER)[0] + MARKER + "".join(sources)
        for module, sources in cells.items()
    }


if __name__ == "__main__":
    for module, text in exported().items():
        module.write_text(text, "utf-8")
