"""Score main content beside trafilatura: python -m tests.benchmarks.main_content.score

Each page is read by a model that was trained without its site. It needs the extra `training`.
"""

import argparse
import collections
import statistics
import time
from pathlib import Path

import trafilatura

from tests.benchmarks.main_content.pages import SUITE, f1, read_samples
from tests.benchmarks.main_content.train import example_of, train
from trawl._content import tree
from trawl._content.main_content.extract import main_content_of
from trawl._content.main_content.model import Model
from trawl._model.page import document_of

FOLDS = 4


def texts_of(sample, model):
    """Each extractor's name and text, and the CPU time that it took from the page's bytes."""
    extractors = {
        "trawl": lambda: tree.text_of(main_content_of(document_of(sample.page())._node, model)),
        "trafilatura": lambda: trafilatura.extract(sample.body.decode(), include_comments=False),
        "page.text": lambda: sample.page().text,
    }
    for name, extract in extractors.items():
        began = time.process_time()
        text = extract() or ""
        yield name, text, time.process_time() - began


def cross_validate(samples):
    """Each sample, with a model that has not seen its site."""
    examples = [example_of(sample) for sample in samples]
    models = [
        Model(train(each for each in examples if each.sample.fold(FOLDS) != fold))
        for fold in range(FOLDS)
    ]
    return [(sample, models[sample.fold(FOLDS)]) for sample in samples]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pages", type=Path, default=SUITE)
    rows = collections.defaultdict(lambda: collections.defaultdict(list))
    for sample, model in cross_validate(list(read_samples(parser.parse_args().pages))):
        for name, text, seconds in texts_of(sample, model):
            for row in (sample.type, "all"):
                rows[row][name].append(f1(text, sample.expected))
            if sample.type == "article":
                rows["article, by runs of four words"][name].append(f1(text, sample.expected, 4))
            rows["CPU ms a page"][name].append(1000 * seconds)
    print("| | Pages |", " | ".join(rows["all"]), "|")
    for row, columns in sorted(rows.items()):
        means = " | ".join(f"{statistics.mean(values):.3f}" for values in columns.values())
        print(f"| {row} | {len(columns['trawl'])} | {means} |")


if __name__ == "__main__":
    main()
