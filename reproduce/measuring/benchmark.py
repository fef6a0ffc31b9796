"""Time each method's step, and the evaluation, against what the machine's matrix products allow.

Each case runs in a new process, on the 2-quadrant task with 5,000 pairs at the paper's sizes. The timings that are
compared take turns, and each ratio is the median over the turns, so that a machine whose speed drifts stays fair.
"""

import argparse
import concurrent.futures
import json
import multiprocessing
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import numpy as np

from bcde_tf import files
from bcde_tf.methods import make_trainer
from bcde_tf.runtime import start_tensorflow
from reproduce.markdown import markdown_grid
from reproduce.measuring.timed import peak_gb
from reproduce.paper import recipes
from reproduce.paper.cells import Cell
from reproduce.running import cost, flops, machine
from reproduce.running.train import load_data

if TYPE_CHECKING:
    import tensorflow as tf

    from bcde_tf.training.trainer import Trainer

FORMAT_VERSION = 1
CASES = {
    "conditional": "Conditional step",
    "pretrained": "Pre-training step",
    "hybrid": "Hybrid step",
    "hybrid_factored": "Hybrid + factored step",
    "evaluation": "100-sample loss of 1,000 pairs",
}
TURNS, STEPS_A_TURN, PAIRS = 7, 10, 1000


def alone(found: list["tf.Operation"], repeats: int) -> Callable[[], object]:
    """A compiled function that does these matrix products on operands of their own, and nothing else."""
    import tensorflow as tf

    operands = [[tf.Variable(tf.ones(tensor.shape)) for tensor in op.inputs] for op in found]
    transposes = [(op.get_attr("transpose_a"), op.get_attr("transpose_b")) for op in found]

    @tf.function(jit_compile=True, autograph=False)
    def multiply() -> list["tf.Tensor"]:
        return [tf.matmul(*pair, *flags) for pair, flags in zip(operands, transposes, strict=True)]

    return _repeated(lambda: multiply()[-1][0, 0], repeats)


def _repeated(work: Callable[[], "tf.Tensor"], repeats: int) -> Callable[[], object]:
    return lambda: [work().numpy() for _ in range(repeats)]


def measure(case: str) -> dict[str, float]:
    tf = start_tensorflow()
    method = "conditional" if case == "evaluation" else case
    settings = recipes.paper(Cell("mnist", "q2", 5000, method))
    data = load_data(settings, 0, None)

    def trainer(**changes: Any) -> "Trainer":
        return make_trainer(method, data, settings["model"], **settings["training"] | changes, verbose=False)

    work: dict[str, Callable[[], object]]
    result = {}
    if case == "evaluation":
        from bcde_tf.models.distributions import stateless_noise
        from bcde_tf.models.importance import MAX_ROWS, MAX_SAMPLES_A_PASS

        model, (x, y), units = trainer().model, (part[:PAIRS] for part in data.validation), 1
        work = {"xla": lambda: model.log_prob(x, y), "plain": lambda: model.log_prob(x, y, jit_compile=False)}
        result["compile_seconds"] = machine.seconds(work["xla"])
        model.log_prob(x[:1], y[:1])
        work |= {"row": lambda: model.log_prob(x[:1], y[:1]), "block": lambda: model.log_prob(x[:200], y[:200])}
        found = flops.evaluation_products(model, MAX_ROWS, MAX_SAMPLES_A_PASS)
        total = PAIRS * cost.row_flops(settings, 100)
        # Only the decoders' products repeat; the encoders' are a fiftieth of the whole, and are scaled in.
        found = [op for op in found if op.inputs[0].shape[0] > MAX_ROWS]
        repeats = round(total / flops.total(found))
        shape = tf.TensorShape([MAX_ROWS, settings["model"]["latent_size"]])
        noise = tf.function(lambda i: stateless_noise(0, i, (MAX_SAMPLES_A_PASS,), True)("z", shape), jit_compile=True)
        work["side"] = _repeated(
            lambda: noise(tf.constant(0))[0, 0, 0], 2 * PAIRS * 100 // MAX_ROWS // MAX_SAMPLES_A_PASS
        )
    else:
        with TemporaryDirectory() as directory:
            compiled = trainer(epochs=1, steps_per_epoch=500, directory=directory)
            phase, units, repeats = compiled.phases[0], STEPS_A_TURN, STEPS_A_TURN
            result["compile_seconds"] = machine.seconds(lambda: phase.run(0, 1))
            if case == "hybrid":
                result |= _whole_run(compiled)
                second = trainer().phases[0]
                result["second_compile_seconds"] = machine.seconds(lambda: second.run(0, 1))
        plain = trainer(jit_compile=False).phases[0]
        work = {"xla": lambda: phase.run(0, units), "plain": lambda: plain.run(0, units)}
        found = flops.step_products(phase)
        total = units * flops.total(found)
        gradients = {name: tf.Variable(tf.ones_like(v)) for name, v in plain.objective.variables.items()}
        update = tf.function(lambda: plain.optimizer.apply(gradients, tf.constant(9), 0.0), jit_compile=True)
        work["side"] = _repeated(update, units)
    work["products"] = alone(found, repeats)
    work["large"], large_flops = machine.large_product()
    matrix = np.ones((2048, 2048), np.float32)
    work["blas"] = lambda: matrix @ matrix
    _, *turns = ({name: _rested_seconds(each) for name, each in work.items()} for _ in range(1 + TURNS))
    for turn in turns:
        turn["floor"] = turn.pop("large") * total / large_flops
        turn["blas"] = min(turn["floor"], turn["blas"] * total / large_flops)
    result |= {f"{name}_ms": 1000 * statistics.median(turn[name] for turn in turns) / units for name in turns[0]}
    result |= {
        f"over_{name}": statistics.median(t["xla"] / t[name] for t in turns) for name in ("floor", "blas", "products")
    }
    result["side_share"] = statistics.median(turn["side"] / turn["xla"] for turn in turns)
    return result | {"gflop": total / units / 1e9}


