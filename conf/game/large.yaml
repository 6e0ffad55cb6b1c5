# The paper's headline input space.
i_att: 2
i_val: 100
