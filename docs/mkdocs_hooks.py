"""Make the README the site's first page, and its table of contents the site's navigation."""

import re
from pathlib import Path

from mkdocs.structure.files import File

ROOT = Path(__file__).parents[1]
FROM_THE_ROOT = {
    "README.md": "index.md",
    "CHANGELOG.md": "changelog.md",
    "CONTRIBUTING.md": "contributing.md",
}
LINK = re.compile(r"\[([^]]*)\]\(([^)]*)\)")


def site_link(link):
    """A link that was written for the repository's root. One to any other file is only text."""
    text, path = link.groups()
    if path in FROM_THE_ROOT or path.startswith("docs/"):
        return f"[{text}]({FROM_THE_ROOT.get(path, path.removeprefix('docs/'))})"
    return link[0] if "://" in path else text


def read(name):
    return LINK.sub(site_link, (ROOT / name).read_text(encoding="utf-8"))


def on_config(config):
    contents = read("README.md").partition("\n## Manual\n")[2]
    sections = [
        {topic: [{title: page} for title, page in LINK.findall(pages)]}
        for topic, pages in re.findall(r"^\| (.+?) \| (\[.+) \|$", contents, re.MULTILINE)
    ]
    config.nav = [{"Home": "index.md"}, *sections]


def on_files(files, config):
    for name, page in FROM_THE_ROOT.items():
        files.append(File.generated(config, page, content=read(name)))
