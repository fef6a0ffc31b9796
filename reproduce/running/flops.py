"""Arithmetic, counted in the graphs that the library traces."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from bcde_tf import ImageTask
from bcde_tf.methods import make_trainer
from bcde_tf.runtime import start_tensorflow
from reproduce.paper.cells import IMAGE_SHAPES, TRAINING_IMAGES
from reproduce.paper.recipes import RunSettings

if TYPE_CHECKING:
    import tensorflow as tf

    from bcde_tf.models.contract import Trainable
    from bcde_tf.training.step import Phase

ROWS = 2


def products(function: Callable[[], object]) -> list["tf.Operation"]:
    """Each matrix product and convolution that `function`'s result depends on."""
    import tensorflow as tf

    graph = tf.function(function, autograph=False).get_concrete_function().graph
    needed, stack = set(), [output.op for output in graph.outputs]
    while stack:
        if (op := stack.pop()) not in needed:
            needed.add(op)
            stack += [tensor.op for tensor in op.inputs]
    return [op for op in graph.get_operations() if op in needed and op.type.startswith(("MatMul", "Conv2D"))]


def step_products(phase: "Phase") -> list["tf.Operation"]:
    import tensorflow as tf

    from bcde_tf.models.distributions import no_noise

    batch = {name: tf.zeros([phase.settings.batch_size, *pool.shape]) for name, pool in phase.pools.items()}
    return products(lambda: phase.objective.gradients(batch, no_noise))


def evaluation_products(model: "Trainable", rows: int, samples: int) -> list["tf.Operation"]:
    from bcde_tf.models.distributions import stateless_noise

    parts, noise = model.parts, stateless_noise(0, 0, (samples,))
    batch = parts.observe({side: np.zeros([rows, space.size], np.float32) for side, space in parts.spaces.items()})
    return products(lambda: next(iter(model.terms(batch, noise, False).values())))


def total(found: list["tf.Operation"]) -> int:
    return sum(map(_flops, found))


def _flops(op: "tf.Operation") -> int:
    result = op.outputs[0].shape
    if op.type == "MatMul":
        return 2 * math.prod(result) * op.inputs[0].shape[0 if op.get_attr("transpose_a") else 1]
    # A convolution and its two gradients each use every weight once for each position of its output.
    kernel = result if op.type == "Conv2DBackpropFilter" else op.inputs[1].shape
    output = result if op.type == "Conv2D" else op.inputs[2].shape
    return 2 * math.prod(kernel) * math.prod(output[:-1])


def of_a_row(settings: RunSettings) -> dict[str, float]:
    """The FLOPs that each row of a batch adds to a step of each phase, and those of evaluating a pair."""
    start_tensorflow()
    source, method = settings["data"]["source"], settings["method"].replace("conditional", "pretrained")
    images = {name: np.zeros((ROWS, *IMAGE_SHAPES[source]), np.uint8) for name in ("labeled", "validation", "test")}
    images["unlabeled"] = images["labeled"][: ROWS * (settings["data"]["n_labeled"] < TRAINING_IMAGES[source])]
    data = ImageTask(images, settings["data"]["task"], None, {})
    pretraining = {"pretrain_epochs": 1} if method == "pretrained" else {}
    trainer = make_trainer(method, data, settings["model"], batch_size=ROWS, **pretraining)
    counts = {phase.name: total(step_products(phase)) for phase in trainer.phases}
    one, two = (total(evaluation_products(trainer.model, ROWS, samples)) for samples in (1, 2))
    return {name: n // ROWS for name, n in (counts | {"encoders": 2 * one - two, "decoders": two - one}).items()}
