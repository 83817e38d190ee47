"""An HTML page as Markdown."""

import re

from bs4 import BeautifulSoup
from markdownify import ATX, MarkdownConverter

_NOT_CONTENT = ["title", "script", "style", "noscript", "template", "svg", "iframe", "nav"]
_MARKDOWN = MarkdownConverter(
    heading_style=ATX,
    bullets="-",
    escape_asterisks=False,
    escape_underscores=False,
    table_infer_header=True,
    strip=["a", "img"],
)


def convert_html(html: bytes) -> tuple[dict[str, str], str]:
    """What the page declares about itself, under front matter's keys, and its text."""
    soup = BeautifulSoup(html.replace(b"\r\n", b"\n"), "html.parser")
    declared = {str(tag["name"]): str(tag["content"]) for tag in soup.select("meta[name][content]")}
    if title := soup.select_one("title:not(svg title)") or soup.select_one("h1"):
        declared["title"] = " ".join(title.get_text().split())
    if link := soup.select_one("link[rel~=canonical i][href]"):
        declared["url"] = str(link["href"])
    elif meta := soup.select_one('meta[property="og:url"][content]'):
        declared["url"] = str(meta["content"])
    for tag in soup.find_all(_NOT_CONTENT):
        tag.extract()
    text = _MARKDOWN.convert_soup(soup.select_one("main") or soup)
    return declared, re.sub(r"\n{3,}", "\n\n", text).strip() + "\n"
