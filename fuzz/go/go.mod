module strain

go 1.19
