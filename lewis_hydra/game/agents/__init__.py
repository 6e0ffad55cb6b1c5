"""The built-in agents. A user's own keep the same contracts.

A Sender is called with inputs [batch, n_features] and a function `say`. It calls `say` once per
position with logits [batch, n_symbols], and gets back the chosen symbol, one-hot.
A Receiver maps a one-hot message [batch, c_len, n_symbols] and the task's context to its output.

Both are built on a stack of cells, which `config/parts.py` lists. A stack is made from
(network, width of its input), and the keywords c_len, heads, memory_bias and memory_spread.
`start(hidden=None)` gives its states, which Sender's input may set, and `forward(below, states)`
advances them in place by one symbol and returns its output.
"""
