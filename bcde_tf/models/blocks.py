"""A program for a block of rows whose shape is known, as a differentiable function of any number of rows."""

import concurrent.futures
import functools
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from bcde_tf.models.importance import FEW_ROWS

SEED = tf.TensorSpec([], tf.int64)
Program = Callable[..., tf.Tensor]
"""Takes a seed, the block's number and a block of each array. Each row of its result depends on that row alone."""


def answers_type(x: tf.Tensor) -> tf.DType:
    return tf.float64 if x.dtype == tf.float64 else tf.float32


class InBlocks:
    """Runs a program on blocks of `size` rows. The last block is padded, and very few rows get a small one.

    The gradient runs each block again, so its memory does not grow with the rows. XLA also needs that: what a loop
    keeps for its gradient cannot leave a compiled program.

    Args:
        like: Arrays with the types and the rows' shapes of those to come.
    """

    def __init__(self, program: Program, size: int, xla: bool, like: Sequence[tf.Tensor]) -> None:
        self._program, self._size, self._dtype = program, size, answers_type(like[0])
        self._of_a_block = tf.function(self._answers_of_a_block, jit_compile=xla, autograph=False)
        self._gradients_of_a_block = tf.function(self._backward, jit_compile=xla, autograph=False)
        self._gradients_of_all = tf.function(self._gradients, autograph=False)
        self._rows = [tf.TensorSpec([None, *array.shape[1:]], array.dtype) for array in like]
        self._of_all = _traced(tf.function(self._answers, autograph=False), SEED, self._rows)

    def __call__(self, seed: tf.Tensor, arrays: Sequence[tf.Tensor]) -> tf.Tensor:
        @tf.custom_gradient
        def differentiable(*arrays: tf.Tensor) -> Any:
            def gradient(upstream: tf.Tensor, variables: Sequence[tf.Variable] | None = None) -> Any:
                weights = list(variables or ())
                answers = tf.TensorSpec([None, *self._of_all.output_shapes[1:]], self._dtype)
                of_all = _traced(self._gradients_of_all, answers, SEED, self._rows, weights)
                found = of_all(tf.convert_to_tensor(upstream), seed, list(arrays), weights)
                of_reals, of_weights = tf.nest.map_structure(_without_a_gradient, found)
                of_arrays = [of_reals.pop(0) if array.dtype.is_floating else None for array in arrays]
                return (of_arrays, of_weights) if weights else of_arrays

            return self._of_all(seed, list(arrays)), gradient

        answers = differentiable(*arrays)
        answers.set_shape([arrays[0].shape[0], *answers.shape[1:]])
        return answers

    def _answers_of_a_block(self, seed: tf.Tensor, number: tf.Tensor, blocks: Sequence[tf.Tensor]) -> tf.Tensor:
        return tf.cast(self._program(seed, number, *blocks), self._dtype)

    def _backward(self, upstream: tf.Tensor, seed: tf.Tensor, number: tf.Tensor, blocks: Any, weights: Any) -> Any:
        with tf.GradientTape() as tape:
            tape.watch(_reals(blocks))
            answers = self._answers_of_a_block(seed, number, blocks)
        return tape.gradient(answers, (_reals(blocks), weights), upstream, tf.UnconnectedGradients.ZERO)

    def _answers(self, seed: tf.Tensor, arrays: Sequence[tf.Tensor]) -> tf.Tensor:
        count = tf.shape(arrays[0], tf.int64)[0]

        def block(rows: int, number: tf.Tensor) -> tf.Tensor:
            index, _ = _rows_of_block(number, rows, count)
            return self._of_a_block(seed, number, [tf.gather(array, index) for array in arrays])

        def few() -> tf.Tensor:
            return block(FEW_ROWS, tf.constant(0, tf.int64))

        def many() -> tf.Tensor:
            numbers, each = tf.range(-(-count // self._size)), functools.partial(block, self._size)
            blocks = tf.map_fn(each, numbers, fn_output_signature=self._dtype, parallel_iterations=1)
            return tf.reshape(blocks, [-1, *blocks.shape[2:]])

        return tf.stop_gradient(tf.cond(_is_few(count), few, many)[:count])

    def _gradients(self, upstream: tf.Tensor, seed: tf.Tensor, arrays: Any, weights: Any) -> Any:
        count = tf.shape(arrays[0], tf.int64)[0]

        def in_blocks_of(rows: int) -> Any:
            def add_block(number: tf.Tensor, of_reals: Any, of_weights: Any) -> Any:
                index, is_padding = _rows_of_block(number, rows, count)
                is_padding = tf.reshape(is_padding, [rows, *[1] * (upstream.shape.rank - 1)])
                own = tf.where(is_padding, tf.zeros([], upstream.dtype), tf.gather(upstream, index))
                blocks = [tf.gather(array, index) for array in arrays]
                new_of_reals, new_of_weights = self._gradients_of_a_block(own, seed, number, blocks, weights)
                of_reals = [
                    tf.tensor_scatter_nd_add(total, index[:, None], tf.convert_to_tensor(new))
                    for total, new in zip(of_reals, new_of_reals, strict=True)
                ]
                return number + 1, of_reals, list(map(tf.add, of_weights, new_of_weights))

            start = tf.constant(0, tf.int64), [*map(tf.zeros_like, _reals(arrays))], [*map(tf.zeros_like, weights)]
            return tf.while_loop(lambda number, *_: number * rows < count, add_block, start, parallel_iterations=1)[1:]

        found = tf.cond(_is_few(count), lambda: in_blocks_of(FEW_ROWS), lambda: in_blocks_of(self._size))
        return tf.nest.map_structure(tf.stop_gradient, found)


def _is_few(count: tf.Tensor) -> tf.Tensor:
    return (count > 0) & (count <= FEW_ROWS)


def _traced(function: Any, *specs: Any) -> Any:
    """In another thread, which the caller's tapes do not see. A persistent one would derive each loop for minutes."""
    with concurrent.futures.ThreadPoolExecutor(1) as thread:
        return thread.submit(function.get_concrete_function, *specs).result()


def _without_a_gradient(gradient: tf.Tensor) -> tf.Tensor:
    return tf.raw_ops.PreventGradient(input=gradient, message="model(x) has no second derivatives")


def _reals(arrays: Sequence[tf.Tensor]) -> list[tf.Tensor]:
    return [array for array in arrays if array.dtype.is_floating]


def _rows_of_block(number: tf.Tensor, rows: int, count: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Their numbers, and whether each is padding, which repeats the last row."""
    index = number * rows + tf.range(rows, dtype=tf.int64)
    return tf.minimum(index, count - 1), index >= count
