# Corner cases of the language. Each rule must have the same value in usher as in OPA, or be undefined in both.
package language

import data.helpers as h
import input.object.spec

xs := spec.numbers

yes(_) := true

same(x) := x

# A statement that starts with a bracket or a sign.
parenthesis_starts_a_line if {
	limit := spec.limit
	(limit - 1) > 0
}

parenthesis_after_an_index if {
	first := xs[0]
	(first + 1) == 2
}

sign_is_an_operator := [spec.limit -1 * 2, 5 -2, 3 - -1, -1 + 2]

# What may be undefined under `not`.
not_of_a_missing_field if not spec.missing

not_of_a_missing_argument if not startswith(spec.missing, "a")

not_of_a_missing_function_argument if not yes(spec.missing)

not_of_a_wrong_argument if not startswith(spec.limit, "a")

not_equal_to_missing if not spec.missing == 1

not_both_missing if not spec.missing == spec.absent

not_unequal_to_missing if not spec.missing != 1

not_less_than_missing if not spec.missing < 1

not_of_a_nested_call if not count(spec.missing) == 0

not_of_a_failing_nested_call if not count(spec.limit) == 0

not_of_a_missing_index if not spec.labels[spec.missing]

not_of_a_missing_member if not spec.missing in xs

not_in_a_missing_collection if not 1 in spec.missing

not_of_a_missing_entry if not [spec.missing] == [1]

not_of_an_undefined_rule if not yes(never)

not_equal_to_an_undefined_rule if not never == true

not_of_a_false_argument if not same(spec.off)

not_with_a_bound_index contains i if {
	not spec.flags[i]
	xs[i]
}

not_of_a_pattern if not [1, 2] = xs

never if false

# Wrong types are undefined.
sum_of_a_string := spec.name + 1

difference_of_a_set_and_an_array := {1} - xs

union_of_arrays := xs | xs

division_by_zero := 1 / (spec.limit - 3)

remainder_of_a_fraction := spec.ratio % 2

iteration_of_null := [x | some x in spec.nothing]

iteration_of_a_string := [x | some x in spec.name]

index_into_a_string := [x | x := spec.name[_]]

every_of_null if every x in spec.nothing { x }

every_of_missing if every x in spec.missing { x }

every_of_empty if every x in [] { x }

membership_of_missing := spec.missing in xs

membership_in_a_string := "w" in spec.name

keyed_membership := [r | some pair in [[0, 1], [1, 1]]; r := (pair[0], pair[1] in xs)]

keyed_membership_of_missing if 9, spec.missing in xs

object_with_a_missing_value := {"k": spec.missing}

count_of_null contains "many" if count(spec.nothing) > 2

# An undefined head loses only its own solution.
partly_undefined_set contains {"name": c.name, "port": c.port} if some c in spec.containers

partly_undefined_object[c.name] := c.port if some c in spec.containers

partly_undefined_comprehension := {c.name: c.port | some c in spec.containers}

loop_in_a_head contains spec.containers[_].name

loop_in_a_comprehension_head := [spec.containers[i].name | xs[i]]

undefined_value_falls_to_else := spec.missing if true

else := "else"

pick(c) := c.port if c.name

else := 0

else_of_a_function := [pick(c) | some c in spec.containers]

else_without_a_value if false

else if true

default defaulted := -1

defaulted := spec.missing

default_function := [h.size("a"), h.size(1)]

empty_set contains 1 if false

empty_groups[k] contains 1 if some k in []

empty_levels[k].a[k] := 1 if some k in []

empty_object[k] := 1 if some k in []

# The order of statements, and the scope of variables.
assigned_index_is_not_a_loop := value if {
	z := "app"
	b := same(z)
	a := "labels"
	value := spec[a][b]
}

assigned_variable_is_compared if {
	z := 1
	a := same(z)
	a = 2
}

unification_out_of_order := z if {
	z = y + 1
	y = x * 2
	x = spec.limit
}

every_sees_later_names if {
	z := same(5)
	every x in xs { x < z }
}

every_sees_a_loop contains i if {
	some i
	every x in xs { x > i }
	xs[i]
}

declaration_inside_a_loop := [[x, i] |
	x := xs[_]
	some i
	spec.flags[i]
]

order_of_solutions := [[z, a] | z := xs[_]; a := ["p", "q"][_]]

shared_index := [i | xs[i] > 1; spec.flags[i]]

repeated_index := [i | spec.grid[i][i] == 1]

variable_hides_a_rule := [xs | some xs in [7]]

inner_variable_hides_an_outer := [x, inner] if {
	x := 1
	inner := [x | some x in [8, 9]]
}

closure_sees_a_later_binding := ys if {
	ys = [y | y := xs[_]; y > least]
	least = 1
}

destructuring := [a, b, c] if {
	[a, _, b] := xs
	{"name": c, "port": _} := spec.containers[0]
}

object_pattern_needs_every_key if {
	{"name": _} = spec.containers[0]
}

object_pattern_binds := n if {"name": n} = spec.containers[_]

object_pattern_in_some := [n | some {"name": n} in spec.containers]

