hidden: 500
layers: 2
