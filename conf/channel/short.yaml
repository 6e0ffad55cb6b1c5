# The paper's headline channel.
c_voc: 100
c_len: 3
