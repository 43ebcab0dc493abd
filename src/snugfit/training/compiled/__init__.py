"""The compiled trainer of the built-in network.

Activations are stored a unit per row and an example per column, so every loop runs along the
batch, however thin the layer. A layer is one `[inputs + 1, outputs]` matrix whose last row is the
bias, and its input has a last row of ones, so the products take care of the biases too.

`loop` drives `layers`, `lookups`, `losses` and `optimizer` over the buffers of `layout`. Their
inner loops are formulas over `vectors`, as wide as the processor's registers.
"""