def _rested_seconds(work: Callable[[], object]) -> float:
    """A library's threads spin for a while after its work, and would slow the next timing."""
    time.sleep(0.2)
    return machine.seconds(work)


def _whole_run(trainer: "Trainer") -> dict[str, float]:
    """Fit one epoch, with its validation and checkpoints, and see what is spent outside compiled calls."""
    for samples in (1, 100):
        trainer.model.log_prob(trainer.data.x[:1], trainer.data.y[:1], samples)
    inside: list[float] = []

    def timed(original: Callable[..., Any]) -> Any:
        def call(*arguments: Any, **options: Any) -> Any:
            started = time.perf_counter()
            value = original(*arguments, **options)
            np.asarray(value)  # waits for the device
            inside.append(time.perf_counter() - started)
            return value

        return call

    phase, untimed = trainer.phases[0], trainer.phases[0].compiled
    phase.compiled = {training: timed(program) for training, program in untimed.items()}
    trainer.model.log_prob = timed(trainer.model.log_prob)  # type: ignore[method-assign]
    whole = machine.seconds(trainer.fit)
    phase.compiled = untimed
    return {"outside_share": 1 - sum(inside) / whole, "peak_gb": peak_gb()}


def _provenance() -> dict[str, Any]:
    start_tensorflow()
    return machine.provenance()


def as_markdown(result: dict[str, Any]) -> str:
    cases, about = result["cases"], result["provenance"]

    def rows() -> Iterator[list[str]]:
        yield [
            "",
            "GFLOP",
            "XLA",
            "No XLA",
            "Floor",
            "÷ floor",
            "÷ best BLAS",
            "Products alone",
            "÷ products",
            "Compile",
        ]
        for name, case in cases.items():
            xla, plain, floor, own = (f"{case[f'{kind}_ms']:,.0f} ms" for kind in ("xla", "plain", "floor", "products"))
            ratios = f"{case['over_floor']:.2f}", f"{case['over_blas']:.2f}", own, f"{case['over_products']:.2f}"
            yield [CASES[name], f"{case['gflop']:.1f}", xla, plain, floor, *ratios, f"{case['compile_seconds']:.0f} s"]

    def profile() -> Iterator[list[str]]:
        yield ["Share of the time", "Floor", "Products beyond the floor", "Clips and Adam, or noise"]
        for name, case in cases.items():
            floor, own, side = 1 / case["over_floor"], 1 / case["over_products"], case["side_share"]
            yield [CASES[name], *(f"{share:.0%}" for share in (floor, own - floor, side))]

    hybrid, evaluation = cases["hybrid"], cases["evaluation"]
    others = [
        ["", "Measured"],
        ["The first step of a second hybrid model of one architecture", f"{hybrid['second_compile_seconds']:.1f} s"],
        ["`log_prob` of one row, ÷ that of 200 rows", f"{evaluation['row_ms'] / evaluation['block_ms']:.2f}"],
        ["A hybrid `fit()` of one epoch: time outside steps and validation", f"{hybrid['outside_share']:.1%}"],
        ["Its peak memory", f"{hybrid['peak_gb']:.2f} GB"],
    ]
    return (
        f"{markdown_grid(rows())}\n{markdown_grid(profile())}\n{markdown_grid(others)}\n"
        f"{about['device']}, {about['threads']} threads, TensorFlow {about['versions']['tensorflow']}. "
        f"The floor's rate was {1000 * hybrid['gflop'] / hybrid['floor_ms']:.0f} GFLOP/s beside the hybrid step.\n"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description="Time the steps and the evaluation.")
    parser.add_argument("--runs", type=files.as_path, default=Path("runs"), help="gets benchmark.json")
    path = parser.parse_args().runs / "benchmark.json"
    cases = {}
    with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        for case, label in CASES.items():
            print(f"Timing: {label}", file=sys.stderr)
            cases[case] = {name: round(value, 4) for name, value in pool.submit(measure, case).result().items()}
        result: dict[str, Any] = {
            "format_version": FORMAT_VERSION,
            "provenance": pool.submit(_provenance).result(),
            "cases": cases,
        }
    files.write_text(path, json.dumps(result, indent=1) + "\n")
    print(f"{as_markdown(result)}\nWrote {path}")


if __name__ == "__main__":
    main()
