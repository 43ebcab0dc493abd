"""A trained network's outputs from the engine's forward pass, which is faster than NumPy's."""

import numpy as np

from snugfit.records.arrays import Floats, Ints
from snugfit.records.inputs import Inputs
from snugfit.records.network import Network
from snugfit.records.recipe import Recipe
from snugfit.training.compiled import layers, layout, lookups
from snugfit.training.compiled.floats import FLUSH_DENORMALS, swap_float_mode
from snugfit.training.compiled.layout import (
    CHUNK_ROWS,
    PITCH,
    Net,
    RowArrays,
    RowBuffers,
    Settings,
    Table,
)
from snugfit.training.compiled.matmul import COLUMN_MULTIPLE
from snugfit.training.jit import entry
from snugfit.training.protocol import Examples


def outputs(network: Network, inputs: Floats | Inputs) -> Floats:
    """As `network.outputs`, but for rounding."""
    net, table = layout.net_for(network.layers, inputs)
    unused = np.zeros(len(inputs), np.float32)
    settings = layout.settings_for(Recipe(activation=network.activation), 0, 1, 0)
    found = np.empty((net.widths[-1], len(inputs)), np.float32)
    source = layout.rows_for(Examples(inputs, unused, unused))
    _forward(settings, source, np.arange(len(inputs)), net, table, layout.new_chunk(1), found)
    return found.T


@entry
def _forward(
    settings: Settings,
    source: RowArrays,
    order: Ints,
    net: Net,
    table: Table,
    chunk: RowBuffers,
    found: Floats,
) -> None:
    float_mode, looked_up = swap_float_mode(-1, FLUSH_DENORMALS), len(table.weights) > 0
    lookups.sum_ramps(table)
    for start in range(0, len(order), CHUNK_ROWS):
        rows = order[start : start + CHUNK_ROWS]
        columns = -(-len(rows) // COLUMN_MULTIPLE) * COLUMN_MULTIPLE
        layers.gather(source, rows, columns, chunk, net)
        if looked_up:
            lookups.forward(source, chunk.rows[:columns], net, table)
        layers.forward(net, settings, columns, looked_up, layers.NO_STEP, start)
        for output in range(len(found)):
            values, line = net.values[net.offsets[-2] + output * PITCH :], found[output, start:]
            for column in range(len(rows)):
                line[column] = values[column]
    swap_float_mode(0, float_mode)
