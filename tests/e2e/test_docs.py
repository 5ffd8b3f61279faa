"""The manual holds together: its links lead somewhere, its front page has every page, and its chart every job."""
import functools
import re
from urllib.parse import unquote, urlsplit
from xml.etree import ElementTree

import pytest
from prefix import SOURCE

markdown_it = pytest.importorskip("markdown_it", reason="markdown-it-py is not installed; run tools/setup.sh test")

DOCS = SOURCE / "docs"
PAGES = [SOURCE / "README.md", *sorted(DOCS.rglob("*.md"))]


@functools.cache
def runs_of_text(page):
    """Each heading, paragraph and table cell, after the tag that encloses it."""
    tokens = markdown_it.MarkdownIt().enable("table").parse(page.read_text())
    return [(before.tag, token) for before, token in zip(tokens, tokens[1:]) if token.type == "inline"]


def anchors_in(page):
    """As GitHub makes them from the headings."""
    anchors, seen = set(), []
    for tag, text in runs_of_text(page):
        if re.fullmatch(r"h\d", tag):
            name = re.sub(r"[^\w -]", "", "".join(part.content for part in text.children)).lower().replace(" ", "-")
            anchors.add(f"{name}-{seen.count(name)}" if name in seen else name)
            seen.append(name)
    return anchors


def relative_links_in(page):
    for _, text in runs_of_text(page):
        for part in text.children:
            link = part.attrs.get("href") or part.attrs.get("src")
            if link and not (url := urlsplit(link)).scheme:
                yield link, (page.parent / unquote(url.path)).resolve() if url.path else page, unquote(url.fragment)


def broken_links_in(page):
    return [link for link, target, anchor in relative_links_in(page)
            if not target.exists() or anchor and anchor not in anchors_in(target)]


def test_every_link_leads_somewhere():
    assert [f"{page.relative_to(SOURCE)}: {link}" for page in PAGES for link in broken_links_in(page)] == []


def test_broken_links_are_noticed(tmp_path):
    (tmp_path / "other.md").write_text("# `sea run`, again\n\n```\n# code\n```\n\n## Twice\n\n## Twice\n")
    (tmp_path / "page.md").write_text(
        "[a](other.md#sea-run-again) [b](other.md#twice-1) [c](https://example.org/x) `[d](quoted.md)`\n\n"
        "| [e](gone.md) | ![f](gone.png) |\n|---|---|\n| [g](other.md#code) | [h](#nowhere) |\n")
    assert broken_links_in(tmp_path / "page.md") == ["gone.md", "gone.png", "other.md#code", "#nowhere"]


def test_no_page_has_a_placeholder():
    assert [page.name for page in PAGES if "@@" in page.read_text()] == []


def test_front_page_lists_every_page():
    listed = {target for _, target, _ in relative_links_in(DOCS / "README.md")}
    assert set(DOCS.rglob("*.md")) - listed == {DOCS / "README.md"}


def test_troubleshooting_guide_quotes_messages_that_sea_has():
    code = re.sub(r'"\s+"', "", "".join(path.read_text() for path in (SOURCE / "userspace").rglob("*.cpp")))
    quoted = re.findall(r"^\| (`+)(.*?)\1[ ,]", (DOCS / "guides/did-not-help.md").read_text(), re.MULTILINE)
    # What varies is written as dots, and the code joins a message's clauses.
    phrases = {phrase.strip() for _, quote in quoted for phrase in re.split(r"\.\.\.|,", quote)}
    assert quoted and {phrase for phrase in phrases if phrase not in code} == set()


@pytest.mark.parametrize("heading", ["On the slow base", "Real programs"])
def test_chart_shows_every_job_in_the_table(heading):
    section = (DOCS / "performance.md").read_text().partition(f"# {heading}\n")[2].partition("\n#")[0]
    jobs = set(re.findall(r"^\| (.*?) \|", section, re.MULTILINE)) - {"Job"}
    drawn = {each.text for each in ElementTree.parse(DOCS / "speed.svg").iterfind(".//*[@class='job']")}
    assert jobs and jobs - drawn == set()
