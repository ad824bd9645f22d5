import json
import shutil

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from huggingface_hub.errors import LocalEntryNotFoundError
from numpy.testing import assert_allclose
from safetensors.numpy import save_file

from ritstats.deep import MiniLM
from ritstats.deep.backbones.text.tokenizer import load_tokenizer
from tests.deep.text.direct import items, load, run
from tests.deep.text.made import CONFIG, PIECES, SENTENCES, bert_weights


def frozen(pretrained, n_sides=1, **settings):
    backbone = MiniLM(pretrained, frozen=True, **settings).learn(items(*[["a"]] * n_sides))
    return backbone, backbone.encoder()[0]


@eqx.filter_jit
def token_vectors(bert, tokens, counts):
    place = jnp.broadcast_to(jnp.arange(tokens.shape[1]), tokens.shape)
    return bert(tokens, place, place >= counts, jnp.float32)


@pytest.mark.parametrize(
    "name",
    [
        "made",
        "sentence-transformers/all-MiniLM-L6-v2",
        pytest.param("sentence-transformers/all-MiniLM-L12-v2", marks=pytest.mark.slow),
    ],
)
def test_equals_transformers(name, small_bert, reference):
    try:
        backbone, network = frozen(small_bert if name == "made" else name)
    except LocalEntryNotFoundError:
        pytest.skip("the model cannot be downloaded")
    expected = {key: [each[key] for each in reference[name]] for key in reference[name][0]}
    assert load_tokenizer(backbone.tokenizer).encode(SENTENCES) == expected["tokens"]
    batch = load(backbone, SENTENCES)
    pooled = run(network, batch)
    stride = pooled.shape[1] // len(expected["unit"][0])
    assert_allclose(pooled[:, ::stride] / pooled.shape[1] ** 0.5, expected["unit"], atol=1e-5)
    vectors = token_vectors(network.bert, **batch)
    assert_allclose(vectors[:, 1, ::stride], expected["second"], atol=1e-4)


def test_pair_features_follow_from_each_sentence_alone(small_bert):
    first, second = SENTENCES[:3], SENTENCES[2:5]
    backbone, network = frozen(small_bert, 2)
    found = run(network, load(backbone, first, second))
    alone = load(frozen(small_bert)[0], SENTENCES)
    vectors = np.array(token_vectors(network.bert, **alone))
    own = [each[:count] for each, (count,) in zip(vectors, alone["counts"], strict=True)]
    for row, a, b in zip(found, own[:3], own[2:5], strict=True):
        u, v = (each.mean(0) / np.linalg.norm(each.mean(0)) for each in (a, b))
        sizes = np.linalg.norm(a, axis=1), np.linalg.norm(b, axis=1)
        cosines = a @ b.T / np.outer(*sizes)
        covered = sorted(np.average(cosines.max(1 - i), weights=sizes[i]) for i in range(2))
        assert_allclose(row[:3] * 0.25 + 0.6, [u @ v, *covered], atol=1e-5)
        u, v = u * 24**0.5, v * 24**0.5
        assert_allclose(row[4:], np.r_[u, v, abs(u - v), u * v], atol=1e-4)


def test_padding_and_neighbours_change_nothing(small_bert):
    backbone, network = frozen(small_bert, 2)
    alone = load(backbone, ["a cat"], ["the dog"])
    beside = load(backbone, ["a cat", *SENTENCES[:2]], ["the dog", *SENTENCES[2:4]])
    assert beside["tokens"].shape[1] > alone["tokens"].shape[1]
    beside["tokens"][0, beside["counts"][0].sum() :] = 17
    assert_allclose(run(network, beside)[0], run(network, alone)[0], atol=1e-5)


@pytest.mark.parametrize("n_sides", [1, 2])
def test_packed_rows_have_the_features_of_unpacked_ones(n_sides, small_bert):
    backbone, network = frozen(small_bert, n_sides)
    columns = [SENTENCES, SENTENCES[::-1]][:n_sides]
    expected = np.asarray(run(network, load(backbone, *columns)))
    batches = backbone.read(items(*columns)).sweep(32)
    assert max((read()["counts"][..., 0] > 0).sum(axis=1).max() for _, read in batches) > 1
    for rows, read in batches:
        found = np.asarray(run(network, read()))
        assert_allclose(found[rows >= 0], expected[rows[rows >= 0]], atol=1e-4)


