hidden: 100
layers: 1
