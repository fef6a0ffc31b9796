import dataclasses
import shlex
import subprocess
import sys

import distributed
import psutil
from helpers import ENVIRONMENT, ROOT, python, wait_for, write_svhn

from reproduce.paper.cells import CELLS, FIGURES
from reproduce.running.records import Run, Shelf

SMOKE = ["-m", "reproduce", "table2", "--recipe=smoke", "--method=cvae", "--n-labeled=5000", "--threads=1"]


def results(folder):
    return [dataclasses.replace(r, provenance=r.provenance["threads"]) for r in Shelf(folder / "smoke").records]


def serial_results(folder):
    """Train two seeds in turn, of which the first fails."""
    broken = Run(folder, "smoke", CELLS["mnist-q1-5000-cvae"], 0).directory
    broken.mkdir(parents=True)
    (broken / "checkpoint.npz").write_text("damaged")
    result = python(*SMOKE, "--seed=0,3", f"--runs={folder}")
    assert result.returncode == 1
    assert all(said in result.stderr for said in ("Device: ", "Training mnist-q1-5000-cvae, seed 3"))
    assert "seed 0: FAILED: ValueError" in result.stderr
    assert result.stdout.index("Estimate for 2 runs") < result.stdout.index("test loss")
    table = (folder / "smoke/table2.md").read_text()
    assert "(n=1)" in table
    assert "these numbers mean nothing" in table
    assert len(python(*SMOKE, "--seed=0,3", f"--runs={folder}", "--dry-run").stdout.splitlines()) == 1
    return results(folder)


def test_a_failed_run_stops_no_other_and_a_cluster_that_loses_a_worker_gives_the_same_records(tmp_path):
    expected = serial_results(tmp_path / "serial")
    local = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_port": 0}
    with distributed.LocalCluster(n_workers=0, **local, scheduler_kwargs={"allowed_failures": 0}) as cluster:
        worker = ["-m", "distributed.cli.dask_worker", cluster.scheduler_address, "--host=127.0.0.1", "--nthreads=1"]
        worker += ["--no-nanny", "--no-dashboard"]
        driver = [*SMOKE, "--seed=1,2,3", f"--runs={tmp_path}", f"--scheduler={cluster.scheduler_address}"]
        waiting = subprocess.Popen([sys.executable, *driver], env=ENVIRONMENT, cwd=ROOT, stderr=subprocess.PIPE)
        said = waiting.stderr.readline()
        processes = [subprocess.Popen([sys.executable, *worker], env=ENVIRONMENT, cwd=ROOT) for _ in range(2)]
        processes.append(waiting)

        def training_worker():
            assert processes[2].poll() is None
            for process in processes[:2]:
                for child in psutil.Process(process.pid).children(recursive=True):
                    try:
                        if any(f.path.endswith("/lock") and "seed3" in f.path for f in child.open_files()):
                            return process
                    except psutil.Error:
                        continue
            return None

        try:
            wait_for(training_worker).kill()
            finished = {path: path.read_bytes() for path in tmp_path.glob("smoke/records/*.json")}
            assert len(finished) < 3
            assert processes[2].wait(300) == 0
        finally:
            for process in processes:
                process.kill()
                process.wait()
    assert said.startswith(b"Waiting for workers")
    assert all(path.read_bytes() == content for path, content in finished.items())
    assert len(list(tmp_path.glob("smoke/records/*"))) == 3
    assert len({record.test_loss for record in results(tmp_path)}) == 3
    assert "(n=3)" in (tmp_path / "smoke/table2.md").read_text()
    assert results(tmp_path)[2:] == expected


def test_dry_run_lists_replicates_in_turn_and_the_papers_methods_first(tmp_path):
    folder = tmp_path / "it's $HOME; here"
    command = ["make", "table2", "DRY_RUN=1", "REPLICATES=2", f"RUNS={folder}", f"RUN={sys.executable}", "READY="]
    output = subprocess.run([*command, "--no-print-directory"], cwd=ROOT, capture_output=True, text=True, check=True)
    commands = [shlex.split(line) for line in output.stdout.splitlines()]
    assert [words[7] for words in commands] == ["0"] * 20 + ["1"] * 20
    assert commands[0][3] == "mnist-q1-5000-conditional"
    assert all("-5000-" in words[3] for words in commands[:4])
    assert ["cvae" in words[3] for words in commands[:20]] == [False] * 16 + [True] * 4
    assert "Estimate for 40 runs" in output.stderr
    assert commands[0][-1] == str(folder)
    assert not folder.exists()


def test_missing_data_stand_ins_and_unknown_filters_are_refused(tmp_path):
    def error(*arguments):
        result = python("-m", "reproduce", *arguments, f"--data={tmp_path}", f"--runs={tmp_path}/runs")
        assert result.returncode == 1
        (line,) = result.stderr.splitlines()
        return line

    assert "put train_32x32.mat and test_32x32.mat" in error("table5")
    assert "has no METHOD=cvae" in error("table8", "--method=cvae")
    write_svhn(tmp_path)
    assert "only RECIPE=smoke runs on stand-in files" in error("table5")


def test_a_figure_trains_what_it_needs_and_stand_ins_are_marked(tmp_path):
    write_svhn(tmp_path)
    options = ["--recipe=smoke", "--method=conditional", "--seed=0", f"--data={tmp_path}", f"--runs={tmp_path}"]
    python("-m", "reproduce", "figure6", *options, check=True)
    assert (tmp_path / "smoke/figure6.png").stat().st_size > 10_000
    table = python("-m", "reproduce", "table5", "--n-labeled=10000", *options, check=True).stdout
    assert "STAND-IN DATA" in table
    assert "To train" not in table


def test_two_jobs_train_at_once_for_a_figure(tmp_path, capfd):
    command = [sys.executable, "-m", "reproduce", "figure5", "--recipe=smoke", "--jobs=2", f"--runs={tmp_path}"]
    with subprocess.Popen(command, env=ENVIRONMENT, cwd=ROOT) as process:
        wait_for(lambda: len(list(tmp_path.glob("smoke/models/*/checkpoint.npz"))) == 2 or process.poll() is not None)
        assert not list(tmp_path.glob("smoke/records/*")), "one run ended before the other began"
    assert process.returncode == 0
    said = capfd.readouterr().err
    assert all(f"{cell.name}, seed 0: training: step 12 of 12" in said for cell in FIGURES["figure5"])
    assert [record.cell for record in Shelf(tmp_path / "smoke").records] == [c.name for c in FIGURES["figure5"]]
    assert (tmp_path / "smoke/figure5.pdf").stat().st_size > 5000


def test_reuse_counts_the_published_records_and_the_plan_needs_no_tensorflow(tmp_path):
    table = ["-m", "reproduce", "table8", "--recipe=fast", "--seed=1,77", f"--runs={tmp_path}", "--dry-run"]
    assert [python(*table, *more).stdout.count("--seed 1 ") for more in ([], ["--reuse"])] == [6, 0]
    script = "import sys, reproduce.__main__ as m; m.runner.train_all = lambda *_: []; m.main(); print(*sys.modules)"
    said = python("-c", script, "table2", f"--runs={tmp_path}", check=True).stdout
    assert all(text in said for text in ("Estimate for 60 runs", "With RECIPE=fast", "results/README.md"))
    assert "tensorflow" not in said.split()
