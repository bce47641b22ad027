import json
import os
import signal
import subprocess
import sys

import pytest

from hueproof.errors import InputError
from hueproof.files import write_text
from hueproof.outputs import MARK, output_file, output_folder


def write(folder, files, kind="audit", inputs=(), replace=True):
    with output_folder(folder, kind, inputs, replace=replace) as stage:
        for name, text in files.items():
            write_text(stage / name, text)


def contents(folder):
    paths = (path for path in folder.rglob("*") if path.is_file() and path.name != MARK)
    return {path.relative_to(folder).as_posix(): path.read_text() for path in paths}


def test_a_second_run_replaces_its_own_files_and_keeps_all_others(tmp_path):
    write(tmp_path, {"a.txt": "1", "deep/b.txt": "1"})
    (tmp_path / "notes.txt").write_text("mine")
    write(tmp_path, {"a.txt": "2"})
    assert contents(tmp_path) == {"a.txt": "2", "notes.txt": "mine"}


def test_a_folder_of_someone_else_is_refused(tmp_path):
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(InputError, match="not empty"):
        write(tmp_path, {"report.html": "ours"})
    assert contents(tmp_path) == {"report.html": "mine"}


@pytest.mark.parametrize(("name", "message"), [("a.txt", "changed by hand"), ("b.txt", "did not write")])
def test_a_file_that_the_user_made_or_changed_is_never_replaced(tmp_path, name, message):
    write(tmp_path, {"a.txt": "1"})
    (tmp_path / name).write_text("mine")
    before = contents(tmp_path)
    with pytest.raises(InputError, match=message):
        write(tmp_path, {"a.txt": "2", "b.txt": "2"})
    assert contents(tmp_path) == before


@pytest.mark.parametrize(("options", "message"), [({"kind": "drift"}, "`audit`"), ({"replace": False}, "never")])
def test_models_and_the_results_of_other_commands_are_kept(tmp_path, options, message):
    write(tmp_path, {"a.txt": "1"})
    with pytest.raises(InputError, match=message):
        write(tmp_path, {"a.txt": "2"}, **options)
    assert contents(tmp_path) == {"a.txt": "1"}


def test_an_input_is_kept_even_if_we_wrote_it_and_it_is_named_through_a_link(tmp_path):
    write(tmp_path / "out", {"a.txt": "1"})
    (tmp_path / "link").symlink_to(tmp_path / "out" / "a.txt")
    with pytest.raises(InputError, match="is an input"):
        write(tmp_path / "out", {"a.txt": "2"}, inputs=[None, "timm:resnet18", tmp_path / "link"])


def test_a_mark_cannot_claim_files_outside_its_folder(tmp_path):
    write(tmp_path / "out", {"a.txt": "1"})
    (tmp_path / "out" / MARK).write_text(json.dumps({"kind": "audit", "files": {"../mine.txt": [0]}}))
    with pytest.raises(InputError, match="damaged"):
        write(tmp_path / "out", {"a.txt": "2"})


def test_two_commands_cannot_share_a_folder(tmp_path):
    with output_folder(tmp_path, "harden"), pytest.raises(InputError, match="another command"):
        write(tmp_path, {"a.txt": "2"}, "harden")


def test_a_failure_leaves_no_trace(tmp_path):
    with pytest.raises(KeyboardInterrupt), output_folder(tmp_path / "new", "audit") as stage:
        write_text(stage / "a.txt", "1")
        raise KeyboardInterrupt
    assert not any(tmp_path.iterdir())


KILLED_WHILE_MOVING = """
import os, pathlib, signal, sys
from hueproof.outputs import output_folder

move = pathlib.Path.replace
pathlib.Path.replace = lambda path, to: os.kill(os.getpid(), signal.SIGKILL) if to.name == "b.json" else move(path, to)
with output_folder(sys.argv[1], "harden", replace=False) as stage:
    (stage / "a.txt").write_text("1")
    (stage / "b.json").write_text("1")
"""


@pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")
def test_a_command_that_was_killed_at_the_last_moment_can_run_again(tmp_path):
    assert subprocess.run([sys.executable, "-c", KILLED_WHILE_MOVING, tmp_path]).returncode == -signal.SIGKILL
    write(tmp_path, {"a.txt": "2", "b.json": "2"}, "harden", replace=False)
    assert contents(tmp_path) == {"a.txt": "2", "b.json": "2"}


def test_a_file_that_appears_during_the_work_is_kept(tmp_path):
    with pytest.raises(InputError, match="exists already"), output_file(tmp_path / "m.onnx") as temporary:
        temporary.write_text("ours")
        (tmp_path / "m.onnx").write_text("mine")
    assert contents(tmp_path) == {"m.onnx": "mine"}


def test_a_full_disk_names_the_file(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(InputError, match=r"report\.html: No space left"):
        write(tmp_path, {"report.html": "1"})
