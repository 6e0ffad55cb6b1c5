cell: lstm
