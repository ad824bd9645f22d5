"""Write reference.json from PyTorch and transformers.

From the repository's root: python -m tests.deep.text.make_reference
"""

import json
import tempfile
from pathlib import Path

from tests.deep.text.made import SENTENCES, lstm_case, write_bert

MODELS = ["sentence-transformers/all-MiniLM-L6-v2", "sentence-transformers/all-MiniLM-L12-v2"]


def rounded(tensor):
    return tensor.detach().double().numpy().round(7).tolist()


def encode(model, tokenizer, stride):
    """One sentence at a time, so without padding. Keeps every ``stride``-th coordinate."""
    found = []
    for sentence in SENTENCES:
        tokens = tokenizer(sentence)["input_ids"]
        vectors = model.eval()(torch.tensor([tokens])).last_hidden_state[0]
        unit = torch.nn.functional.normalize(vectors.mean(0), dim=0)
        found.append(
            {
                "tokens": tokens,
                "second": rounded(vectors[1, ::stride]),
                "unit": rounded(unit[::stride]),
            }
        )
    return found


def lstm():
    words, tokens, layers, loss_weight = lstm_case()
    network = torch.nn.LSTM(4, 3, num_layers=2, bidirectional=True, batch_first=True)
    state = {}
    for depth, (inputs, hidden, bias) in enumerate(layers):
        for side, name in enumerate([f"l{depth}", f"l{depth}_reverse"]):
            state |= {f"weight_ih_{name}": inputs[side].T, f"weight_hh_{name}": hidden[side].T}
            state |= {f"bias_ih_{name}": bias[side], f"bias_hh_{name}": 0 * bias[side]}
    network.load_state_dict({name: torch.tensor(array) for name, array in state.items()})
    table = torch.tensor(words, requires_grad=True)
    pooled = torch.stack([network(table[row[row >= 0]])[0].amax(0) for row in tokens])
    (pooled * torch.tensor(loss_weight)).sum().backward()
    sides = network.weight_hh_l0, network.weight_hh_l0_reverse
    return {
        "pooled": rounded(pooled),
        "d_words": rounded(table.grad),
        "d_hidden_weight": rounded(torch.stack([side.grad.T for side in sides])),
    }


def main():
    reference = {"versions": [torch.__version__, transformers.__version__], "lstm": lstm()}
    for name in MODELS:
        tokenizer = transformers.AutoTokenizer.from_pretrained(name)
        reference[name] = encode(transformers.AutoModel.from_pretrained(name), tokenizer, 32)
    with tempfile.TemporaryDirectory() as folder:
        file = str(write_bert(Path(folder)) / "tokenizer.json")
        model = transformers.BertModel.from_pretrained(folder, add_pooling_layer=False)
        reference["made"] = encode(
            model, transformers.PreTrainedTokenizerFast(tokenizer_file=file), 3
        )
    Path(__file__).with_name("reference.json").write_text(json.dumps(reference) + "\n")


if __name__ == "__main__":
    # Here, because pytest imports this file where PyTorch is absent.
    import torch
    import transformers

    main()
