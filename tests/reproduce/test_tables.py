import csv
import dataclasses
import json
import shutil
from pathlib import Path

import pytest
import tensorflow as tf
from helpers import ROOT, python

from bcde_tf.training.settings import Settings
from reproduce.paper import recipes
from reproduce.paper.cells import CELLS, TABLES
from reproduce.reporting import claims, report, tables
from reproduce.running import cost, flops
from reproduce.running.records import Record, Shelf


def record(cell, seed, loss, recipe="paper", finished="2026", **changes):
    about = {"device": "CPU", "threads": 1, "seconds": 1.0, "finished": finished}
    curves = {"validation": [[1, loss]]}
    made = Record(recipe, cell.name, seed, recipes.RECIPES[recipe](cell), 1, loss, loss, curves, False, about)
    return dataclasses.replace(made, **changes)


def rows(name, folder):
    return {
        (r["method"], r["column"]): r for r in csv.DictReader(tables.as_csv(TABLES[name], Shelf(folder)).splitlines())
    }


def test_means_errors_and_differences(tmp_path):
    folder, cells = tmp_path / "paper", TABLES["table8"].cells
    for column, losses in (("no_shift", (40, 46)), ("shift", (46, 54))):
        for seed, loss in enumerate(losses):
            record(cells["hybrid", column], seed, loss).write(folder)
    found = rows("table8", folder)
    assert list(found["hybrid", "no_shift"].values()) == ["hybrid", "no_shift", "43.0000", "3.0000", "2", "41.33"]
    assert list(found["hybrid", "delta"].values())[2:] == ["7.0000", "5.0000", "2", "1.20"]
    assert list(found["conditional", "shift"].values())[2:] == ["", "", "0", "42.99"]
    assert rows("table7", folder)["hybrid", "no_shift"] == found["hybrid", "no_shift"]
    assert "| Hybrid | 43.00 ± 3.00 (n=2) | not run | not run |" in tables.as_markdown(TABLES["table7"], Shelf(folder))
    assert tables.as_latex(TABLES["table8"], Shelf(folder)).isascii()


def test_other_settings_are_left_out_and_a_repeated_run_counts_once(tmp_path):
    folder, cell = tmp_path / "paper", TABLES["table2"].cells["hybrid", "5000"]
    record(cell, 0, 60).write(folder)
    record(cell, 0, 10, finished="2027").write(folder / "records/other-machine")
    record(cell, 1, 99, settings=recipes.fast(cell)).write(folder)
    assert list(rows("table2", folder)["hybrid", "5000"].values())[2:5] == ["60.0000", "", "1"]
    assert "other settings: 1" in tables.caption(TABLES["table2"], Shelf(folder))


@pytest.mark.parametrize(
    ("text", "cause"), [("{", "truncated"), ("{}", "no format version"), ('{"format_version": 2}', "newer")]
)
def test_a_bad_record_is_named(tmp_path, text, cause):
    (tmp_path / "bad.json").write_text(text)
    with pytest.raises(ValueError, match=f"bad.json.*{cause}"):
        Record.read(tmp_path / "bad.json")


@pytest.mark.parametrize(
    ("hybrid", "verdict"),
    [((60, 61), "Borne out where tested"), ((70, 71), "Not borne out"), ((64, 65), "Unresolved"), ((9,), "Unresolved")],
)
def test_claims_follow_the_records(tmp_path, hybrid, verdict):
    for method, losses in (("hybrid", hybrid), ("pretrained", (65, 65))):
        for seed, loss in enumerate(losses):
            record(TABLES["table2"].cells[method, "5000"], seed, loss).write(tmp_path / "paper")
    first, *others = claims.judge(Shelf(tmp_path / "paper")).values()
    assert first.startswith(f"{verdict}. Comparisons run: 1 of 6")
    assert not any(others)


