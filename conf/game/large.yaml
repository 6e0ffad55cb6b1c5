# The inputs of the paper's headline setting.
i_att: 2
i_val: 100
