package helpers

name := input.object.spec.name

shout := upper(name)

undefined if false

default size(_) := 0

size(x) := count(x)

text.twice(x) := [x, x]

second([_, x]) := x

unit("Ki") := 1024

unit("Mi") := 1048576
