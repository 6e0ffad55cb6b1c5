# A small vocabulary.
c_voc: 10
c_len: 6
