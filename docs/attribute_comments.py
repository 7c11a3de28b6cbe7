"""Shows the `#:` comment above an attribute in the Python reference, as Sphinx would."""

from itertools import takewhile
from typing import Any

import griffe


class AttributeComments(griffe.Extension):
    def on_attribute_instance(self, *, attr: griffe.Attribute, **_: Any) -> None:
        if attr.docstring or not attr.lineno:
            return
        above = map(str.strip, reversed(attr.lines_collection[attr.filepath][: attr.lineno - 1]))
        comment = [line[2:].strip() for line in takewhile(lambda line: line[:2] == "#:", above)]
        if comment:
            attr.docstring = griffe.Docstring("\n".join(reversed(comment)), parent=attr)
