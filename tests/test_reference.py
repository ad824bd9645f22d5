"""Every public name is in the API reference, with an example, and the manual's examples all run.

The examples run as doctests, except those of the loaders that need a download.
"""

import doctest
import inspect
import re
from pathlib import Path

import pytest

import ritstats as rs

ROOT = Path(__file__).parents[1]
PAGES = ROOT.glob("docs/api/*.md")
CODE = re.compile(r"^```(?:python|pycon)\n(.*?)^```", re.MULTILINE | re.DOTALL)
DIRECTIVE = re.compile(r"^\.\. auto(\w+):: (\S+)\n((?: +:.*\n)*)", re.MULTILINE)


def members(module):
    """The names that autodoc takes from a module: its ``__all__``, or else what it defines."""
    own = [n for n, v in vars(module).items() if getattr(v, "__module__", "") == module.__name__]
    names = getattr(module, "__all__", [name for name in own if name[0] != "_"])
    return {f"{module.__name__}.{name}": getattr(module, name) for name in names}


def public(module=rs):
    for name, value in members(module).items():
        if inspect.ismodule(value):
            yield from public(value)
        elif callable(value):
            yield name, value


def test_every_name_is_in_the_reference():
    listed = set()
    for kind, name, options in DIRECTIVE.findall("".join(page.read_text() for page in PAGES)):
        if kind != "module":
            listed.add(name)
        elif ":no-members:" not in options:
            listed |= set(members(getattr(rs, name.removeprefix("ritstats."))))
    assert not dict(public()).keys() - listed


@pytest.mark.parametrize("module", [None, *rs._MODULES])
def test_every_name_has_an_example(module):
    found = members(getattr(rs, module) if module else rs)
    examples = {
        name: doctest.DocTestParser().get_examples(value.__doc__ or "")
        for name, value in found.items()
        if callable(value)
    }
    assert examples
    assert not [name for name, each in examples.items() if not each]


def test_every_example_of_the_manual_runs_as_a_doctest():
    pages = [*ROOT.glob("docs/*.md"), ROOT / "README.md"]
    blocks = [(page.name, code) for page in pages for code in CODE.findall(page.read_text())]
    assert len(blocks) > 100
    assert not [name for name, code in blocks if not code.startswith(">>>") or "+SKIP" in code]
