c_voc: 100
c_len: 6
