import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import softhier
from softhier.cache import cached
from softhier.toolchain import find_compiler

import programs
from helpers import original


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("SOFTHIER_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def entries(root):
    return [path for path in root.rglob("*") if path.is_file()]


def is_kept(key):
    builds = []
    assert cached([key], lambda: builds.append(key) or 1000 * key.encode()) == 1000 * key.encode()
    return not builds


DAMAGE = {
    "missing": Path.unlink,
    "empty": lambda path: os.truncate(path, 0),
    "truncated": lambda path: os.truncate(path, path.stat().st_size // 2),
    "flipped": lambda path: path.write_bytes(path.read_bytes()[:-1] + b"?"),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_entry_is_built_again(damage, root):
    assert [is_kept("a"), is_kept("a")] == [False, True]
    DAMAGE[damage](*entries(root))
    assert [is_kept("a"), is_kept("a")] == [False, True]


@pytest.mark.thorough
def test_both_back_ends_survive_a_truncated_cache_and_a_launcher_before_the_compiler(root, monkeypatch):
    monkeypatch.setenv("CXX", "env c++")
    a, c = np.ones((4, 4), np.float32), np.zeros((4, 4), np.float32)
    kernel = softhier.compile(programs.matmul)
    for _ in range(2):
        kernel(a, a, c)
        assert (c == 4).all()
        assert softhier.verify(original(programs.matmul), kernel) < 1e-5
        for path in entries(root):
            DAMAGE["truncated"](path)


def test_the_least_recently_used_go_first_and_points_stay(root, monkeypatch):
    monkeypatch.setenv("SOFTHIER_CACHE_BYTES", "3.5 KiB")
    (root / "points").mkdir(parents=True)
    (point := root / "points" / f"{64 * 'a'}.json").write_text(9000 * " ")
    for key in "abcad":
        for path in entries(root):  # The clock of a file system may be coarse.
            os.utime(path, (0, path.stat().st_mtime - 1))
        is_kept(key)
    assert [is_kept(key) for key in "acdb"] == [True, True, True, False]
    assert (point.exists(), len(entries(root))) == (True, 4)


@pytest.mark.parametrize("change", ['[ "$1" = --version ] && echo 99', 'set -- "$@" -DANOTHER_PROCESSOR'])
def test_the_key_has_the_compilers_version_and_the_processors_features(change, monkeypatch):
    def identity(name, line):
        Path(name).write_text(f'#!/bin/sh\n{line}\nexec {shutil.which("cc")} "$@"\n')
        Path(name).chmod(0o755)
        monkeypatch.setenv("CC", f"./{name}")
        return find_compiler("C").identity.replace(name, "")

    assert identity("first_cc", "") == identity("second_cc", "") != identity("third_cc", change)


def test_another_users_entries_are_never_run(root, monkeypatch):
    is_kept("a")
    monkeypatch.setattr(os, "getuid", lambda uid=os.getuid(): uid + 1)  # noqa: B008
    with pytest.raises(softhier.SoftHierError, match=r"belongs to another user.*set SOFTHIER_CACHE"):
        is_kept("a")


@pytest.mark.parametrize(("variable", "value"), [("SOFTHIER_CACHE_BYTES", "much"), ("SOFTHIER_CACHE", "/dev/null/x")])
def test_a_bad_setting_is_named(variable, value, monkeypatch):
    monkeypatch.setenv(variable, value)
    with pytest.raises(softhier.SoftHierError, match=variable):
        is_kept("a")
