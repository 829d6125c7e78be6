"""The file actions."""

import os

import pytest

pytest_plugins = ["dataplane_support"]

TREE = "mkdir -p a/z/deep; touch a-b a/f.py a/z/g.py a/z/deep/h.py .hidden; ln -s a link; ln -s dead dead"


@pytest.fixture
def unprivileged(isolation, require):
    require(isolation == "bubblewrap" or os.geteuid() != 0, "needs a guest that is not root")


def paths(result):
    return [entry["path"].removeprefix("./") for entry in result["entries"]]


def test_the_design_examples(py):
    written = py.call("file.write", path=f"{py.root}/ws/a.log", data="hello", binary=False)
    assert written == {
        "name": "a.log",
        "path": f"{py.root}/ws/a.log",
        "type": "file",
        "size": 5,
        "error": None,
    }
    assert py.call("file.read", path=written["path"], binary=False) == {"data": "hello", "error": None}

    py.sh("touch -d @1695441203.5 ws/a.log")
    entry = {key: written[key] for key in ("name", "path", "type", "size")}
    entry |= {"permissions": None, "modified_time": 1695441203.5}
    assert py.call("file.list", path=f"{py.root}/ws", depth=2) == {"entries": [entry], "error": None}

    py.sh("touch ws/tmp.log ws/other")
    found = py.call("file.search", path=f"{py.root}/ws", pattern="*.log", exclude_patterns=["tmp*"])
    assert found == {"entries": [entry], "scanned_entries": 3, "error": None}


def test_failures_keep_the_shape_of_their_action(either):
    either.sh("touch file; ln -s loop loop")
    list_code = {} if either.py else {"error_code": "NOT_A_DIRECTORY"}
    meant = {"name": "x", "type": "file"} if either.py else {"name": "", "type": ""}
    for action, args, shape in [
        ("file.read", {"path": "missing"}, {"data": None}),
        ("file.read", {"path": "nul\0"}, {"data": None}),
        ("file.write", {"path": "file/x", "data": ""}, {"path": "file/x", "size": 0, **meant}),
        ("file.list", {"path": "file"}, {"entries": [], **list_code}),
        ("file.search", {"path": "loop"}, {"entries": [], "error_code": "FILESYSTEM_ERROR"}),
    ]:
        status, body = either.answer(action, **args)
        assert body.pop("error")
        assert (status, body) == (200 if either.py else 400, shape)


def test_bytes_and_text_round_trip(either):
    for data in (bytes(range(256)), os.urandom(3_000_000), b"short", b""):
        assert either.call("file.write", path="f", data=data.hex().upper(), binary=True)["size"] == len(data)
        assert either.call("file.read", path="f", binary=True)["data"] == data.hex()
    text = '\ufeff中\r\n"\0😀'
    either.call("file.write", path="f", data=text)
    assert either.call("file.read", path="f")["data"] == text


def test_append_is_an_extension_of_py(py, execd):
    py.call("file.write", path="f", data="a", append=True)
    assert py.call("file.write", path="f", data="62", binary=True, append=True)["size"] == 2
    assert py.sh("cat f") == "ab"
    assert execd.invoke("file.write", path="f", data="a", append=False).status_code == 400


def test_a_write_is_in_place(either):
    either.sh("echo old-content > f; chmod 600 f; ln f hard; ln -s f link")
    assert either.call("file.write", path="link", data="new")["type"] == "symlink"
    assert either.sh("cat hard; stat -c %a f") == "new600\n"


def test_even_an_empty_write_moves_the_modification_time(py):
    py.sh("touch -d @1000 f")
    py.call("file.write", path="f", data="")
    assert py.call("file.stat", path="f")["modified_time"] > 1000


def test_a_listing_is_depth_first_and_describes_links_themselves(either):
    either.sh(TREE)
    listed = either.call("file.list", path=".", depth=2.0)
    assert paths(listed) == [".hidden", "a", "a/f.py", "a/z", "a-b", "dead", "link"]
    described = [(entry["type"], entry["permissions"]) for entry in listed["entries"]]
    expected = [("file", "644"), ("dir", "755")] * 2 + [("file", "644")] + [("symlink", "777")] * 2
    assert described == [(kind, None if either.py else mode) for kind, mode in expected]
    assert paths(either.call("file.list", path="link/")) == ["link/f.py", "link/z"]


