"""A checksum of the source of a user's model, so that a run is not resumed after an edit."""

import ast
import contextlib
import dataclasses
import functools
import inspect
import logging
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

from situated_jax.io.checksums import compute_checksum
from situated_jax.settings import Settings

log = logging.getLogger(__name__)

PACKAGE = "situated_jax"
METHOD = "source"
_CONSTANT_TYPES = (bool, int, float, complex, str, bytes, type(None))
_MUTATING_METHODS = {"add", "append", "clear", "extend", "insert", "pop", "setdefault", "update"}


class Fingerprint(NamedTuple):
    """A checksum of code. It is comparable only to one with the same `method`.

    Attributes:
      method: `METHOD`, or the Python version whose bytecode release 0.4.0 hashed.
      checksum: SHA-256.
    """

    method: str
    checksum: str


def compute_fingerprint(model: object) -> Fingerprint:
    """Hashes a user's code, without its comments, docstrings and layout.

    Args:
      model: A function or class, or a tuple that contains some. The functions, classes and values
        that they refer to are included, unless they belong to this package or a library.

    Returns:
      The fingerprint.
    """
    lines = _SourceCollector(list_defining_modules(model)).iter_lines(model)
    return Fingerprint(METHOD, compute_checksum("\n".join(lines).encode(errors="replace")))


def list_defining_modules(model: object) -> set[str]:
    """Returns the modules that define `model`, or the callables in it if it is a tuple."""
    if isinstance(model, tuple):
        return {module for item in model for module in list_defining_modules(item)}
    if isinstance(model, functools.partial):
        return list_defining_modules(model.func)
    return {getattr(model, "__module__", None) or ""} if callable(model) else set()


def is_built_in(module_name: str) -> bool:
    """Returns whether a module belongs to this package."""
    return module_name.partition(".")[0] == PACKAGE


class _SourceCollector:
    """Follows references through the user's code.

    `root_modules` count as the user's wherever they are, as inside a clone of this package.
    """

    def __init__(self, root_modules: set[str]) -> None:
        self._root_modules = root_modules
        self._visited: dict[int, object] = {}  # it holds the objects, so that no id is reused

    def iter_lines(self, value: Any) -> Iterator[str]:
        """Yields the source or representation of `value` and of everything that it refers to."""
        if isinstance(value, _CONSTANT_TYPES):
            yield repr(value)
        elif isinstance(value, tuple):
            for item in value:
                yield from self.iter_lines(item)
        elif id(value) not in self._visited:
            self._visited[id(value)] = value
            yield from self._iter_object_lines(value)

    def _iter_object_lines(self, value: Any) -> Iterator[str]:
        children: Iterable[Any] = ()
        match value:
            case Settings() | ModuleType():
                pass  # config.json has the settings, and functions name a module's attributes
            case type():
                if self._is_user_module(value.__module__) and not issubclass(value, Settings):
                    children = *value.__bases__, *_list_members(value)
            case FunctionType() if self._is_user_module(value.__globals__.get("__name__", "")):
                nodes = _parse_function(value)
                yield from map(ast.unparse, nodes)
                children = (
                    value.__defaults__,
                    value.__kwdefaults__,
                    *self._resolve_names(value, nodes),
                )
            case functools.partial():
                children = value.func, value.args, value.keywords
            case MethodType():
                children = value.__func__, value.__self__
            case property():
                children = [value.fget]
            case _ if hasattr(value, "__wrapped__"):  # such as `jax.jit` and `classmethod`
                children = [value.__wrapped__]
            case _ if callable(value) and hasattr(value, "__name__"):  # a library's function
                yield str(value.__name__)
            case dict():
                children = value.items()
            case list():
                children = value
            case set() | frozenset():
                yield from sorted(self.iter_lines(tuple(value)))
            case _ if hasattr(value, "dtype") and hasattr(value, "shape"):
                is_numeric = getattr(value.dtype, "kind", "O") in "biufcV"  # unlike a PRNG key
                yield compute_checksum(value.tobytes()) if is_numeric else str(value)
            case _ if dataclasses.is_dataclass(value):
                fields = (getattr(value, field.name, None) for field in dataclasses.fields(value))
                children = type(value), *fields
            case _:
                children = [type(value)]
        yield from self.iter_lines(tuple(children))

    def _resolve_names(self, function: FunctionType, nodes: list[ast.AST]) -> Iterator[Any]:
        """Yields the global and nonlocal values that a function reads and does not modify."""
        descendants = [descendant for node in nodes for descendant in ast.walk(node)]
        names = dict.fromkeys(node.id for node in descendants if isinstance(node, ast.Name))
        attributes = sorted({node.attr for node in descendants if isinstance(node, ast.Attribute)})
        modified_names = set(map(_get_modified_name, descendants))
        scope = dict(function.__globals__)
        for name, cell in zip(
            function.__code__.co_freevars, function.__closure__ or (), strict=True
        ):
            with contextlib.suppress(ValueError):  # the variable is not yet assigned
                scope[name] = cell.cell_contents
        values = [scope[name] for name in names if name in scope and name not in modified_names]
        modules = set[ModuleType]()
        while values:
            value = values.pop()
            if not isinstance(value, ModuleType):
                yield value
            elif value not in modules and self._is_user_module(value.__name__):
                modules.add(value)
                values += [vars(value)[name] for name in attributes if name in vars(value)]

    def _is_user_module(self, name: str) -> bool:
        if name in self._root_modules or name == "__main__":
            return True
        file = getattr(sys.modules.get(name), "__file__", None)
        if file is None or is_built_in(name):
            return False
        is_installed = not {"site-packages", "dist-packages"}.isdisjoint(Path(file).parts)
        return not is_installed and not Path(file).is_relative_to(sysconfig.get_path("stdlib"))


def _list_members(cls: type) -> list[Any]:
    """Omits the private attributes and the methods that Python and libraries generate."""
    members = []
    for name, member in sorted(vars(cls).items()):
        code = getattr(inspect.unwrap(member), "__code__", None)
        is_generated = name.startswith("__annotate") or (code and code.co_filename == "<string>")
        if not is_generated and (code or not name.startswith("_")):
            members.append(member)
    return members


def _parse_function(function: FunctionType) -> list[ast.AST]:
    """Returns the function's syntax tree without docstrings; for a lambda, all on its line."""
    code = function.__code__
    try:
        tree = ast.parse("".join(inspect.findsource(code)[0]))
    except OSError, SyntaxError:
        tree = ast.parse("")
    nodes: list[ast.AST] = []
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.ClassDef) and ast.get_docstring(node):
            node.body = node.body[1:]
        if isinstance(node, ast.FunctionDef | ast.Lambda):
            first_line = [*getattr(node, "decorator_list", ()), node][0].lineno
            if (getattr(node, "name", "<lambda>"), first_line) == (
                code.co_name,
                code.co_firstlineno,
            ):
                nodes.append(node)
    if not nodes:
        log.warning("The source of %s is not available, so edits are not detected.", code.co_name)
    return nodes


def _get_modified_name(node: ast.AST) -> str | None:
    """Returns the variable that `node` binds or mutates, whose value is then not a constant."""
    match node:
        case ast.arg(arg=name) | ast.Name(id=name, ctx=ast.Store()):
            return name
        case ast.Subscript(value=ast.Name(id=name), ctx=ast.Store()):
            return name
        case ast.Expr(ast.Call(ast.Attribute(ast.Name(id=name), method))):
            return name if method in _MUTATING_METHODS else None
    return None
