"""Train the main-content model: python -m tests.benchmarks.main_content.train

It needs the extra `training`, and writes the package's weights.json.
"""

import argparse
import collections
import json
import math
from pathlib import Path

import attrs
import lightgbm
import numpy as np
import scipy.optimize
import scipy.sparse
import scipy.special

from tests.benchmarks.main_content.labels import label_blocks
from tests.benchmarks.main_content.pages import CREDIT, SUITE, Sample, read_samples, words_of
from trawl._content.main_content import model
from trawl._content.main_content.extract import outline_of_copy
from trawl._content.main_content.features import Features, names_in, words_in
from trawl._content.main_content.outline import Outline
from trawl._model.page import document_of

WEIGHTS = Path(model.__file__).with_name("weights.json")

FOLDS = 4
MIN_SITES = 6  # a name or a word must be on this many to get a weight
NAME_PENALTY, WORD_PENALTY = 60, 8
FIRST_TREES, SECOND_TREES = 60, 200
BOOSTING = {
    "objective": "cross_entropy",
    "num_leaves": 24,
    "max_depth": 7,
    "min_data_in_leaf": 100,
    "lambda_l2": 200,
    "feature_fraction": 0.3,
    "max_bin": 63,
    "num_threads": 1,
    "deterministic": True,
    "force_col_wise": True,
    "verbose": -1,
}


@attrs.frozen
class Example:
    sample: Sample
    outline: Outline
    labels: np.ndarray
    weights: np.ndarray  # about what a mistake on each block costs the page's score


def example_of(sample):
    outline = outline_of_copy(document_of(sample.page()).root._node)
    for box in outline.boxes:
        box.node = None  # or every page's tree would stay in memory
    for block in outline.blocks:
        block.nodes.clear()
    texts = [block.text for block in outline.blocks]
    labels = np.array(label_blocks(texts, sample.expected))
    sizes = np.array([len(words_of(text)) for text in texts])
    weights = 100 * np.minimum((sizes + 2) / (len(words_of(sample.expected)) + 150), 0.3)
    return Example(sample, outline, labels, weights)


def is_usable(example):
    """Whether most of the expected text is on the page."""
    sizes = [len(words_of(block.text)) for block in example.outline.blocks]
    return example.labels @ sizes > 0.4 * len(words_of(example.sample.expected))


def train(examples):
    """Each stage learns from what the stage before says of sites that it was not trained on."""
    examples = list(filter(is_usable, examples))
    labels = np.concatenate([example.labels for example in examples])
    weights = np.concatenate([example.weights for example in examples])
    counts = [len(example.labels) for example in examples]
    page_folds = [example.sample.fold(FOLDS, "inner") for example in examples]
    folds = np.repeat(page_folds, counts)

    names = _fit_keys(*_names_matrix(examples), labels, weights, folds, NAME_PENALTY)
    words = _fit_keys(*_words_matrix(examples), labels, weights, folds, WORD_PENALTY)
    # Some pages go without, to stand for other languages and for sites with no telling classes.
    features = [
        Features(example.outline, names[fold] if n % 11 else {}, words[fold] if n % 7 else {})
        for n, (example, fold) in enumerate(zip(examples, page_folds, strict=True))
    ]
    rows = np.vstack([np.array(page.alone(), np.float32) for page in features])

    first = np.zeros(len(labels))
    for fold in range(FOLDS):
        trees = _boost(rows, labels, weights * (folds != fold), FIRST_TREES)
        first[folds == fold] = trees.predict(rows[folds == fold], num_threads=1)
    estimates = np.split(first, np.cumsum(counts)[:-1])
    context = [
        np.array(page.in_context(chances.tolist()), np.float32)
        for page, chances in zip(features, estimates, strict=True)
    ]
    wider = np.hstack([rows, np.vstack(context)])
    return {
        "credit": CREDIT,
        "names": names[FOLDS],
        "words": words[FOLDS],
        "first": _as_data(_boost(rows, labels, weights, FIRST_TREES)),
        "second": _as_data(
            _boost(wider, labels, weights * (first >= model.HOPELESS), SECOND_TREES)
        ),
    }


