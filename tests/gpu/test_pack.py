import json
import subprocess
import sys
import tarfile

from tests.gpu.support import ROOT


def test_the_pack_checks_its_results_without_taper(tmp_path):
    command = [
        sys.executable,
        "-m",
        "benchmarks.pack",
        tmp_path / "pack.tgz",
        "--only",
        "op-[lpd]*",
    ]
    subprocess.run(command, cwd=ROOT, check=True)
    with tarfile.open(tmp_path / "pack.tgz") as archive:
        archive.extractall(tmp_path, filter="data")
    folder = tmp_path / "taper-pack"
    (folder / "taper.py").write_text("raise ImportError")
    # It now expects what the program does not compute.
    cases = folder / "cases.py"
    cases.write_text(cases.read_text().replace("log_softmax(1)", "log_softmax(0)"))

    command = [sys.executable, "run.py", "--rounds", "1", "--json", "outcomes.json"]
    assert subprocess.run(command, cwd=folder).returncode == 1
    outcomes = json.loads((folder / "outcomes.json").read_text())
    assert [name for name, each in outcomes.items() if not each["passes"]] == ["op-dynamic"]
    assert len(outcomes) == 5
    assert all(each["taper"] > 0 for each in outcomes.values())
