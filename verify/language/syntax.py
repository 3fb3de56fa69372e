"""The syntax tree, and the words that are not plain names."""

from typing import TYPE_CHECKING, Any

from lark import Token, Tree

from verify.model.source import Span

if TYPE_CHECKING:

    class Node(Tree[Any]):
        """Which children are tokens and which are trees follows from the grammar's rule."""

        children: list[Any]

else:
    Node = Tree

RESERVED = frozenset(
    """target const param table assume fn layout kernel schedule prove refute threads grid registers shared global
    private generic view read write atomic async relaxed commit wait barrier warp_barrier let for in if else assert
    return break continue and or not true false""".split()
)

# Keywords that can also be names, but not labels: after an expression, either could come next.
SOFT = frozenset("size stages at align step of distinct ascending op order group repeat KiB MiB GiB".split())


def is_node(child: object, kind: str) -> bool:
    return isinstance(child, Tree) and child.data == kind


def span_of(node: Node | Token) -> Span:
    place: Any = node if isinstance(node, Token) else node.meta
    return Span(place.line, place.column, place.end_line, place.end_column)


def text_of(node: Node, text: str) -> str:
    """The node as written, on one line, without comments."""
    lines = text[node.meta.start_pos : node.meta.end_pos].split("\n")
    return " ".join(word for line in lines for word in line.partition("#")[0].split())
