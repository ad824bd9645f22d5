import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from ritstats.deep import BiLSTM
from ritstats.deep.backbones.text.word_vectors import read_vectors, read_vocabulary, split_words
from tests.deep.text.direct import items, load, mode
from tests.deep.text.made import lstm_case


def built(backbone, *columns):
    backbone = backbone.learn(items(*columns))
    return backbone, backbone.build(None, 1, jax.random.key(0))[0]


@eqx.filter_jit
def encode(network, tokens, dtype=jnp.float32):
    return network.encode(tokens, mode(dtype))


@pytest.fixture(scope="module")
def case():
    words, tokens, layers, loss_weight = lstm_case()
    _, network = built(BiLSTM(hidden_size=3), ["a"])
    arrays = [words, *(array for layer in layers for array in layer)]
    network = eqx.tree_at(lambda n: [n.words, *jax.tree.leaves(n.layers)], network, arrays)
    return network, tokens, loss_weight


def test_values_and_gradients_equal_pytorch(case, reference):
    network, tokens, loss_weight = case
    expected = reference["lstm"]
    assert_allclose(encode(network, tokens), expected["pooled"], atol=1e-6)
    gradient = jax.jit(jax.grad(lambda n: (n.encode(tokens, mode()) * loss_weight).sum()))(network)
    assert_allclose(gradient.words, expected["d_words"], atol=1e-5)
    assert_allclose(gradient.layers[0].hidden_weight, expected["d_hidden_weight"], atol=1e-5)


def test_padding_and_neighbours_change_nothing(case):
    network, tokens, _ = case
    padded = np.pad(tokens[::-1][:2], ((0, 0), (0, 30)), constant_values=-1)
    assert_allclose(encode(network, padded), encode(network, tokens)[::-1][:2], atol=1e-6)


def test_bfloat16_is_close(case):
    network, tokens, _ = case
    assert 0 < abs(encode(network, tokens, jnp.bfloat16) - encode(network, tokens)).max() < 0.02


def test_the_defaults_are_the_papers():
    backbone, plan = BiLSTM(), BiLSTM().defaults(9420)
    assert (backbone.hidden_size, backbone.n_layers, backbone.dimension) == (1500, 2, 300)
    assert (plan.epochs, plan.batch_size, plan.learning_rate) == (100, 256, pytest.approx(1e-4))


def test_words_keep_their_vectors_even_if_training_lacks_them(glove):
    backbone, network = built(BiLSTM(glove, hidden_size=2, max_words=12), ["the zigzag"])
    assert len(backbone.vocabulary) == 13
    tokens = load(backbone, ["DOG zigzag tac tac act"])[0, 0, :5]
    in_file = {line.split()[0]: line.split()[1:] for line in glove.read_text().splitlines()}
    ratio = network.words[tokens[:2]] / np.array([in_file["dog"], in_file["zigzag"]], float)
    assert_allclose(ratio, ratio[0, 0], rtol=1e-5)
    assert tokens[2] == tokens[3] != tokens[4]
    assert backbone.rates(network).words == 0


def test_text_as_typed_gives_the_same_words():
    assert split_words("It’s  ＣＡＦＥ\u0301\u00a0time") == split_words("it's café time")
    assert split_words("今天ok") == ["今", "天", "ok"]


def test_cased_files_headers_and_words_with_spaces(tmp_path):
    path = tmp_path / "vectors.vec"
    path.write_bytes(
        "\ufeff5 2\r\nThe 1 2 \r\n. . . 9 9\r\nthe 3 4\r\n# -5 6\r\n7 7 8\r\n".encode()
    )
    assert read_vocabulary(str(path), ["7"], 2) == (("the", "#", "7"), 2)
    assert read_vectors(str(path), ["7", "the", "#"]).tolist() == [[7, 8], [1, 2], [-5, 6]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "no line has a vector"),
        (b"a,1,2\nb,3,4\n", "no line has a vector"),
        (b"PK\x03\x04\xff\xfe", "may need unzipping"),
        (b"a 1 2\nb 3", "cut short"),
        (b"a 1 nan\n", "not finite"),
    ],
)
def test_a_bad_file_is_named(tmp_path, content, message):
    (path := tmp_path / "bad.txt").write_bytes(content)
    with pytest.raises(ValueError, match=f"bad.txt.*{message}"):
        built(BiLSTM(path, hidden_size=2), ["a b"])


def test_truncation_keeps_the_start(glove):
    backbone = BiLSTM(glove, max_tokens=3, truncate=True).learn(items(["a"]))
    long, short = load(backbone, ["the old cat sees a dog", "the old cat"])
    assert long.tolist() == short.tolist()
