"""The manual's examples run, and its links lead somewhere."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
from support import ROOT
from support.bags import traffic, write_mcap
from support.clouds import blob, coloured
from support.splats import scene

import pccodec
from pccodec import cli

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("[bdf]*/*.md"))]


def commands(page):
    lines = re.findall(r"^(?:    |pip install \. && )?(pccodec [a-z]+ .*)$", _code_of(page), re.MULTILINE)
    return [shlex.split(command, comments=True)[1:] for line in lines for command in line.split(" && ")]


def _code_of(page):
    return "\n".join(
        fenced or indented
        for fenced, indented in re.findall(r"```sh\n((?s:.*?))```|^(    .*)$", page.read_text("utf-8"), re.MULTILINE)
    )


def python_blocks(page):
    return re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


@pytest.fixture
def readers_folder(tmp_path, monkeypatch):
    """The files that the examples suppose."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "examples", "examples")
    for folder in ("folder/chairs", "scans"):
        Path(folder).mkdir(parents=True)
    for seed, name in enumerate("abcdefgh"):
        pccodec.write(f"folder/chairs/{name}.ply", pccodec.PointCloud(blob(2048, seed)))
    pccodec.write("scans/b.ply", coloured(1000))
    write_mcap("drive.mcap", [("/points", *message[1:]) for message in traffic(frames=3)[::3]])
    pccodec.write("scene.ply", scene())
    pccodec.write("scan.ply", coloured(3000))
    Path("scan.vpc").write_bytes(pccodec.encode("scan.ply", max_error=0.05))


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)], ids=lambda page: page.name)
def test_commands(page, readers_folder):
    for name, *words in commands(page):
        if name == "train" or {"--weights", "--scheduler"} & set(words):  # these need minutes or a cluster
            assert cli.pccodec.commands[name].make_context(name, words).params
            continue
        words = [str(match) for word in words for match in (sorted(Path().glob(word)) if "*" in word else [word])]
        assert cli.run([name, *words]) == 0, (name, words)


@pytest.mark.parametrize("page", [page for page in PAGES if python_blocks(page)], ids=lambda page: page.name)
def test_python(page, readers_folder):
    shutil.copytree("folder/chairs", "frames")
    exec("\n".join(python_blocks(page)).replace("Limit(minutes=5)", "Limit(steps=1)"), {})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links(page):
    for target, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if heading:
            headings = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]
