# A large vocabulary and long messages. This is the default.
c_voc: 100
c_len: 6