def test_limits_are_clamped_or_refused(py, execd):
    py.sh(TREE)
    assert paths(py.call("file.list", path="a", depth=-3)) == ["a/f.py", "a/z"]
    assert len(paths(py.call("file.list", path="a", depth=1000))) == 5
    assert py.call("file.search", path="a", depth=0, max_results=0, timeout_ms=10**9)["scanned_entries"] == 2
    assert execd.invoke("file.list", path=".", depth=65).status_code == 400
    for limit in ("depth", "max_results", "max_entries", "timeout_ms"):
        status, body = execd.answer("file.search", path=".", **{limit: 0})
        assert (status, body["error_code"], body["entries"]) == (400, "INVALID_ARGUMENT", [])


def test_search(either):
    either.sh(TREE)
    everything = either.call("file.search", path=".")
    files = [".hidden", "a-b", "a/f.py", "a/z/deep/h.py", "a/z/g.py", "dead", "link"]
    assert paths(everything) == sorted(files + ([] if either.py else ["a", "a/z", "a/z/deep"]))
    assert everything["scanned_entries"] == 10
    assert paths(either.call("file.search", path="a", pattern="?.py", depth=2)) == ["a/f.py", "a/z/g.py"]
    assert paths(either.call("file.search", path="a", pattern="a/z/*.py")) == ["a/z/deep/h.py", "a/z/g.py"]
    unpruned = either.call("file.search", path="a", pattern="*.py", exclude_patterns=["z", "f*", "*/deep/*"])
    assert (paths(unpruned), unpruned["scanned_entries"]) == (["a/z/g.py"], 5)
    for root in ("missing", "a-b"):
        assert either.call("file.search", path=root) == {"entries": [], "scanned_entries": 0, "error": None}


def test_large_directories_and_the_limits_of_a_search(either):
    either.sh("seq 12000 | xargs touch; mkdir long; cd long; seq -f %0235g 1500 | xargs touch")
    assert len(either.call("file.list", path=".")["entries"]) == 12_001
    assert len(either.call("file.search", path=".", pattern="?", max_results=9)["entries"]) == 9
    for args, in_py, in_execd in [
        ({"pattern": "?", "max_results": 8}, 429, 429),
        ({"pattern": "0*", "max_results": 10_000}, 429, 429),
        ({"pattern": "none", "max_entries": 13_501}, 200, 200),
        ({"pattern": "none", "max_entries": 13_500}, 200, 429),
        ({"pattern": "*[!0-9]?", "exclude_patterns": ["*"], "timeout_ms": 1}, 200, 408),
    ]:
        status, body = either.answer("file.search", path=".", **args)
        assert (status, body["entries"]) == (in_py if either.py else in_execd, [])
        assert body.get("error_code") == {408: "DEADLINE_EXCEEDED", 429: "RESOURCE_EXHAUSTED"}.get(status)


@pytest.mark.usefixtures("unprivileged")
@pytest.mark.parametrize("action", ["file.list", "file.search"])
def test_an_unreadable_subdirectory(either, action):
    either.sh("mkdir locked; touch ok locked/inside; chmod 0 locked")
    status, body = either.answer(action, path=".", depth=2)
    if either.py:
        assert (status, paths(body)[-1], body["error"]) == (200, "ok", None)
    else:
        assert (status, body["error_code"]) == (400, "PERMISSION_DENIED")


def test_names_that_are_not_utf8_or_need_escaping(execd):
    execd.sh(r"""printf data > "$(printf 'a\377b')"; touch '中"\'""")
    for action, size in (("file.list", 0), ("file.search", 4)):
        entries = execd.call(action, path=".")["entries"]
        assert [(entry["name"], entry["size"]) for entry in entries] == [("a\ufffdb", size), ('中"\\', 0)]


def test_a_listing_goes_below_a_name_that_is_not_utf8(execd):
    execd.sh(r"""d=$(printf 'a\377'); mkdir -p "$d/sub"; echo data > "$d/sub/f"; touch a😀""")
    entries = execd.call("file.list", path=".", depth=3)["entries"]
    assert paths({"entries": entries}) == ["a😀", "a\ufffd", "a\ufffd/sub", "a\ufffd/sub/f"]
    assert {(entry["type"], entry["size"]) for entry in entries} == {("file", 0)}


