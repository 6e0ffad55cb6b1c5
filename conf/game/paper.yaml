# The split of the paper's text: 90% train, 10% test.
i_att: 2
i_val: 10
split: text
