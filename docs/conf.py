"""Sphinx's settings for the manual: `make docs`."""

from sphinx.util.inspect import signature, stringify_signature

project = html_title = "torch_minddata"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme = "furo"
html_show_copyright = False
myst_heading_anchors = 3
default_role = "literal"
autodoc_member_order = "bysource"
autodoc_typehints = "none"
autodoc_inherit_docstrings = False
autodoc_default_options = {"exclude-members": "directory_names, label_column, length_column"}


def _arguments_of_init(app, kind, name, item, options, arguments, returned):
    """Sphinx would show those of a dataset's `__new__`, which takes anything."""
    if kind == "class" and arguments == "(*args, **kwargs)":
        return stringify_signature(signature(item.__init__, bound_method=True), show_annotation=False), None


def setup(app):
    app.connect("autodoc-process-signature", _arguments_of_init)
