"""The documented snippets, as written, but with automatic runs cut to a few uncompiled steps."""

import re
import shlex
import shutil

import pytest
from helpers import ROOT, skip_compilation

import bcde_tf
from bcde_tf.cli.main import main
from bcde_tf.training import settings

PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "results").glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return "\n".join(re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL))


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name)
def test_snippets_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    skip_compilation(monkeypatch)
    shutil.copytree(ROOT / "docs/examples", "docs/examples")
    names = {}
    for language, code in re.findall(r"```(python|sh)\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL):
        if language == "python":
            exec(code, names)
        for line in re.findall("^bcde (.*)", code, re.MULTILINE):
            assert main(shlex.split(line, comments=True)) == 0


def test_the_reference_names_everything_public():
    text = (ROOT / "docs/api.md").read_text(encoding="utf-8")
    for name in bcde_tf.__all__:
        assert getattr(getattr(bcde_tf, name), "__name__", name) == name
        assert f"`{name}" in text
    assert all(f"`{name}`" in text for name in settings.Settings.__annotations__)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        path = page.parent / target if target else page
        assert path.exists()
        assert not anchor or f"# {anchor.replace('-', ' ')}\n" in path.read_text(encoding="utf-8").lower().translate(
            str.maketrans("", "", "`%,")
        )
