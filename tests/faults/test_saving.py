"""A full disk or a kill during any save leaves the old file whole."""

import json
import os
import shutil
import signal
import stat
import tempfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import bpnn
from bpnn.cli import main
from bpnn.support.files import replacing
from tests.faults.full_disk import room_for
from tests.stored.add_samples import generated_table
from tests.stored.samples import FOLDER

TRAIN = "train table.csv --target sag --hidden 2 --epochs 2 --test-fraction 0.2"
# Each writes the file that its last word names.
SAVES = [
    f"{TRAIN} --out new.bpnn",
    f"{TRAIN} --out /dev/null --report page.html",
    *(f"predict model.bpnn table.csv --out rows.{suffix}" for suffix in ("csv", "csv.gz", "xlsx")),
    *(f"export model.bpnn --out net.{suffix}" for suffix in ("onnx", "c", "py", "m", "xlsx", "tex")),
]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    generated_table().to_csv("table.csv", index=False)
    shutil.copy(FOLDER / "format-1/command_line.bpnn", "model.bpnn")
    return tmp_path


def status_of(command):
    with pytest.raises(SystemExit) as ended:
        main(command.split())
    return ended.value.code


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("command", SAVES, ids=lambda command: command.split()[-1])
def test_a_full_disk_gives_one_message_and_changes_nothing(folder, command, capsys, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    assert status_of(command) == 0
    before, name = contents(folder), command.split()[-1]
    for room in (0, len(before[name]) * 9 // 10):
        capsys.readouterr()
        with room_for(room):
            status = status_of(command)
        message = " ".join(capsys.readouterr().err.split())
        assert status == 2
        assert message.endswith(f"Cannot write {name}: File too large. The earlier file is unchanged.")
        assert contents(folder) == before


@pytest.mark.parametrize("path", sorted(FOLDER.glob("format-1/*.bpnn")), ids=lambda path: path.stem)
def test_every_kind_of_model_says_that_the_disk_is_full(path):
    with pytest.raises(bpnn.BpnnError, match="Cannot write /dev/full: No space left"):
        bpnn.load(path).save("/dev/full")


def test_a_death_in_mid_write_leaves_the_old_file(folder, run):
    saves = [*SAVES[:3], SAVES[-1]]  # a model, a report, predictions and an export
    names = [command.split()[-1] for command in saves]
    for name in names:
        (folder / name).write_text("old")
    before = contents(folder)
    script = """
        import glob, os, resource, signal, sys
        import bpnn.workflow.experiment, bpnn.reporting.page
        from bpnn.cli import main
        for command in sys.argv[1:]:
            if not (child := os.fork()):
                def die(*_):
                    if glob.glob(".*" + command.split()[-1]):  # not at a write to the kernel cache
                        os.kill(os.getpid(), signal.SIGKILL)
                signal.signal(signal.SIGXFSZ, die)
                sys.stdout = sys.stderr = open(os.devnull, "w")
                resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))
                main(command.split())
            print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    """
    assert run(script, *saves) == [str(-signal.SIGKILL)] * len(saves)
    after = contents(folder)
    assert len(after) == len(before) + len(saves) and {name: after[name] for name in before} == before
    assert all(name.startswith(".bpnn-") for name in after.keys() - before)


def test_kills_at_any_moment_leave_a_whole_model(tmp_path, start):
    script = """
        import itertools, bpnn
        net = bpnn.Network([700, 700, 1])
        for number in itertools.count():
            net.weights[0][:] = net.biases[1][:] = number
            net.save("net.bpnn")
            print(number)
    """
    for saves in range(1, 4):
        writers = [start(script) for _ in range(2)]
        for writer in writers:
            assert [writer.stdout.readline() for _ in range(saves)][-1] == f"{saves - 1}\n"
        for writer in writers:
            writer.kill()
            assert writer.wait() == -signal.SIGKILL
        net = bpnn.load(tmp_path / "net.bpnn")
        assert np.all(net.weights[0] == net.biases[1])


def test_a_living_writer_keeps_its_temporary_file(tmp_path, start):
    script = """
        from bpnn.support.files import replacing
        with replacing("notes.txt") as temporary:
            temporary.write_text("slow")
            input("ready\\n")
    """
    slow = start(script)
    assert slow.stdout.readline() == "ready\n"
    with replacing(tmp_path / "notes.txt") as temporary:
        temporary.write_text("quick")
    assert (tmp_path / "notes.txt").read_text() == "quick"
    slow.communicate("\n")
    assert slow.returncode == 0 and contents(tmp_path) == {"notes.txt": b"slow"}


def test_many_writers_of_one_name_never_mix(tmp_path):
    def write(number):
        with replacing(tmp_path / "shared.json", durable=False) as temporary:
            temporary.write_text(json.dumps([number] * 500))
            assert json.loads(temporary.read_text()) == [number] * 500
        return len(set(json.loads((tmp_path / "shared.json").read_text())))

    with ThreadPoolExecutor(6) as pool:
        assert set(pool.map(write, range(300))) == {1}
    assert list(contents(tmp_path)) == ["shared.json"]


def test_a_long_name_and_a_private_file(tmp_path):
    (path := tmp_path / ("网" * 82 + ".bpnn")).touch(0o600)
    bpnn.Network([1, 1]).save(path)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600 and bpnn.load(path).sizes == (1, 1)


def test_a_new_file_has_the_usual_permissions(tmp_path):
    before = os.umask(0o027)
    try:
        bpnn.Network([1, 1]).save(tmp_path / "net.bpnn")
    finally:
        os.umask(before)
    assert stat.S_IMODE((tmp_path / "net.bpnn").stat().st_mode) == 0o640
