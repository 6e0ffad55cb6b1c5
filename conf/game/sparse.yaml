# A quarter of the inputs of a very large game.
i_att: 2
i_val: 200
sample: 10000
