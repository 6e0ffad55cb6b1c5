# The channel of the paper's headline setting.
c_voc: 100
c_len: 3
