"""Judging labels by embeddings. tests/integration/with_embedding.py has a real model."""

import sys

import numpy as np
import pytest

import recordmill
from recordmill.readers.embeddings import unit_vectors
from recordmill.reporting.stats import Merged
from recordmill.transforms.suspect_labels import Judge, LabelSums, Points
from support import draw_photos


def clusters(sizes, spread=0.5):
    random, labels = np.random.default_rng(0), np.repeat(np.arange(len(sizes)), sizes)
    vectors = random.normal(size=(len(sizes), 64))[labels]
    vectors += spread * random.normal(size=vectors.shape)
    return Points(random.permutation(len(labels)).astype(np.uint64), labels, unit_vectors(vectors))


def suspects(points, parts=1):
    rows = np.array_split(np.arange(len(points.labels)), parts)
    judge = Judge(Merged(LabelSums.of(points.take(it)) for it in rows)[LabelSums])
    found = sorted(judge.suspects(points, range(999)), key=lambda it: -it[1].score)
    wrong = [(row, it.suggested) for row, it in found if it.flag == "wrong_label"]
    return wrong, [row for row, it in found if it.flag == "outlier"]


@pytest.mark.parametrize("sizes", [[200, 200], [3000, 20], [12] * 300, [3000, 3000]])
@pytest.mark.parametrize("parts", [1, 7])
def test_the_wrong_label_and_the_stranger_are_found(sizes, parts):
    points = clusters(sizes)
    points.labels[3] = 1
    points.labels[5], points.vectors[5] = -1, unit_vectors(np.sin(np.arange(64)))
    points.vectors[7] = 0  # It has no image.
    wrong, outliers = suspects(points, parts)
    assert (wrong, outliers[0], 7 in outliers) == ([(3, 0)], 5, False)
    assert len(outliers) < sum(sizes) / 100


@pytest.mark.parametrize("points", [clusters([200, 200, 1]), clusters([300, 300], 1000)])
def test_no_label_is_disputed_without_evidence(points):
    assert suspects(points)[0] == []


def test_the_extra_and_the_flag_are_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "timm", None)
    source = recordmill.Images(draw_photos(tmp_path / "in", ["a/1.jpg", "b/2.jpg"]))
    with pytest.raises(recordmill.UsageError, match='--embed needs the "embed" extra'):
        recordmill.build(source, tmp_path / "out", embed="default")
    with pytest.raises(recordmill.UsageError, match=r"no embeddings\. Build it with --embed"):
        recordmill.build(source, tmp_path / "out")["train"].embeddings()
