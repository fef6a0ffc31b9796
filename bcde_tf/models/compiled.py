"""Traced and compiled programs, shared by all models of one architecture.

Tracing and compiling a step takes longer than many runs of a small model, and TensorFlow never frees the result. A
graph reads its variables through arguments, so another model can run it by passing its own.
"""

import contextlib
import contextvars
import threading
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import Any, NamedTuple

import tensorflow as tf


class _Program(NamedTuple):
    """A graph, and what it reads beyond its arguments: the names of variables, and other tensors as they are."""

    graph: Any
    captures: list[str | tf.Tensor]


_shared: dict[Hashable, _Program] = {}
_tracing = threading.RLock()
_in_one_thread = contextvars.ContextVar("in_one_thread", default=False)


@contextlib.contextmanager
def in_one_thread() -> Iterator[None]:
    """For small programs without XLA on a CPU, where handing operations to other threads would double their cost.

    That executor cannot run the loops of a program that was traced for the usual one.
    """
    token = _in_one_thread.set(True)
    try:
        with tf.experimental.function_executor_type("SINGLE_THREADED_EXECUTOR"):
            yield
    finally:
        _in_one_thread.reset(token)


@contextlib.contextmanager
def memory_errors() -> Iterator[None]:
    """TensorFlow's own error is no `MemoryError`, and runs to pages."""
    try:
        yield
    except tf.errors.ResourceExhaustedError:
        raise MemoryError(
            "the device has too little memory: lower batch_size or hidden_size, or use smaller examples"
        ) from None


class Compiled:
    """`tf.function(function)`, for arguments that are nests of arrays.

    Args:
        variables: All that `function` uses, under names that mean the same in every model.
        key: Equal for functions that differ only in their variables. None keeps the program private.
    """

    def __init__(
        self, function: Callable[..., Any], variables: Mapping[str, tf.Variable], key: Hashable, jit_compile: bool
    ) -> None:
        self._function, self._variables, self._key, self._jit_compile = function, variables, key, jit_compile
        # A program cannot read the variables of another device, so it runs on theirs wherever it is called.
        self._device = next(iter(variables.values())).device
        self._programs: dict[Hashable, tuple[Any, list[tf.Tensor]]] = {}

    def __call__(self, *arguments: Any) -> Any:
        arguments = tf.nest.map_structure(tf.convert_to_tensor, arguments)
        if tf.config.functions_run_eagerly():
            return self._function(*arguments)
        signature = repr(tf.nest.map_structure(tf.TensorSpec.from_tensor, arguments))
        if signature not in self._programs:
            with _tracing:
                store = {} if self._key is None else _shared
                key = self._key, self._jit_compile, _in_one_thread.get(), signature
                graph, captures = store[key] = store.get(key) or self._trace(arguments)
            handles = [self._variables[c].handle if isinstance(c, str) else c for c in captures]
            # Checking them at every call would take longer than a small model's step.
            self._programs[signature] = graph, graph.function_type.unpack_captures(handles)
        graph, handles = self._programs[signature]
        with memory_errors(), tf.device(self._device):
            inputs = graph.function_type.unpack_inputs(graph.function_type.bind(*arguments))
            return graph.call_preflattened(inputs + handles)

    def _trace(self, arguments: Any) -> _Program:
        function = tf.function(self._function, jit_compile=self._jit_compile, autograph=False)
        concrete = function.get_concrete_function(*arguments)
        names = {id(variable.handle): name for name, variable in self._variables.items()}
        return _Program(concrete.inference_fn, [names.get(id(tensor), tensor) for tensor in concrete.captured_inputs])
