# Its adapter needs no options, and the libraries ggml-cpu and ggml-base.
