"""What the words in the names of a search's runs mean."""

from snugfit.records.summary import Summary
from snugfit.report.html.blocks import Table
from snugfit.report.wording import REGULARIZER_MEANINGS

ENCODING_MEANINGS = {
    "bins": "also cuts each number into ranges, which suits steps and thresholds",
    "whitened": "merges numbers that nearly repeat each other into uncorrelated ones",
}
_MEANINGS = {
    **REGULARIZER_MEANINGS,
    "patience": (
        f"early stopping: {REGULARIZER_MEANINGS['patience']}, after that many epochs without a "
        "better one or at the end"
    ),
    "input_l1": "a penalty that turns useless inputs off",
    "input_scale": "learns how much to heed each input; 0 is off",
    "linear": "no hidden layer: a weighted sum of the inputs",
    "hidden": "the widths of the hidden layers",
    "activation": "the bend that each hidden unit applies",
    "lr": "the learning rate: the size of each training step",
    **ENCODING_MEANINGS,
}


def name_words(summary: Summary) -> Table:
    used = {word.partition("=")[0] for run in summary.runs for word in run.name.split()}
    rows = [[word, meaning] for word, meaning in _MEANINGS.items() if word in used]
    return Table("A run is named by how it differs from the baseline", ["word", "meaning"], rows)
