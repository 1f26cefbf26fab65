"""A MkDocs hook for links that leave docs/, such as to an example or the changelog.

A git host follows them as they are. The site gets a page under repository/ for each file that is linked to.
"""

import os
import re
from pathlib import Path

from mkdocs.structure.files import File, InclusionLevel

_ROOT = Path(__file__).parents[2]
_DOCS = _ROOT / "docs"
_NOT_IN_NAV = InclusionLevel.NOT_IN_NAV
_LINK = re.compile(r"(?<=\]\()(?!\w+:)[^)#\s]+(?=[)#])")


def on_files(files, config):
    pages = [(each, Path(each.abs_src_path)) for each in files.documentation_pages() if each.abs_src_path]
    linked = set()
    while pages:
        file, source = pages.pop()
        targets = {link: (source.parent / link).resolve() for link in _LINK.findall(file.content_string)}
        targets = {link: path for link, path in targets.items() if path.is_file()}  # MkDocs reports the others.
        for path in {each for each in targets.values() if not each.is_relative_to(_DOCS)} - linked:
            linked.add(path)
            files.append(page := File.generated(config, _uri(path), content=_text(path), inclusion=_NOT_IN_NAV))
            pages += [(page, path)] * (path.suffix == ".md")
        moved = {link: os.path.relpath(_uri(path), Path(file.src_uri).parent) for link, path in targets.items()}
        if any(link != moved[link] for link in moved):
            file.content_string = _LINK.sub(
                lambda found, moved=moved: moved.get(found[0], found[0]), file.content_string
            )


def _uri(path):
    if path.is_relative_to(_DOCS):
        return str(path.relative_to(_DOCS))
    return f"repository/{path.relative_to(_ROOT)}".removesuffix(".md") + ".md"


def _text(path):
    text = path.read_text()
    return text if path.suffix == ".md" else f"# `{path.relative_to(_ROOT)}`\n\n````{path.suffix[1:]}\n{text}````\n"