def test_making_a_directory_with_and_without_its_parents(py):
    for path, recursive, status in [
        ("a/b", False, 400),
        ("a", False, 200),
        ("a", False, 200),
        ("y/.", True, 400),
        ("c/./d/../e//", True, 200),
    ]:
        assert py.invoke("file.mkdir", path=path, recursive=recursive).status_code == status, path
    assert py.sh("find * | sort").split() == ["a", "c", "c/d", "c/e"]


def test_a_tree_goes_whatever_its_modes_and_nothing_outside_it_changes(py):
    py.sh("mkdir -p out tree/ro/none; touch out/f tree/ro/f tree/ro/none/f; ln -s ../../out tree/ro/link")
    py.sh("ln -s out link; chmod 0 tree/ro/none; chmod 500 out tree/ro tree")
    assert [py.invoke("file.remove", path=path).status_code for path in ("link/", "out/.", "tree/..")] == [
        400
    ] * 3
    py.call("file.remove", path="tree")
    assert py.sh("ls . out; stat -c %a out").split() == [".:", "link", "out", "out:", "f", "500"]


def test_a_tree_of_any_depth_is_made_and_removed(py):
    deep = "a/" * 1500
    py.call("file.mkdir", path=deep)
    py.call("file.write", path=f"b/{deep}f", data="")
    py.call("file.rename", old_path="b", new_path=f"{deep}b")  # Now past the longest path.
    py.call("file.remove", path="a")
    assert py.sh("ls") == ""


def test_make_stat_rename_and_remove(either):
    assert [either.call("file.make_dir", path="d/e")["created"] for _ in range(2)] == [True, False]
    assert either.call("file.stat", path="d/e/")["name"] == "e"
    moved = either.call("file.rename", old_path="d", new_path="moved")
    assert moved == either.call("file.info", path="moved")
    assert (moved["type"], moved["permissions"]) == ("dir", "755")
    either.sh("ln -s moved link; ln -s missing dead")
    assert not either.exists("dead")
    either.call("file.remove", path="link")
    assert either.exists("moved/e")
    either.call("file.remove", path="moved")
    for action in ("file.remove", "file.stat"):
        status, body = either.answer(action, path="moved")
        assert (status, list(body)) == (400, ["error"])


def test_chunks(either):
    either.call("file.write", path="f", data="old content")
    either.call("file.write_chunk", path="f", data="01")
    written = either.call("file.upload.chunk", path="f", data="FF", offset=3)
    assert written == {"path": "f", "offset": 3, "bytes_written": 1, "error": None}
    chunks = [either.call("file.read_chunk", path="f", offset=offset, limit=2) for offset in (0, 2, 9)]
    assert [(chunk["data"], chunk["eof"]) for chunk in chunks] == [
        ("0100", False),
        ("00ff", True),
        ("", True),
    ]


def test_a_working_directory_that_was_replaced_is_found_again(py):
    py.sh(f"cd /; rm -r {py.root}; mkdir {py.root}; echo new > {py.root}/f")
    assert py.call("file.read", path="f")["data"] == py.sh("cat f") == "new\n"


@pytest.mark.usefixtures("bubblewrap")
def test_a_working_directory_that_is_in_ruins_at_a_restart_is_repaired(py):
    py.sh("cd /; rmdir /workspace; touch /workspace")
    assert [py.operate(operation).status_code for operation in ("pause", "reload")] == [200, 200]
    assert py.call("file.list", path=".") == {"entries": [], "error": None}
    assert py.sh("pwd") == "/workspace\n"


def test_a_directory_of_an_image_can_be_renamed(confined, registry):
    with confined.create(image=registry.tiny) as sandbox:
        assert sandbox.call("file.rename", old_path="old", new_path="/moved")["type"] == "dir"
        assert sandbox.invoke("file.rename", old_path="/moved", new_path="/dev/shm/moved").status_code == 400
        assert sandbox.sh("cat /moved/page; test ! -e old") == "of the image\n"


def test_a_search_finds_all_whatever_a_directorys_link_count_says(py):
    py.sh("mkdir -p a/leaf b/c/d; touch a/leaf/x b/c/d/x; ln -s a/leaf link")
    assert paths(py.call("file.search", path=".", pattern="x")) == ["a/leaf/x", "b/c/d/x"]
    found = py.call("file.search", path="/proc/self/task", pattern="limits", depth=2)
    assert found["entries"]
