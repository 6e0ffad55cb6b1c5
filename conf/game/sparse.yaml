# A quarter of a 200 x 200 space.
i_att: 2
i_val: 200
sample: 10000
