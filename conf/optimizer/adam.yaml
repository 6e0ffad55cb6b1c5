# Adam without weight decay, as in the paper.
name: adam
weight_decay: 0.0
