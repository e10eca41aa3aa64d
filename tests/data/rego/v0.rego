# Corner cases of Rego v0, in which most Gatekeeper templates are written.
package v0

import future.keywords.in

spec = input.object.spec

chained_set[x] {
	x := 1
} {
	x := {"a": 2}
} {
	x := spec.missing
}

chained_object[k] = {"v": 1} {
	k := "a"
} {
	k := "b"
}

chained_value = "value" {
	false
} {
	true
}

kind(x) = "empty" {
	x == ""
} {
	x == []
}

chained_function = [kind(""), kind([])]

literal_member["a"]

literal_member["b"] { spec.name }

fixed_key["a"] = 1

fixed_key[k] = 2 { k := "b" }

implicit_variables[[name, i]] {
	name = spec.containers[i].name
}

with_else = 1 { false } else = 2 { true }

imported_keyword { 1 in spec.numbers }

keywords_as_names = [contains, every] {
	contains := 1
	every := 2
}

no_arguments() = 4

call_without_arguments = no_arguments

aggregates = [any([false, true]), any([]), all({true}), all([]), all([1]), any([1])]

any_of_a_string = any(spec.name)

old_names = [re_match("^w", spec.name), set_diff({1, 2}, {1}), cast_array({1}), cast_set([1]), net.cidr_overlap("10.0.0.0/8", "10.1.1.1")]

operators_by_name = [plus(1, 2), minus(3, 1), mul(2, 3), div(6, 3), rem(7, 4), equal(1, 1), lt(1, 2), or({1}, {2})]