@pytest.mark.parametrize(
    ("ends", "verdict"), [((9, 6), "Borne out"), ((9, 5), "Partly borne out"), ((5, 4), "Not borne out")]
)
def test_overfitting_is_a_rise_from_the_minimum(tmp_path, ends, verdict):
    cell = TABLES["table2"].cells["conditional", "5000"]
    for seed, end in enumerate(ends):
        record(cell, seed, 5, curves={"validation": [[1, 20], [2, 5], [3, end]]}).write(tmp_path / "paper")
    assert claims.judge(Shelf(tmp_path / "paper"))["Conditional training overfits"].startswith(verdict)


@pytest.mark.parametrize(
    ("other", "verdict", "margin"),
    [
        (45, "Borne out where tested", "4.00 ± 1.73, for"),
        (38, "Borne out where tested", "-3.00 ± 1.73, level"),
        (37, "Not borne out", "-4.00 ± 1.73, against"),
    ],
)
def test_the_papers_tie_strength_is_held_against_the_best_other(tmp_path, other, verdict, margin):
    for tie, losses in (("0.01", (40, 42)), ("1", (other,)), ("10", (50,))):
        for seed, loss in enumerate(losses):
            record(TABLES["sweep"].cells[f"tie_{tie}", "5000"], seed, loss).write(tmp_path / "paper")
    *_, found = claims.judge(Shelf(tmp_path / "paper")).values()
    assert found == f"{verdict}. Cells run: 3 of 21.\n    - 5,000 pairs, the best other (λ = 1) minus it: {margin}"


def test_a_cell_that_misses_the_paper_in_either_direction_says_so(tmp_path):
    for name, loss in (("table2", 71.26), ("table3", 51.03), ("table4", 24.12)):
        record(TABLES[name].cells["conditional", "5000"], 0, loss).write(tmp_path / "paper")
    lines = claims.agreement(Shelf(tmp_path / "paper")).splitlines()[2:]
    assert [line.split(" | ", 3)[3] for line in lines] == ["-0.40 | no |", "+0.20 | yes |", "+0.40 | no |"]


def test_agreement_has_one_line_for_each_cell_that_was_trained(tmp_path):
    for column in ("no_shift", "shift"):
        record(TABLES["table8"].cells["hybrid", column], 0, 42).write(tmp_path / "paper")
    lines = claims.agreement(Shelf(tmp_path / "paper")).splitlines()[2:]
    assert [line.split(" | ")[0] for line in lines] == ["| Table 8, No shift, Hybrid", "| Table 8, Shift, Hybrid"]


def test_smoke_and_stand_in_runs_are_never_published(tmp_path):
    cell = TABLES["table5"].cells["hybrid", "5000"]
    for made in (record(cell, 0, 1), record(cell, 1, 1, stand_in=True), record(cell, 0, 1, "smoke")):
        made.write(tmp_path / "runs" / made.recipe)
    report.publish(tmp_path / "runs", tmp_path / "results")
    assert [path.stem for path in (tmp_path / "results").rglob("*.json")] == [record(cell, 0, 1).name]