def _names_matrix(examples):
    """How often each name is on the elements around each block, as two factors."""
    own, places, sites = [], [], []
    for example in examples:
        boxes, rows = example.outline.boxes, {}
        for index, box in enumerate(boxes):
            if box.start < box.end and box.tag not in ("html", "body"):
                rows[index] = [*rows.get(box.parent, ()), len(own)]
                own.append(dict.fromkeys(names_in(box.tag, box.names), 1.0))
                sites.append(example.sample.site)
        places += [rows.get(block.box, []) for block in example.outline.blocks]
    keys, matrix = _matrix(own, sites)
    starts = np.cumsum([0, *map(len, places)])
    around = (np.ones(starts[-1]), np.concatenate(places), starts)
    return keys, [scipy.sparse.csr_array(around, shape=(len(places), len(own))), matrix]


def _words_matrix(examples):
    rows, sites = [], []
    for example in examples:
        for block in example.outline.blocks:
            words = words_in(block.text)
            rows.append(dict.fromkeys(words, 1 / math.sqrt(len(words) or 1)))
            sites.append(example.sample.site)
    keys, matrix = _matrix(rows, sites)
    return keys, [matrix]


def _matrix(rows, sites):
    on_site = collections.defaultdict(set)
    for row, site in zip(rows, sites, strict=True):
        on_site[site].update(row)
    spread = collections.Counter(key for keys in on_site.values() for key in keys)
    keys = sorted(key for key, count in spread.items() if count >= MIN_SITES)
    column = {key: n for n, key in enumerate(keys)}
    values, columns, starts = [], [], [0]
    for row in rows:
        for key in sorted(row.keys() & column.keys()):
            values.append(row[key])
            columns.append(column[key])
        starts.append(len(values))
    return keys, scipy.sparse.csr_array((values, columns, starts), shape=(len(rows), len(keys)))


def _fit_keys(keys, factors, labels, weights, folds, penalty):
    """Logistic regression's weights by key: without each fold, and then with all of them."""

    def loss(parameters, weights):
        scores = coefficients = parameters[1:]
        for factor in reversed(factors):
            scores = factor @ scores
        scores += parameters[0]
        gradient = errors = weights * (scipy.special.expit(scores) - labels)
        for factor in factors:
            gradient = gradient @ factor
        value = weights @ (np.logaddexp(0, scores) - labels * scores)
        value += penalty * coefficients @ coefficients / 2
        return value, np.concatenate([[errors.sum()], gradient + penalty * coefficients])

    tables = []
    for fold in range(FOLDS + 1):
        start, used = np.zeros(len(keys) + 1), weights * (folds != fold)
        fitted = scipy.optimize.minimize(
            loss, start, (used,), "L-BFGS-B", True, options={"maxiter": 40}
        )
        pairs = zip(keys, fitted.x[1:].round(2).tolist(), strict=True)
        tables.append({key: value for key, value in pairs if abs(value) >= 0.03})
    return tables


def _boost(rows, labels, weights, trees):
    # Light rows are sampled, which saves most of the time.
    floor = 0.5
    chosen = np.random.default_rng(0).random(len(weights)) * floor < weights
    data = lightgbm.Dataset(rows[chosen], labels[chosen], weight=np.maximum(weights[chosen], floor))
    return lightgbm.train(BOOSTING | {"learning_rate": 10 / trees}, data, trees)


def _as_data(booster):
    def nested(node):
        if "leaf_value" in node:
            return round(node["leaf_value"], 3)
        branches = nested(node["left_child"]), nested(node["right_child"])
        return [node["split_feature"], float(f"{node['threshold']:.4g}"), *branches]

    trees = [nested(tree["tree_structure"]) for tree in booster.dump_model()["tree_info"]]
    return {"width": booster.num_feature(), "trees": trees}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pages", type=Path, default=SUITE)
    weights = train(map(example_of, read_samples(parser.parse_args().pages)))
    WEIGHTS.write_text(json.dumps(weights, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    main()
