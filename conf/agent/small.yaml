# One narrow layer.
hidden: 100
layers: 1
