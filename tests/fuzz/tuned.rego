package seed

size(x) := 1 if is_number(x)
size(x) := count(x) + count(upper(x)) + count(trim(x, "a")) if { is_string(x); not startswith(x, "b") }
size(x) := count(object.keys(x)) - count(input.object.spec) if is_object(x)
is_listed(x) if x.name == object.get(input.object, "names", ["a"])[_]

found contains [f, size(c)] if { c := input.object.spec[f][_]; not is_listed(c) }
found contains size(c.name) if { c := input.object.spec[f][_]; not is_listed(c); f = "containers" }
