import json
from math import log

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.neighbors import NearestNeighbors
from sklearn.pipeline import make_pipeline

from pycbf.errors import CbfError
from pycbf.features import encoder as encoder_module
from pycbf.features import markup
from pycbf.features.encoder import Encoder, analyse
from pycbf.features.fields import parse_fields
from pycbf.features.transformer import ItemVectorizer
from pycbf.progress import Progress
from tests.features.helpers import fit, rows, unit

SPEC = {
    "title": {"kind": "text", "weight": 2},
    "body": "text",
    "notes": {"kind": "text", "bm25": True, "ngrams": 2, "min_df": 2},
    "tags": "tags",
    "price": "number",
    "sound": "vector",
}


def catalogue(seed, size=40):
    random = np.random.default_rng(seed)

    def words(separator):
        return separator.join(random.choice(["cats", "cat", "the", "電影", "e-mail", "x", "y", "z"], 4))

    makers = dict.fromkeys(["title", "body", "notes"], lambda: words(" "))
    makers |= {"tags": lambda: words("|"), "price": random.lognormal, "sound": lambda: random.normal(size=3)}
    return {name: [make() if random.random() < 0.7 else None for _ in range(size)] for name, make in makers.items()}


@pytest.mark.parametrize("seed", range(3))
def test_a_restored_encoder_gives_an_item_the_very_same_vector(seed, monkeypatch):
    monkeypatch.setattr(markup, "CHUNK_CHARACTERS", 200)
    monkeypatch.setattr(encoder_module, "_BLOCK_ITEMS", 16)
    fields, columns = parse_fields(SPEC), catalogue(seed)
    encoder, vectors = Encoder.fit(fields, columns, keys=range(40))
    assert vectors.sparse.indices.dtype == np.int32
    assert vectors.sparse.has_canonical_format
    assert set(vectors.norms().round(5)) <= {0, 1}

    stored = pl.DataFrame(encoder.features.reverse().to_dicts())
    state = json.loads(json.dumps(encoder.state, sort_keys=True))
    restored = Encoder.restore(dict(reversed(fields.items())), state, stored)
    for item in (0, 17, 39):
        alone = restored.transform({name: [values[item]] for name, values in columns.items()}, keys=[item])
        assert np.array_equal(rows(alone)[0], rows(vectors)[item])


def test_text_fields_share_words_and_weights_scale_fields():
    fields = parse_fields({"title": {"kind": "text", "weight": 3}, "body": "text", "tags": "tags"})
    columns = {"title": ["moon", None], "body": ["mars", "moon"], "tags": ["moon", None]}
    encoder, vectors = Encoder.fit(fields, columns, keys=[1, 2])
    assert encoder.features["field"].to_list() == ["body+title", "body+title", "tags"]
    rare = log(3 / 2) + 1
    assert rows(vectors) == pytest.approx(unit([[rare, 3, 2 * rare], [0, 1, 0]]))


def test_a_dense_field_counts_as_much_as_the_sparse_ones_times_its_weight():
    fields = parse_fields({"title": "text", "sound": {"kind": "vector", "weight": 2}})
    encoder, vectors = Encoder.fit(fields, {"title": ["mars", "moon"], "sound": [[9, 0], [0, 1]]}, keys=[1, 2])
    assert rows(vectors)[0] == pytest.approx(unit([1, 0, 2, 0]))
    assert encoder.dense_spans == {"sound": (0, 2)}


def test_weighing_an_analysis_again_equals_a_fresh_fit():
    columns = catalogue(0)
    analysis = analyse(parse_fields(SPEC), columns, keys=range(40))
    Encoder.weigh(parse_fields(SPEC), analysis)
    other = parse_fields(SPEC | {"title": {"kind": "text", "tf": "raw"}, "tags": {"kind": "tags", "weight": 0}})
    fresh = Encoder.fit(other, columns, keys=range(40))[1]
    assert np.array_equal(rows(Encoder.weigh(other, analysis)[1]), rows(fresh))


def test_unknown_words_are_counted_and_leave_the_known_ones():
    encoder, vectors = fit(["mars moon", "moon", "moon"])
    analysis = encoder.analyse({"f": ["the moon moon quasar"]}, keys=[1])
    assert encoder.unknown_terms(analysis) == (1, 3)
    assert encoder.state["expected_unknown"] == 1 / 4
    assert rows(encoder.encode(analysis))[0] == pytest.approx(rows(vectors)[1])


@pytest.mark.parametrize("kind", ["text", "tags", "category", "number", "vector"])
def test_a_field_without_features_is_named(kind):
    with pytest.raises(CbfError, match='field "f"'):
        fit([None, ""], kind)
    progress, notes = Progress(), []
    progress.note = notes.append
    Encoder.fit(parse_fields({"a": "text", "b": kind}), {"a": ["x"], "b": [None]}, keys=[1], progress=progress)
    assert len(notes) == 1
    assert 'field "b"' in notes[0]


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_the_transformer_works_in_a_pipeline(frame):
    items = frame({"title": ["red planet", "blue planet", None], "attrs": [{"c": "a"}, None, {"c": "b"}]})
    vectorizer = clone(ItemVectorizer({"title": "text", "attrs.c": "category"}))
    search = make_pipeline(vectorizer, NearestNeighbors(n_neighbors=2)).fit(items)[-1]
    assert search.kneighbors(vectorizer.transform(items[:1]))[1].tolist() == [[0, 1]]
    names = ["attrs.c=a", "attrs.c=b", "title=blue", "title=planet", "title=red"]
    assert vectorizer.get_feature_names_out().tolist() == names


def test_a_dense_field_has_the_same_share_of_a_short_and_a_long_item():
    columns = {"title": ["alien", "heist crew plans one last bank job downtown"], "style": [[1.0, 0.0], [0.0, 1.0]]}
    _, vectors = Encoder.fit(parse_fields({"title": "text", "style": "vector"}), columns, keys=[1, 2])
    assert (vectors.dense**2).sum(axis=1) == pytest.approx([0.5, 0.5])
