"""From each kind of field to vectors, beside scikit-learn. All but the text and the tags is generated."""

import io
import os
import re
import time
from functools import cache
from unittest.mock import patch

import numpy as np
import onnx
import onnxruntime
import Stemmer
from PIL import Image
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.preprocessing import KBinsDiscretizer, OneHotEncoder, normalize

from pycbf.features.encoder import Encoder
from pycbf.features.fields import parse_fields
from pycbf.features.languages import common_words

MOST_IMAGES = 2000
NETWORK = """
    <ir_version: 8, opset_import: ["" : 13]>
    colours (float[n, 3, 32, 32] pixel_values) => (float[n, 3, 32, 32] map) { map = Identity(pixel_values) }
"""


def stemmed_tfidf(texts):
    """It stems each distinct word once, which is the fastest that a scikit-learn analyzer can be."""
    words, stop_words = re.compile(r"\b\w\w+\b").findall, set(common_words("english"))
    stem = cache(Stemmer.Stemmer("english").stemWord)
    peer = TfidfVectorizer(analyzer=lambda text: [stem(word) for word in words(text.lower()) if word not in stop_words])
    return peer.fit_transform(texts)


def word_vectors(folder, titles, random):
    """A model file, and the peer that reads it."""
    words = CountVectorizer(max_features=20_000).fit(titles[:50_000]).get_feature_names_out()
    np.savetxt(folder / "words.txt", np.column_stack([words, random.normal(size=(len(words), 100)).round(4)]), "%s")

    def peer(texts):
        table = np.loadtxt(folder / "words.txt", np.float32, usecols=range(1, 101))
        return normalize(CountVectorizer(vocabulary=words, dtype=np.float32).transform(texts) @ table)

    return peer


def pictures(folder, count, random):
    """A network that does next to nothing, so that all around it is timed; the pictures; and the peer."""
    onnx.save(onnx.parser.parse_model(NETWORK), folder / "model.onnx")
    (folder / "preprocessor_config.json").write_text('{"size": 32}')
    files = [io.BytesIO() for _ in range(count)]
    for file in files:
        Image.fromarray(random.integers(256, size=(8, 8, 3), dtype=np.uint8)).resize((400, 300)).save(file, "JPEG")

    def peer(images):
        pixels = np.stack([Image.open(io.BytesIO(image)).resize((32, 32)) for image in images]).transpose(0, 3, 1, 2)
        (maps,) = onnxruntime.InferenceSession(folder / "model.onnx").run(None, {"pixel_values": np.float32(pixels)})
        return normalize(maps.mean(axis=(2, 3)))

    return [file.getvalue() for file in files], peer


def cases(bench):
    items, folder, random = bench.work.items, bench.folder, np.random.default_rng(0)
    if "tags" in items.columns:
        titles = items["title"].fill_null("").to_list()
        yield "text", bench.work.texts().to_list(), stemmed_tfidf
        tags = TfidfVectorizer(analyzer=lambda text: text.lower().split("|"))
        yield "tags", items["tags"].fill_null("").to_list(), tags.fit_transform
        yield {"kind": "embedding", "model": "words.txt"}, titles, word_vectors(folder, titles, random)
    brands = [f"brand {number}" for number in random.zipf(1.5, len(items)) % 5000]
    yield "category", brands, lambda values: OneHotEncoder().fit_transform(np.array(values, object)[:, None])
    bins = KBinsDiscretizer(12, strategy="uniform")
    yield "number", random.lognormal(3, 1, len(items)).tolist(), lambda values: bins.fit_transform(np.c_[values])
    yield "vector", list(random.standard_normal((len(items), 96), np.float32)), lambda rows: normalize(np.stack(rows))
    yield {"kind": "image", "model": "."}, *pictures(folder, min(len(items), MOST_IMAGES), random)


def each(bench):
    with patch.dict(os.environ, PYCBF_MODEL_PATH=str(bench.folder)):
        for field, values, peer in cases(bench):
            fields, started = parse_fields({"f": field}), time.perf_counter()
            Encoder.fit(fields, {"f": values}, keys=range(len(values)))
            ours, started = time.perf_counter() - started, time.perf_counter()
            peer(values)
            theirs = time.perf_counter() - started
            yield {
                "Kind": fields["f"].kind,
                "Items": len(values),
                "Seconds": ours,
                "Peer": theirs,
                "Ratio": theirs / ours,
            }
