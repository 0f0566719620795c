# Its adapter needs no options, and the library mlx.
