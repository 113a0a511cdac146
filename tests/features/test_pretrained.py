import gzip
import io
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest

from pycbf.errors import CbfError
from pycbf.features.encoder import ItemError
from pycbf.features.pretrained import endpoint
from tests.features.helpers import MemoryCache, fit, similarities, unit

KEY = "key-for-this-test"
GLOVE = b"Cat 1 0\ndog 0 2\ncat 9 9\n"
BINARY = b"2 2\nCat " + np.float32([1, 0]).tobytes() + b"\ndog " + np.float32([0, 2]).tobytes()


class Embeddings(BaseHTTPRequestHandler):
    """Answers [length, 1] for each text, last text first, after the server's scripted failures."""

    def do_POST(self):
        texts = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["input"]
        status = self.server.failures.pop() if self.server.failures else 400 if "refused" in texts else 200
        data = [{"index": index, "embedding": [len(text), 1]} for index, text in enumerate(texts)]
        if status == 200:
            self.server.batches.append(texts)
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps({"seen": self.headers["Authorization"], "data": data[::-1]}).encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(monkeypatch):
    pytest.importorskip("requests", reason="needs the endpoint extra")
    with HTTPServer(("127.0.0.1", 0), Embeddings) as server:
        server.batches, server.failures = [], []
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("PYCBF_EMBEDDING_URL", f"http://127.0.0.1:{server.server_port}/v1")
        monkeypatch.setenv("PYCBF_EMBEDDING_KEY", KEY)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(endpoint, "BACKOFF_SECONDS", 0)
        yield server
        server.shutdown()


@pytest.fixture
def folder(tmp_path, monkeypatch):
    folder = tmp_path / "allowed"
    folder.mkdir()
    monkeypatch.setenv("PYCBF_MODEL_PATH", str(folder))
    monkeypatch.setenv("PYCBF_IMAGE_PATH", str(folder))
    return folder


def test_an_endpoint_is_asked_in_batches_and_again_after_a_rate_limit(server):
    server.failures += [503, 429]
    vectors = fit(["x" * length for length in range(1, 101)], "embedding", model="api:m")[1]
    assert [len(batch) for batch in server.batches] == [64, 36]
    assert vectors.dense == pytest.approx(unit([[length, 1] for length in range(1, 101)]), abs=1e-6)


def test_only_changed_text_is_encoded_again_until_the_model_changes(server):
    cache = MemoryCache()
    for texts, model in [
        (["a", "b", "a", None], "m"),
        (["a", "b"], "m"),
        (["a", "c"], "m"),
        (["a", "c"], "n"),
    ]:
        fit(texts, "embedding", cache=cache, model=f"api:{model}")
    assert server.batches == [["a", "b"], ["c"], ["a", "c"]]


def test_a_text_that_the_endpoint_refuses_names_its_item(server):
    with pytest.raises(ItemError, match="item 102"):
        fit(["a", "b", "refused", "c"], "embedding", model="api:m")


def test_the_key_is_sent_but_never_shown(server):
    server.failures.append(401)
    with pytest.raises(CbfError, match=r"401.*Bearer \*\*\*") as caught:
        fit(["a"], "embedding", model="api:m")
    assert KEY not in str(caught.value)


@pytest.mark.parametrize(
    ("name", "content"),
    [("a.txt", GLOVE), ("a.vec", b"2 2\ncat 1 0 \r\ndog 0 2 \r\n"), ("a.bin.gz", gzip.compress(BINARY))],
    ids=["glove", "fasttext", "word2vec"],
)
def test_word_vectors_are_averaged(folder, name, content):
    (folder / name).write_bytes(content)
    vectors = fit(["cat, cat, cat and dog", "unknown"], "embedding", model=name)[1]
    assert vectors.dense == pytest.approx(np.array([unit([3, 2]), [0, 0]]))


def test_another_file_at_the_same_path_is_another_model(folder):
    cache = MemoryCache()
    (folder / "a.txt").write_bytes(GLOVE)
    encoder, _ = fit(["cat"], "embedding", cache=cache, model="a.txt")
    (folder / "a.txt").write_bytes(b"cat 0 1\n")
    with pytest.raises(CbfError, match="changed since the last fit"):
        encoder.transform({"f": ["cat"]}, keys=[1], cache=cache)
    assert fit(["cat"], "embedding", cache=cache, model="a.txt")[1].dense.tolist() == [[0, 1]]


def test_a_model_outside_the_jobs_folders_is_not_read(folder):
    outside = folder.parent / "a.txt"
    outside.write_bytes(GLOVE)
    (folder / "link.txt").symlink_to(outside)
    for name in (str(outside), "../a.txt", "link.txt"):
        with pytest.raises(CbfError, match="PYCBF_MODEL_PATH"):
            fit(["cat"], "embedding", model=name)


@pytest.fixture
def png(folder):
    """Makes plain pictures, and saves a model whose vector is a picture's mean colour."""
    onnx, _, pillow = (
        pytest.importorskip(name, reason="needs the models extra") for name in ("onnx", "onnxruntime", "PIL.Image")
    )
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["" : 13]>
        colours (float[n, 3, 8, 8] pixel_values) => (float[n, 3, 8, 8] map) { map = Identity(pixel_values) }
    """)
    onnx.save(model, folder / "model.onnx")
    (folder / "preprocessor_config.json").write_text('{"size": 8, "image_std": [1, 1, 0.5]}')

    def png(colour):
        file = io.BytesIO()
        pillow.new("RGBA", (30, 20), colour).save(file, "PNG")
        return file.getvalue()

    return png


def test_images_come_from_bytes_or_paths_and_lie_on_white(folder, png):
    (folder / "red.png").write_bytes(png("red"))
    vectors = fit(["red.png", png("blue"), png((0, 0, 0, 0)), None], "image", model=".")[1]
    assert vectors.dense == pytest.approx(np.array([[1, 0, 0], [0, 0, 1], unit([1, 1, 2]), [0, 0, 0]]))


def test_a_bad_image_or_one_outside_the_jobs_folders_names_its_item(folder, png):
    (folder.parent / "red.png").write_bytes(png("red"))
    for bad in (b"words", png("red")[:50], "../red.png", "absent.png", 7):
        with pytest.raises(ItemError, match="item 101"):
            fit([png("blue"), bad], "image", model=".")


@pytest.mark.models
def test_the_default_sentence_model_knows_meaning_without_shared_words():
    pytest.importorskip("onnxruntime", reason="needs the models extra")
    texts = ["A puppy plays in the garden", "Young dog romping outdoors", "Interest rates rose"]
    similar = similarities(texts, "embedding")
    assert similar[0, 1] > 0.3 > 0.15 > similar[0, 2]
