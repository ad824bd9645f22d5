"""The tutorials: what is stored with them, and that they still run."""

import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

FOLDER = Path(__file__).parents[1] / "notebooks"
each_notebook = pytest.mark.parametrize(
    "path", sorted(FOLDER.glob("*.ipynb")), ids=lambda p: p.stem
)


def cells(notebook, kind):
    return [cell for cell in notebook.cells if cell.cell_type == kind]


def check_outputs(notebook):
    outputs = [output for cell in cells(notebook, "code") for output in cell.outputs]
    assert not [o for o in outputs if o.output_type == "error" or o.get("name") == "stderr"]
    assert any("image/png" in output.get("data", {}) for output in outputs)
    for output in outputs:
        text = output.get("text") or output.data.get("text/plain", "")
        assert not re.search(r"site-packages|/(home|tmp|Users)/|it/s|\r| at 0x|<Axes", text)


def test_they_are_numbered_in_order():
    numbers = sorted(int(path.name[:2]) for path in FOLDER.glob("*.ipynb"))
    assert numbers == list(range(1, max(numbers) + 1))


@each_notebook
def test_it_is_stored_as_one_clean_run(path):
    notebook = nbformat.read(path, as_version=4)
    nbformat.validate(notebook)
    check_outputs(notebook)
    counts = [cell.execution_count for cell in cells(notebook, "code")]
    assert counts == list(range(1, len(counts) + 1))
    prose = "\n".join(cell.source for cell in cells(notebook, "markdown"))
    assert prose.startswith("# ")
    assert len(re.findall("^# ", prose, re.MULTILINE)) == 1
    for link in re.findall(r"\]\(([^):#]+)[)#]", prose):
        assert (FOLDER / link).exists()


@pytest.mark.slow
@each_notebook
def test_it_runs_without_a_warning(path, tmp_path, monkeypatch):
    monkeypatch.setenv("TQDM_DISABLE", "1")
    for name in ("MPLBACKEND", "RITSTATS_DATA"):  # as after a plain installation
        monkeypatch.delenv(name, raising=False)
    notebook = nbformat.read(path, as_version=4)
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
    check_outputs(notebook)
