# Two wide layers.
hidden: 500
layers: 2
