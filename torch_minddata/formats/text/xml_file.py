"""XML files."""

import re
from pathlib import Path
from xml.etree import ElementTree

from ...storage.files import read_file
from .listings import wrap_parse_errors

_DECLARATION = re.compile(rb"""<\?xml[^>]*\sencoding\s*=\s*["']([\w.-]+)["']""")


def read_xml(path: Path) -> ElementTree.Element:
    contents = read_file(path)
    declaration = _DECLARATION.match(contents)
    with wrap_parse_errors(path, "XML in the encoding that it declares, or else in UTF-8"):
        # expat supports no multi-byte encoding other than UTF-8 and UTF-16.
        return ElementTree.fromstring(contents.decode(declaration[1].decode()) if declaration else contents)
