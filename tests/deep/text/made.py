"""Small models and texts, made from seeds. Only NumPy, because the reference script reads it."""

import json
import string

import numpy as np

SENTENCES = [
    "The sample was too small to tell.",
    "Half of the households refused to state their income, so brackets were offered.",
    "No.",
    "Café déjà-vu: it DIDN'T cost $3.50!",
    "An unbelievably heteroscedastic residual  \t plot\nsurprised nobody.",
    "word " * 70 + "and the end",
]
ANIMALS = ["cat", "dog", "cow", "hen", "fox", "owl"]
OTHERS = ["the", "a", "red", "old", "box", "road", "runs", "sees", "near", "under"]
PIECES = [
    *["[PAD]", "[UNK]", "[CLS]", "[SEP]"],
    *string.ascii_lowercase + string.digits + string.punctuation,
    *(f"##{letter}" for letter in string.ascii_lowercase + string.digits),
    *ANIMALS,
    *(word for word in [*OTHERS, "word"] if len(word) > 1),
]
CONFIG = {
    "model_type": "bert",
    "hidden_act": "gelu",
    "hidden_size": 24,
    "intermediate_size": 40,
    "layer_norm_eps": 1e-12,
    "max_position_embeddings": 256,
    "num_attention_heads": 3,
    "num_hidden_layers": 2,
    "type_vocab_size": 2,
    "vocab_size": len(PIECES),
}


def bert_weights():
    generator = np.random.default_rng(0)
    size, inner = CONFIG["hidden_size"], CONFIG["intermediate_size"]
    weights = {}
    for kind, rows, spread in [
        ("word", len(PIECES), 1),
        ("position", 256, 0.2),
        ("token_type", 2, 0.2),
    ]:
        weights[f"embeddings.{kind}_embeddings.weight"] = generator.normal(0, spread, (rows, size))
    norms = ["embeddings"]
    for layer in ("encoder.layer.0", "encoder.layer.1"):
        shapes = {f"attention.self.{part}": (size, size) for part in ("query", "key", "value")}
        shapes["attention.output.dense"] = size, size
        shapes |= {"intermediate.dense": (inner, size), "output.dense": (size, inner)}
        for name, shape in shapes.items():
            weights[f"{layer}.{name}.weight"] = generator.normal(0, 0.15, shape)
            weights[f"{layer}.{name}.bias"] = generator.normal(0, 0.1, shape[0])
        norms += [f"{layer}.attention.output", f"{layer}.output"]
    for name in norms:
        weights[f"{name}.LayerNorm.weight"] = generator.normal(1, 0.1, size)
        weights[f"{name}.LayerNorm.bias"] = generator.normal(0, 0.1, size)
    return {name: array.astype(np.float32) for name, array in weights.items()}


def write_bert(folder):
    """A two-layer encoder with random weights, laid out as on Hugging Face."""
    from safetensors.numpy import save_file

    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    tokenizer = {
        "version": "1.0",
        "truncation": {"max_length": 8, "strategy": "LongestFirst", "stride": 0},
        "padding": None,
        "added_tokens": [
            {"id": i, "content": PIECES[i], "special": True, **flags} for i in range(4)
        ],
        "normalizer": {
            "type": "BertNormalizer",
            "clean_text": True,
            "handle_chinese_chars": True,
            "strip_accents": None,
            "lowercase": True,
        },
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": {"type": "BertProcessing", "cls": ["[CLS]", 2], "sep": ["[SEP]", 3]},
        "decoder": None,
        "model": {
            "type": "WordPiece",
            "unk_token": "[UNK]",
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
            "vocab": {piece: number for number, piece in enumerate(PIECES)},
        },
    }
    save_file(bert_weights(), folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(CONFIG))
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    return folder


def lstm_case():
    """Word vectors, padded tokens, two layers' weights, and the weights of a scalar loss."""
    generator = np.random.default_rng(1)
    words = generator.normal(size=(9, 4)).astype(np.float32)
    tokens = np.where(np.arange(7) < np.c_[[7, 1, 4]], generator.integers(9, size=(3, 7)), -1)
    shapes = [[(2, n_inputs, 12), (2, 3, 12), (2, 12)] for n_inputs in (4, 6)]
    layers = [[generator.normal(0, 0.6, s).astype(np.float32) for s in each] for each in shapes]
    return words, tokens, layers, generator.normal(size=(3, 6)).astype(np.float32)


def animal_texts(n, seed):
    """Six-word texts, and the number of animals in each."""
    generator = np.random.default_rng(seed)
    counts = generator.integers(7, size=n)
    words = [[*generator.choice(ANIMALS, k), *generator.choice(OTHERS, 6 - k)] for k in counts]
    return [" ".join(generator.permutation(each)) for each in words], counts.astype(float)


def overlapping_pairs(n, seed):
    """Pairs of four-word texts, and the number of words that they share."""
    generator = np.random.default_rng(seed)
    counts = generator.integers(5, size=n)
    orders = [generator.permutation(ANIMALS + OTHERS) for _ in counts]
    pairs = [
        (" ".join(w[:4]), " ".join(w[4 - k : 8 - k])) for w, k in zip(orders, counts, strict=True)
    ]
    return pairs, counts.astype(float)
