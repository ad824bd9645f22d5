import pytest

from ritstats.datasets.stsb import stsb

LINES = [
    'main-news\theadlines\t2014\t0001\t4.200\t"An open quote, with a comma\tNone',
    "main-forums\tanswers\t2015\t0002\t0\tNA\tA café.\tfirst source\tsecond source",
]


def write(folder, lines=LINES):
    for split in ("train", "dev", "test"):
        (folder / f"sts-{split}.csv").write_text("\n".join(lines) + "\n", encoding="utf-8")
    return folder


@pytest.mark.parametrize("order", [1, -1])
def test_the_publishers_layout(tmp_path, order):
    data = stsb(write(tmp_path, LINES[::order]))
    assert data.columns.tolist() == ["split", "sentence1", "sentence2", "score"]
    assert data.split.tolist() == ["train", "train", "dev", "dev", "test", "test"]
    assert data.iloc[:2, 1:].to_numpy().tolist()[::order] == [
        ['"An open quote, with a comma', "None", 4.2],
        ["NA", "A café.", 0.0],
    ]


def test_the_published_counts_and_means(shared_data):
    scores = stsb(shared_data / "stsb").groupby("split", sort=False).score
    assert scores.size().tolist() == [5749, 1500, 1379]
    assert scores.mean().tolist() == pytest.approx([2.701, 2.364, 2.608], abs=5e-4)


def test_a_missing_split_is_named(tmp_path):
    (write(tmp_path) / "sts-dev.csv").unlink()
    with pytest.raises(FileNotFoundError, match=r"neither sts-dev\.csv nor dev\.csv"):
        stsb(tmp_path)


@pytest.mark.parametrize("line", ["a\tb\t2015\t3\t7.5\tOne.\tTwo.", "a\tb\t2015\t3\t1.0\tCut sh"])
def test_a_damaged_line_is_named(tmp_path, line):
    with pytest.raises(ValueError, match=r"sts-train\.csv lacks .* in row 2"):
        stsb(write(tmp_path, [*LINES, line]))
