# A small game, with the split of the paper's text. This is the default.
i_att: 2
i_val: 10
split: text