constant_object_pattern := [1 | some {"name": "b"} in spec.containers]

name_of({"name": n}) := n

object_pattern_as_an_argument := [name_of(c) | some c in spec.containers]

nested_object_pattern := [n | some c in spec.containers; {"c": {"name": n}} := {"c": c}]

object_built_from_a_free_variable := o if {
	n = spec.name
	o = {"name": n}
}

repeated_variable_in_a_pattern := [x | [x, x] = spec.grid[_]]

repeated_variable_in_an_index := [x | {[1, 1], [1, 2], [3, 4]}[[x, x]]]

both_sides_bind := [x, y] if [x, 1] = [2, y]

bound_index_of_a_set := [x | x := xs[_]; {1, 3}[x]]

bound_free_index := [i | xs[i]; spec.flags[i] == false]

loop_over_a_call := [x | x := split("a,b", ",")[_]]

loop_in_an_argument := [same(xs[_]) | true]

loop_under_a_comparison if xs[_] == spec.containers[_].port - 77

two_loops_with_one_index := {k: v | v := spec.labels[k]; spec.labels[k] != "web"}

pattern_in_some := [n | some [n, 1] in [[5, 1], [6, 2]]]

pattern_as_an_index := [n | partly_undefined_set[{"name": n, "port": 80}]]

false_in_a_set := [x | {false, 1}[x]]

false_is_assigned := x if x := spec.off

false_in_an_array := [i | spec.flags[i] == false]

output_argument := n if count(xs, n)

output_argument_is_compared if count(xs, 4)

not_with_an_output_argument if not count(xs, 4)

equal_arguments(x, x) := true

repeated_argument := [r | some pair in [[1, 1], [1, 2]]; equal_arguments(pair[0], pair[1]); r := pair]

second([_, x]) := x

pattern_argument := [second([1, 2]), h.second([3, 4]), h.unit("Ki")]

is_off(x) := false if x

function_returns_false := is_off(1)

walked := {path | walk(spec.containers, [path, value]); is_number(value)}

walked_by_key := {value | walk(spec.containers, [[_, "name"], value])}

walked_as_a_value := {path | [path, 80] = walk(spec.containers)}

# Names.
nested.a.b := 1

nested.a.c := nested.a.b + 1

nested.d contains 2

by_key[c.name].port := c.port if some c in spec.containers

grouped[k] contains v if some k, v in spec.labels

mixed.fixed := 1

mixed[k] := 2 if some k in ["other"]

part_of_mixed := [mixed.fixed, mixed.other]

layered[k].members contains 1 if some k in ["a", "b"]

layered.b.members contains 2

part_of_layered := layered.b.members

whole_package := h

rule_by_a_computed_name := h[concat("", ["na", "me"])]

keyword_as_a_field := spec.if

# `with`.
with_input := name if name := h.name with input.object.spec.name as "other"

with_a_rule_as_value := n if n := h.name with input.object.spec as replacement

replacement := {"name": "replaced"}

with_a_rule := n if n := h.shout with h.name as "mock"

with_a_function := n if n := h.shout with upper as same

with_a_constant_function := n if n := h.shout with upper as "constant"

with_ends_with_its_statement := [x, spec.name] if some x in [h.name] with input.object.spec.name as "other"

with_under_not if not startswith(h.name, "w") with input.object.spec.name as "other"

with_leaves_no_trace := [a, b, c] if {
	a := h.name
	b := h.name with input.object.spec.name as "other"
	c := h.name
}

# Values.
numbers := [7 / 2, 6 / 2, -7 % 3, 1e3, 1.5 * 2, 9007199254740993 + 1, spec.big, spec.big == 9007199254740992]

fractions := [0.1 + 0.2 == 0.3, 0.07 * 100 == 7, to_number("1.005") * 1000 < 1005, (1 / 3) * 3 == 1]

integer_equals_float := [1 == 1.0, count({1, 1.0}), {1: "a"}[1]]

comparison_across_types := [null < false, true < 0, 9 < "", "z" < [], [] < {}, "10" < "9"]

strings := ["\u00e9\t\"", `a\b`, "#", count("é")]

keys_that_are_no_strings := {1: "a", true: "b"}

negative_index := xs[-1]

order_of_collections := [
	sort([{1}, {"a": 1}, [{2}], [{"b": 1}]]),
	max([{1}, {"a": 1}]) == {1},
	min([{1}, {"a": 1}]),
	same({1}) > same({"a": 1}),
]

# A builtin can stand in for a function.
with_a_builtin := n if n := h.size("abc") with h.size as upper

with_a_dotted_builtin := n if n := h.shout with upper as base64.encode

every_sees_a_later_free_variable contains [i, y] if {
	every x in xs { x > i }
	y = xs[i]
}

every_sees_a_variable_under_in if {
	others := [5, 6]
	same_ones := others
	same_ones[i] in {6}
	every x in [0] { x < i }
}

every_sees_a_variable_under_arithmetic if {
	others := [5, 6]
	same_ones := others
	same_ones[i] + 0 == 6
	every x in [0] { x < i }
}
