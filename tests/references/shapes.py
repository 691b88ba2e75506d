"""Run-time checks of the jaxtyping annotations on a package's functions.

Shapes and dtypes are checked, but not the array class, since JAX functions accept NumPy arrays.
jaxtyping's import hook evaluates annotations at definition time, which fails on forward references.
This uses `sys.monitoring`, which also leaves functions without array annotations at full speed.
"""

import ast
import atexit
import contextlib
import functools
import sys
import threading
import types
import typing
from pathlib import Path

import jaxtyping

TOOL_ID = 3


class _Calls(threading.local):
    def __init__(self):
        self.arguments = {}  # by frame id, since a function may rebind its parameters


_calls = _Calls()


@functools.cache
def _parse_annotations(file_name):
    """Returns the annotation nodes of each function in a file, by its first line number."""
    annotations = {}
    for node in ast.walk(ast.parse(Path(file_name).read_bytes())):
        if isinstance(node, ast.FunctionDef):
            parameters = [*node.args.posonlyargs, *node.args.args, *node.args.kwonlyargs]
            nodes = {parameter.arg: parameter.annotation for parameter in parameters}
            line_number = min(item.lineno for item in [node, *node.decorator_list])
            annotations[line_number, node.name] = nodes | {"return": node.returns}
    return annotations


def _find_array_type(annotation):
    """Returns the array type of `X`, `X | None` or an alias, for any array class, or None."""
    if isinstance(annotation, typing.TypeAliasType):
        return _find_array_type(annotation.__value__)
    if isinstance(annotation, types.UnionType):
        return next(filter(None, map(_find_array_type, annotation.__args__)), None)
    if isinstance(annotation, type) and issubclass(annotation, jaxtyping.AbstractArray):
        return annotation.dtype[typing.Any, annotation.dim_str]
    return None


def _evaluate_annotations(frame):
    code, array_types = frame.f_code, {}
    nodes = _parse_annotations(code.co_filename).get((code.co_firstlineno, code.co_name), {})
    for name, node in nodes.items():
        with contextlib.suppress(NameError):  # a type parameter, or an import for type checkers
            if node and (array_type := _find_array_type(eval(ast.unparse(node), frame.f_globals))):
                array_types[name] = array_type
    return array_types


def _validate(code, array_types, values):
    with jaxtyping.jaxtyped("context"):
        for name, value in values.items():
            if hasattr(value, "dtype") and not isinstance(value, array_types[name]):
                actual = {key: str(getattr(item, "shape", None)) for key, item in values.items()}
                raise AssertionError(
                    f"{code.co_filename}:{code.co_firstlineno}: {name} of {code.co_qualname} is "
                    f"not {array_types[name].__name__}; got {value.dtype}, and the shapes {actual}"
                )


def install_shape_checks(*directories):
    """Checks every later call of a function that is defined under one of `directories`."""
    prefixes, types_by_code = tuple(map(str, directories)), {}

    def check_arguments(code, _offset):
        frame = sys._getframe(1)
        if code not in types_by_code:
            if not (code.co_filename.startswith(prefixes) and code.co_filename.endswith(".py")):
                return sys.monitoring.DISABLE
            types_by_code[code] = _evaluate_annotations(frame)
            if "return" in types_by_code[code]:
                sys.monitoring.set_local_events(TOOL_ID, code, sys.monitoring.events.PY_RETURN)
        if not (array_types := types_by_code[code]):
            return sys.monitoring.DISABLE
        arguments = {name: frame.f_locals[name] for name in array_types if name != "return"}
        _validate(code, array_types, arguments)
        if "return" in array_types:
            _calls.arguments[id(frame)] = arguments
        return None

    def check_result(code, _offset, result):
        arguments = _calls.arguments.pop(id(sys._getframe(1)), {})
        _validate(code, types_by_code[code], arguments | {"return": result})

    sys.monitoring.use_tool_id(TOOL_ID, "shapes")
    sys.monitoring.register_callback(TOOL_ID, sys.monitoring.events.PY_START, check_arguments)
    sys.monitoring.register_callback(TOOL_ID, sys.monitoring.events.PY_RETURN, check_result)
    sys.monitoring.set_events(TOOL_ID, sys.monitoring.events.PY_START)
    atexit.register(sys.monitoring.free_tool_id, TOOL_ID)
