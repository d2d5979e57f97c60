import gzip
import hashlib
import tarfile
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from banditlab.data.datasets import mnist
from banditlab.data.studies.babi import load_babi, parse_babi

STORY = "1 Mary got the milk.\n2 What is Mary carrying? \tmilk,apple\t1\n"
STORY += "3 John left.\n4 Who left?\tJohn\t3\n"


@pytest.mark.parametrize(
    ("encoding", "end"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r")]
)
def test_babi_stories_restart_and_leave_out_questions(encoding, end):
    questions = parse_babi(
        (STORY + "\n" + STORY.replace(" ", "\xa0")).replace("\n", end).encode(encoding), "f"
    )
    facts = ("mary", "got", "the", "milk"), ("john", "left")
    assert questions[1] == questions[3] == (facts, ("who", "left"), "john")
    assert (questions[2].story, questions[2].answer) == (facts[:1], "milk,apple")


@pytest.mark.parametrize(
    "line",
    [
        "Mary left.",
        "5 Where is Mary?",
        "5 Where is Mary? hall 1",
        "7 Mary left.",
        "5",
        "5 Who?\tx\ty",
    ],
)
def test_a_malformed_babi_line_is_placed(line):
    with pytest.raises(ValueError, match=r"qa1\.txt, line 5: expected"):
        parse_babi((STORY + line).encode(), "qa1.txt")


def test_babi_prefers_10k_in_a_folder_or_archive_and_says_what_is_missing(tmp_path, monkeypatch):
    root = tmp_path / "tasks"
    for name, copies in {
        "en/qa1_a_train": 1,
        "en/qa1_a_test": 1,
        "en-10k/qa1_a_train": 3,
        "hn/qa1_a_test": 5,
    }.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / f"{name}.txt").write_text(STORY * copies)
    with tarfile.open(tmp_path / "t.tar.gz", "w:gz") as archive:
        archive.add(root, "tasks")
    for source in (root, tmp_path / "t.tar.gz"):
        task = load_babi(source, [1])[1]
        assert (len(task.train), len(task.test)) == (6, 2)
    monkeypatch.delenv("BANDITLAB_DATA", raising=False)
    for source, message in [
        (root, r"no file qa2_\*_train"),
        (None, "babi/"),
        (root / "en/qa1_a_test.txt", "archive"),
    ]:
        with pytest.raises(ValueError, match=f"{message}.*BANDITLAB_DATA"):
            load_babi(source, [2])


def test_mnist_is_checked_and_cached(tmp_path, monkeypatch):
    files = {
        "t10k-images-idx3-ubyte": bytes(16) + bytes(range(8)),
        "t10k-labels-idx1-ubyte": bytes(8) + b"\7\2",
    }
    for mirror, tail in (("bad", b"x"), ("good", b"")):
        (tmp_path / mirror).mkdir()
        for name, content in files.items():
            (tmp_path / mirror / f"{name}.gz").write_bytes(gzip.compress(content + tail))
    server = ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)
    )
    threading.Thread(target=server.serve_forever, daemon=True).start()
    mirrors = [
        f"http://127.0.0.1:{server.server_port}/{name}/" for name in ("absent", "bad", "good")
    ]
    monkeypatch.setattr(
        mnist, "MD5", {name: hashlib.md5(data).hexdigest() for name, data in files.items()}
    )
    monkeypatch.delenv("BANDITLAB_DATA", raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(mnist, "MIRRORS", mirrors[:2])
    with pytest.raises(ValueError, match=r"checksum is wrong.*BANDITLAB_DATA"):
        mnist.load_mnist("t10k")
    for reachable in (mirrors, []):
        monkeypatch.setattr(mnist, "MIRRORS", reachable)
        images, digits = mnist.load_mnist("t10k")
        assert (images.tolist(), digits.tolist()) == ([[0, 1, 2, 3], [4, 5, 6, 7]], [7, 2])
    server.shutdown()
    server.server_close()
