"""Templates and Markdown for pages that need no network, and in which users' text stays text."""

from functools import cache
from html import escape
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from jinja2 import Environment, FileSystemLoader
from latex2mathml.converter import convert
from markdown_it import MarkdownIt
from markupsafe import Markup
from mdit_py_plugins.dollarmath import dollarmath_plugin

_MATHML_TAGS = "math mrow mi mo mn mtext mspace mfrac msqrt mroot msub msup msubsup munder mover"
_MATHML_TAGS += " munderover mtable mtr mtd mstyle mpadded mphantom menclose"
_MATHML_ATTRIBUTES = "display mathvariant stretchy fence form width linethickness displaystyle"


def render(template: str, **values: Any) -> str:
    return _environment().get_template(f"{template}.html.j2").render(**values)


def markdown(text: str) -> Markup:
    """With its maths as MathML. HTML, links and images are left as they were typed."""
    return Markup(_parser().render(text))


@cache
def _environment() -> Environment:
    templates = FileSystemLoader(Path(__file__).with_name("templates"))
    environment = Environment(loader=templates, autoescape=True, trim_blocks=True)
    environment.filters.update(markdown=markdown, number="{:g}".format)
    return environment


@cache
def _parser() -> MarkdownIt:
    parser = MarkdownIt("commonmark", {"html": False}).enable("table")
    parser.disable(["link", "image", "autolink", "reference"])
    parser.use(dollarmath_plugin, allow_labels=False, double_inline=True, allow_digits=False)
    for rule in ("math_inline", "math_inline_double", "math_block"):
        parser.add_render_rule(rule, _render_maths)
    return parser


def _render_maths(_renderer: Any, tokens: Any, index: int, *_: Any) -> str:
    """The converter copies some text through unescaped, so its result is parsed and filtered."""
    latex, inline = tokens[index].content, tokens[index].type == "math_inline"
    try:
        root = ElementTree.fromstring(convert(latex, display="inline" if inline else "block"))
    except Exception:  # Its errors have no common base.
        return f"<code>{escape(latex)}</code>"
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
        if element.tag not in _MATHML_TAGS.split():
            return f"<code>{escape(latex)}</code>"
        element.attrib = {k: v for k, v in element.items() if k in _MATHML_ATTRIBUTES.split()}
    return ElementTree.tostring(root, encoding="unicode", short_empty_elements=False)
