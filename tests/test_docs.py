"""A page's Python blocks and `bpnn` commands run, in order, in an empty folder, and its links work.

A diff block edits a copy of the source, on which the rest of its page then runs.
"""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("README*.md")), *sorted((ROOT / "docs").glob("*.md"))]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def run_python(*arguments):
    result = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
    assert result.returncode == 0, f"{arguments}\n{result.stderr}"


def apply_diff(diff, folder):
    """Hunks have no line numbers, which would go stale; their old lines must occur once."""
    for name, hunks in re.findall(r"^\+\+\+ (.*)\n((?:(?!\+\+\+ ).*\n)*)", diff, re.MULTILINE):
        path = folder / name
        text = path.read_text("utf-8") if path.exists() else ""
        for hunk in hunks.split("@@\n"):
            lines = hunk.splitlines(keepends=True)
            old, new = ("".join(line[1:] for line in lines if line[0] != other) for other in "+-")
            assert text.count(old) == 1, f"{name} does not have this once:\n{old}"
            text = text.replace(old, new)
        path.write_text(text, "utf-8")


def prose(page):
    return FENCE.sub("", page.read_text("utf-8"))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).replace(" ", "-").lower() for heading in headings}


@each_page
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    namespace, edited = {}, tmp_path / "src"
    for language, code in FENCE.findall(page.read_text("utf-8")):
        if language == "diff":
            if not edited.exists():
                shutil.copytree(ROOT / "src", edited)
                monkeypatch.setenv("PYTHONPATH", str(edited))
            apply_diff(code, tmp_path)
        elif language == "python" and edited.exists():
            run_python("-c", code)
        elif language == "python":
            exec(compile(code, page.name, "exec"), namespace)
        elif language == "sh":
            for command in re.findall(r"(?:^|&& )(bpnn .*)", code.replace("\\\n", ""), re.MULTILINE):
                run_python("-m", *shlex.split(command, comments=True))


@each_page
def test_links_lead_to_files_and_headings(page):
    broken = []
    for name, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]*))?\)", prose(page)):
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"{name}#{anchor}")
    assert broken == []
