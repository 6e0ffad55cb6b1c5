"""The CPU engine: the reference's gradients, with each shared prefix computed once.

Sender's state depends only on (input, symbols so far), and Receiver's only on the symbols so far.
A batch therefore forms a tree with far fewer nodes than rows. The recurrent networks run on the
nodes, with a backward pass written out by hand. What comes before Sender's first state and after
Receiver's last is left to autograd, so the engine need not know the game.

Start at `engine.py`, which chooses a *player* for each agent (`players.py`). Our agents play on
trees (`sender.py`, `receiver.py`). Any other agent is called as it is written (`autograd.py`), with
compiled cells (`rows.py`), or on a tree where it calls our Sender (`wrapped.py`). A method's loss
gets the players' results as tensors, and their gradients go back to the players (`play.py`).

A *pass* is a method in plain Python that calls *kernels*, which are functions compiled by Numba.
For small agents, the pass is compiled too. Throughout, `d_x` is the loss's gradient by `x`.
"""