@pytest.mark.parametrize("n_sides", [1, 2])
def test_training_batches_have_the_features_of_their_rows(n_sides, small_bert):
    backbone, network = frozen(small_bert, n_sides)
    columns = [SENTENCES, SENTENCES[::-1]][:n_sides]
    expected = np.asarray(run(network, load(backbone, *columns)))
    rows = np.random.default_rng(0).integers(len(SENTENCES), size=(2, 12))
    batches = backbone.read(items(*columns)).load_batches(rows, n_devices=3)
    assert batches["tokens"].shape[1] % 3 == 0
    for model, own in enumerate(rows):
        batch = {name: leaf[model] for name, leaf in batches.items()}
        assert_allclose(run(network, batch), expected[own], atol=1e-4)


def test_bfloat16_is_close(small_bert):
    backbone, network = frozen(small_bert, 2)
    batch = load(backbone, ["a cat"], ["the dog"])
    error = abs(run(network, batch, jnp.bfloat16) - run(network, batch))
    assert 0 < error.mean() < 0.03


def test_truncation_keeps_the_start_and_the_end_mark(small_bert):
    backbone, _ = frozen(small_bert, max_tokens=4, truncate=True)
    batch = load(backbone, ["cat dog cow hen", "cat dog", "cat"])
    assert batch["counts"].ravel().tolist() == [4, 4, 3]
    assert [PIECES[token] for token in batch["tokens"][0, :4]] == ["[CLS]", "cat", "dog", "[SEP]"]


def test_a_users_text_holds_no_special_tokens(small_bert):
    (tokens,) = load_tokenizer(frozen(small_bert)[0].tokenizer).encode(["cat [SEP] [UNK] dog"])
    assert min(tokens[1:-1]) > PIECES.index("[SEP]")


def test_only_the_top_layers_and_the_head_train(small_bert):
    backbone = MiniLM(small_bert, tuned_layers=1).learn(items(["a"]))
    network, _ = backbone.build(None, 1, jax.random.key(0))
    pairs = zip(*map(jax.tree.leaves, (network, backbone.rates(network))), strict=True)
    layer = 4 * (24 * 24 + 24) + 2 * 24 * 40 + 40 + 24 + 4 * 24
    assert sum(leaf.size for leaf, rate in pairs if rate) == layer + 24 + 2
    batch = load(backbone, SENTENCES)
    assert_allclose(run(network.features, batch), run(frozen(small_bert)[1], batch), atol=1e-5)


@pytest.mark.parametrize(
    ("settings", "change", "message"),
    [
        ({"max_tokens": 300}, {}, "max_tokens can be at most 256"),
        ({"tuned_layers": 3}, {}, "tuned_layers can be at most 2"),
        ({"tuned_layers": 1, "frozen": True}, {}, "tunes no layer"),
        ({"frozen": "no"}, {}, "frozen must be True or False"),
        ({}, {"model_type": "mpnet"}, "model_type='mpnet'"),
        ({}, {"hidden_act": "relu"}, "hidden_act='relu'"),
        ({}, {"num_hidden_layers": 3}, "lack 'encoder.layer.2"),
    ],
)
def test_unusable_settings_and_models(small_bert, tmp_path, settings, change, message):
    folder = shutil.copytree(small_bert, tmp_path / "model")
    (folder / "config.json").write_text(json.dumps(CONFIG | change))
    with pytest.raises(ValueError, match=message):
        MiniLM(folder, **settings).learn(items(["a"])).build(None, 1, jax.random.key(0))


def test_weights_load_from_a_model_with_a_head(small_bert, tmp_path):
    """The names are those of google-bert/bert-base-uncased."""
    folder = shutil.copytree(small_bert, tmp_path / "model")
    renamed = {"cls.predictions.bias": np.zeros(len(PIECES), np.float32)}
    for name, array in bert_weights().items():
        name = name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta")
        renamed[f"bert.{name}"] = array
    save_file(renamed, folder / "model.safetensors")
    assert eqx.tree_equal(frozen(folder)[1], frozen(small_bert)[1])
