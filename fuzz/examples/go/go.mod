module gopher

go 1.19

require strain v0.0.0

replace strain => ../../go
