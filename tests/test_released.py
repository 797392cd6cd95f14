"""Every public name of 0.1 still imports from its old path, and takes the arguments that it took.

The fixture lists them, with `=` after an argument that may be left out. It is never regenerated.
"""

import importlib
import inspect
import re
import subprocess
import sys
from pathlib import Path

import pytest

from helmhold import _released
from helmhold.adapters import queues
from helmhold.alerts.pure.pages import Group
from helmhold.releases.reader import ClusterReader

LISTING = (Path(__file__).parent / "fixtures" / "python-api-0.1.txt").read_text()
MODULES = {block.split()[0]: block.splitlines()[1:] for block in re.split(r"\n(?=\S)", LISTING.strip())}


def arguments(function):
    found, after_star = [], False
    for each in inspect.signature(function).parameters.values():
        if each.kind == each.KEYWORD_ONLY and not after_star:
            found.append("*")
        after_star |= each.kind in (each.KEYWORD_ONLY, each.VAR_POSITIONAL)
        stars = {each.VAR_POSITIONAL: "*", each.VAR_KEYWORD: "**"}.get(each.kind, "")
        found.append(stars + each.name + ("" if each.default is each.empty else "="))
    return found


@pytest.mark.parametrize("path", MODULES)
def test_each_name_imports_and_takes_its_arguments(path):
    module = importlib.import_module(path)
    assert module.__name__ == path
    for line in MODULES[path]:
        name, is_callable, released = line.strip().removesuffix(")").partition("(")
        owner, _, member = name.partition(".")
        found = getattr(module, owner)
        if member and member in getattr(found, "model_fields", ()):
            continue
        found = getattr(found, member) if member else found
        if is_callable:
            before, now = [each for each in released.split(", ") if each], arguments(found)
            assert len(now) >= len(before), name
            assert all(new in (old, f"{old}=") for old, new in zip(before, now, strict=False)), name
            assert all(new.endswith("=") or new.startswith("*") for new in now[len(before) :]), name


def test_the_table_has_only_released_modules():
    assert {f"helmhold.{old.partition(':')[0]}" for old in _released.ALIASES} <= set(MODULES)


def test_an_old_class_is_the_new_one_and_takes_its_old_keywords():
    from helmhold.stages.survey.releases import Site, Survey

    from helmhold.model.policy import Policy

    site = Site("prod", kube=None, records=None, policy=Policy())
    assert Survey is ClusterReader
    assert Survey(site=site).site is ClusterReader(cluster=site).cluster is site


def test_a_method_takes_its_old_keyword():
    from helmhold.rules import pages
    from helmhold.rules.news import hold_news

    from tests.support.builders import NOW, hold

    group, news = pages.Group(), hold_news("prod", hold(), NOW)
    group.take(news=news, now=NOW)
    assert isinstance(group, Group)
    assert group.page_of(news.key)


def test_a_patch_through_an_old_path_reaches_the_code_that_runs(monkeypatch):
    monkeypatch.setattr("helmhold.adapters.bus._RETRY_DELAYS", (7,))
    assert queues._RETRY_DELAYS == (7,)


def test_old_paths_import_first_in_a_new_process_and_with_a_star():
    program = (
        "from helmhold.rules.verdict import *; from helmhold.model.keys import SUMMARY; print(Action.HOLD, covers)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).startswith("hold <function covers")