def test_committed_tables_and_quoted_figures_are_what_the_records_give(tmp_path):
    for folder in ("results", "docs"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    shutil.copy(ROOT / "README.md", tmp_path)
    script = (
        "import sys, pathlib, reproduce.reporting.report as r; r.report(pathlib.Path(sys.argv[1])); print(*sys.modules)"
    )
    assert "tensorflow" not in python("-c", script, tmp_path, check=True).stdout.split()
    for path in {*filter(Path.is_file, tmp_path.rglob("*"))} - {*tmp_path.rglob("*.png")}:
        assert path.read_bytes() == (ROOT / path.relative_to(tmp_path)).read_bytes(), "run `make report`"
    for recipe in report.PUBLISHED_RECIPES:
        shelf = Shelf(ROOT / "results" / recipe)
        assert not any(map(shelf.outdated, CELLS.values())), "a recipe has changed under its published records"


@pytest.mark.parametrize("recipe", recipes.RECIPES)
def test_recipes_pin_every_setting(recipe):
    fields = {field.name for field in dataclasses.fields(Settings)} - {"seed"}
    assert all(fields <= recipes.RECIPES[recipe](cell)["training"].keys() for cell in recipes.cells_of(recipe))


@pytest.mark.parametrize("recipe", [recipes.fast, recipes.quick])
def test_our_recipes_leave_the_data_the_test_and_all_of_the_model_but_its_width(recipe):
    for cell in CELLS.values():
        ours, theirs = recipe(cell), recipes.paper(cell)
        for settings in (ours, theirs):
            del settings["training"], settings["model"]["hidden_size"]
        assert ours == theirs


def test_the_best_recipe_keeps_the_data_and_the_test_and_says_that_its_model_is_ours(tmp_path):
    for cell in recipes.cells_of("best"):
        ours, theirs = recipes.best(cell), recipes.paper(cell)
        assert (ours["data"], ours["test"]) == (theirs["data"], theirs["test"])
    assert {cell.source for cell in recipes.cells_of("best")} == {"mnist", "svhn"}
    assert "The model is ours" in tables.as_markdown(TABLES["table2"], Shelf(tmp_path / "best"))
    with pytest.raises(ValueError, match="no settings for CelebA"):
        recipes.best(TABLES["table6"].cells["hybrid", "10000"])


def test_the_paper_recipe_takes_the_authors_steps():
    def steps(method, pairs):
        training = recipes.paper(TABLES["table3"].cells[method, pairs])["training"]
        pretraining = training.get("pretrain_epochs", 0) * training.get("pretrain_steps_per_epoch", 0)
        return pretraining, training["epochs"] * training["steps_per_epoch"]

    assert [steps("conditional", "5000"), steps("pretrained", "10000")] == [(0, 15_000), (75_000, 30_000)]
    assert steps("hybrid", "5000") == steps("hybrid_factored", "50000") == (0, 150_000)


@pytest.mark.parametrize(
    "cell", ["mnist-q1-5000-pretrained", "mnist-q2-50000-hybrid-tie0.01", "celeba-td-10000-hybrid_factored-tie0.01"]
)
def test_stored_flops_are_those_of_the_models_graph(cell):
    stored, settings = json.loads(cost.FILE.read_bytes()), recipes.smoke(CELLS[cell])
    assert stored[cost.architecture(settings)] == flops.of_a_row(settings), "run python -m reproduce.running.cost"
    assert stored.keys() == {cost.architecture(r(c)) for n, r in recipes.RECIPES.items() for c in recipes.cells_of(n)}


def test_flops_of_a_convolution_and_its_gradients():
    images, kernel = tf.Variable(tf.ones([5, 8, 8, 3])), tf.Variable(tf.ones([4, 4, 3, 7]))

    def step():
        with tf.GradientTape() as tape:
            loss = tf.nn.l2_loss(tf.nn.conv2d(images, kernel, 2, "SAME"))
        return tape.gradient(loss, [images, kernel])

    assert flops.total(flops.products(step)) == 3 * 2 * (5 * 4 * 4 * 7) * (4 * 4 * 3)


def test_a_new_architecture_is_counted_when_it_is_first_needed(tmp_path, monkeypatch):
    monkeypatch.setattr(cost, "FILE", tmp_path / "flops.json")
    monkeypatch.setattr(cost, "_known", dict)
    settings = recipes.smoke(CELLS["mnist-q1-50000-gsnn"])
    assert cost.counted(settings)["encoders"] == 2 * (196 * 16 + 16 * 16 + 16 * 8)
    assert cost.architecture(settings) in json.loads(cost.FILE.read_bytes())


def test_a_record_from_before_a_setting_counts_only_for_its_old_value(tmp_path):
    cell = TABLES["table2"].cells["hybrid", "5000"]
    old, other = recipes.paper(cell), recipes.paper(cell)
    del old["training"]["pair_weight"], old["model"]["whiten"]
    other["training"]["pair_weight"] = 3.0
    for seed, settings in enumerate([old, other, recipes.paper(cell)]):
        record(cell, seed, 60, settings=settings).write(tmp_path / "paper")
    assert [found.seed for found in Shelf(tmp_path / "paper").replicates(cell)] == [0, 2]
