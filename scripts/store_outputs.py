"""After `make reproduce`: copy the executed notebooks over the committed ones.

What went to standard error is dropped, since it depends on the machine.
"""

import sys
from pathlib import Path

import nbformat

from futreg_keras import runtime

executed = Path(sys.argv[1]) if sys.argv[1:] else runtime.workspace() / "notebooks"
for path in sorted(runtime.notebooks().glob("*.ipynb")):
    stored, ran = (nbformat.read(file, as_version=4) for file in (path, executed / path.name))
    if [cell.source for cell in stored.cells] != [cell.source for cell in ran.cells]:
        sys.exit(f"{path.name} has changed since it was run. Run `make reproduce` again.")
    for cell, done in zip(stored.cells, ran.cells, strict=True):
        if cell.cell_type == "code":
            cell.execution_count = done.execution_count
            cell.outputs = [output for output in done.outputs if output.get("name") != "stderr"]
    nbformat.write(stored, path)
