"""How many of 100 flipped labels `--embed` puts first, beside cleanlab on the same embeddings."""

import gzip
import json
import shutil
import sys
from pathlib import Path

import inputs
import numpy as np
from cleanlab.rank import get_label_quality_scores
from measure import Bench, run_once, show, timed
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict

import recordmill
from recordmill.readers.columns import read_values
from recordmill.readers.embeddings import unit_vectors
from recordmill.transforms.suspect_labels import Judge, LabelSums, Points

FLIPPED, DRAWS = 100, 5
RESNET = "timm/resnet18.a1_in1k"


def run(bench: Bench) -> None:
    photos = "images", bench.data / "catsdogs", "--size=224", "--label-pattern=^(cat|dog)"
    digits = "arrays", mnist(bench, 2000), "--label=y", "--image=x"
    for title, build, model in [
        ("2,000 cats and dogs", photos, "default"),
        ("2,000 cats and dogs", photos, RESNET),
        ("2,000 digits", digits, RESNET),
    ]:
        vectors = compare(bench, f"{title}, {model}", command(bench, *build, f"--embed={model}"))
    scale(bench, digits[2:], vectors)


def scale(bench: Bench, flags: tuple[str, ...], vectors: Points) -> None:
    runs = {}
    for count in 200, 2000:
        shutil.rmtree(bench.output, ignore_errors=True)
        build = "arrays", mnist(bench, count), *flags, f"--embed={RESNET}"
        runs[f"{count:,} digits"] = [run_once(command(bench, *build))]
    show("The whole build", runs)
    judging = {f"{it:,}": [judge(vectors, it)] for it in (20_000, 200_000)}
    show("Judging alone, of embeddings that are repeated with noise", judging)


def command(bench: Bench, *arguments: object) -> list[object]:
    """Only this Python has the extra."""
    return [sys.executable, *bench.build(*arguments)[1:]]


def compare(bench: Bench, title: str, build: list[object]) -> Points:
    """Flip labels with a corrections file, so that only the first build has to embed."""
    shutil.rmtree(bench.output, ignore_errors=True)
    first, data = run_once(build), recordmill.open(bench.output)
    keys, labels = keys_and_labels(data)
    classes, found, nights = list(map(str, data.classes)), [], []
    for seed in range(DRAWS):
        random, wrong = np.random.default_rng(seed), labels.copy()
        flipped = random.choice(len(keys), FLIPPED, replace=False)
        wrong[flipped] = (wrong[flipped] + random.integers(1, len(classes), FLIPPED)) % len(classes)
        lines = "".join(f"{keys[it]},{classes[wrong[it]]}\n" for it in flipped)
        inputs.write(flips := bench.work / "flips.csv", f"key,label\n{lines}".encode())
        nights.append(run_once([*build, f"--corrections={flips}", "--allow-recipe-change"]))
        suspects = Path(recordmill.open(bench.output).path, "suspects.jsonl").read_text()
        lines = [it for it in map(json.loads, suspects.splitlines()) if it["flag"] == "wrong_label"]
        ours = {it["key"] for it in lines[:FLIPPED]} & {keys[it] for it in flipped}
        vectors = data["train+val"].embeddings()
        theirs = (np.isin(it[:FLIPPED], flipped).sum() for it in cleanlab(vectors, wrong))
        found.append([len(lines), len(ours), *theirs])
    show(title, {"The first build": [first], "With other labels": nights})
    flagged, ours, *theirs = np.mean(found, axis=0).tolist()
    print(f"  Recordmill finds {ours} and flags {flagged}. cleanlab finds {theirs}.", flush=True)
    return Points(np.arange(len(labels)), labels, unit_vectors(vectors))


def cleanlab(vectors, labels):
    """Its ranking with scikit-learn's defaults, and then on unit vectors with a weaker penalty."""
    for inputs_, strength in (vectors, 1), (unit_vectors(vectors), 10):
        model = LogisticRegression(C=strength, max_iter=1000)
        scores = cross_val_predict(model, inputs_, labels, cv=5, method="predict_proba")
        yield np.argsort(get_label_quality_scores(labels, scores))


def keys_and_labels(data):
    reader = data["train+val"].reader
    return read_values(reader, "key"), data["train+val"][data.schema.label]


def judge(points: Points, count: int):
    random = np.random.default_rng(0)
    _, labels, vectors = points.take(random.integers(len(points.labels), size=count))
    vectors = unit_vectors(vectors + random.normal(0, 0.01, vectors.shape).astype(np.float32))
    many = Points(random.permutation(count).astype(np.uint64), labels, vectors)
    return timed(lambda: list(Judge(LabelSums.of(many)).suspects(many, range(10))))


@inputs.kept
def mnist(bench, folder, count):
    images, labels = (
        np.frombuffer(gzip.decompress(next(bench.data.glob(f"mnist/*{it}*")).read_bytes()), "u1")
        for it in ("images", "labels")
    )
    np.savez(folder / "mnist.npz", x=images[16:].reshape(-1, 28, 28)[:count], y=labels[8:][:count])
