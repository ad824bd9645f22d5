from dataclasses import replace

import jax
import numpy as np
import pytest

from ritstats.deep import BiLSTM, MiniLM
from ritstats.deep.backbones.text.packing import pack, padded_length
from ritstats.deep.backbones.text.sentences import JoinedTokens, Tokens
from ritstats.deep.training.batches import deal
from tests.deep.text.direct import items, load


@pytest.fixture(scope="module", params=["BiLSTM", "MiniLM"])
def backbone(request, glove, small_bert):
    settings = BiLSTM(glove) if request.param == "BiLSTM" else MiniLM(small_bert)
    return settings.learn(items(["a cat"], ["a dog"]))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (" \n", "empty in row 1"),
        ("\u200b", "empty in row 1"),
        (3.5, "takes strings, but X has 3.5 in row 1"),
        (b"cat", "takes strings, but X has b'cat' in row 1"),
        ("cat " * 300, r"max_tokens=256 tokens in row 1; the longest has 30\d.*truncate=True"),
        ("今天天气很好 a", "outside the model's vocabulary in row 1.*on_unreadable"),
        ("สวัสดีครับ.", "outside the model's vocabulary in row 1"),
    ],
)
def test_unusable_text_names_its_row(backbone, text, message):
    with pytest.raises(ValueError, match=message):
        load(backbone, ["a cat", "a cat", "a cat"], ["a dog", text, "a dog"])


def test_some_unknown_characters_are_no_error(backbone):
    assert len(backbone.read(items(["the cat 😀"], ["a dog 犬"]))) == 1
    assert len(replace(backbone, on_unreadable="keep").read(items(["😀"], ["犬"]))) == 1


def test_text_as_typed_gives_the_same_tokens(backbone):
    typed = load(backbone, ["\ufeff The\u00a0 CAT\r\n"], ["a d\u00adog\ud83d"])
    assert jax.tree.all(jax.tree.map(np.array_equal, typed, load(backbone, ["the cat"], ["a dog"])))


def test_the_number_of_texts_a_row(backbone):
    with pytest.raises(ValueError, match="fitted to pairs of texts, but X holds single texts"):
        load(backbone, ["a"])
    with pytest.raises(ValueError, match="X has 3 columns"):
        backbone.learn(items(["a"], ["a"], ["a"])).read(items(["a"], ["a"], ["a"]))


def test_padding_is_short_and_of_few_lengths():
    lengths = np.arange(1, 1025)
    padded = np.array([padded_length(length) for length in lengths])
    assert (lengths <= padded).all()
    assert (padded <= np.maximum(16, 1.5 * lengths)).all()
    assert len(set(padded)) == 13


@pytest.mark.parametrize(
    ("n_rows", "shortest", "longest"), [(1, 3, 4), (900, 3, 6), (900, 3, 1025)]
)
def test_packing_holds_each_row_once(n_rows, shortest, longest):
    lengths = np.random.default_rng(0).integers(shortest, longest, n_rows)
    batches = pack(lengths, 32)
    assert sorted(row for rows, _ in batches for row in rows[rows >= 0]) == list(range(n_rows))
    assert all((lengths[rows] * (rows >= 0)).sum(axis=1).max() <= w for rows, w in batches)


def test_sentences_pack_into_one_shape_with_little_padding():
    lengths = np.random.default_rng(0).lognormal(3.2, 0.4, 2000).astype(int)
    batches = pack(lengths, 32)
    assert len({(rows.shape, width) for rows, width in batches}) == 1
    assert sum(len(rows) * width for rows, width in batches) < 1.05 * lengths.sum()


def test_training_batches_share_a_shape_with_little_padding():
    generator = np.random.default_rng(0)
    lengths = generator.lognormal(3.2, 0.4, 2048).astype(int)
    source = JoinedTokens([[1] * length for length in lengths], 1)
    batches = deal(np.arange(2048), 64, lengths, generator)
    assert sorted(np.concatenate(batches)) == list(range(2048))
    tokens = [source.load_batches(rows[None], 1)["tokens"] for rows in batches]
    assert [each.sum() for each in tokens] == [lengths[rows].sum() for rows in batches]
    assert len({each.shape for each in tokens}) <= 3
    assert sum(each.size for each in tokens) < 1.1 * lengths.sum()


def test_batches_hold_the_rows_asked_for():
    generator = np.random.default_rng(0)
    sentences = [generator.integers(1, 99, n).tolist() for n in generator.integers(1, 40, 40)]
    rows = np.array([19, 0, 7, 7])
    apart, joined = Tokens(sentences, 2).load(rows), JoinedTokens(sentences, 2).load(rows)
    for place, row in enumerate(rows):
        pair = sentences[2 * row : 2 * row + 2]
        assert [side[side >= 0].tolist() for side in apart[place]] == pair
        assert np.trim_zeros(joined["tokens"][place]).tolist() == pair[0] + pair[1]
        assert joined["counts"][place].tolist() == [len(side) for side in pair]
