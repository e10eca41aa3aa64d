package resilience

provider := input.params.providers[input.params.provider]

size := {"share": input.params.onDemandShare, "atLeast": input.params.onDemandAtLeast}

parts := [
	object.union(provider.onDemand, object.union(size, {"name": "on-demand"})),
	object.union(provider.spot, {"name": "spot"}),
]
